"""A trained agent: loading, scoring, recording and exporting it."""
