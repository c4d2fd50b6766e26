"""Measurements behind docs/performance.md. Run them with nothing else running."""
