"""The run folder and its formats. docs/runs.md describes them."""
