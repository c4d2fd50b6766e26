"""Keeps the records of real runs, and draws docs/results.md from them."""
