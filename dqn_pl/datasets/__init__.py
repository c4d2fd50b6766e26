"""Recorded play in Minari's format: writing it, and reading it as the steps of an environment."""
