"""Ablations and tuning studies: one coordinator, and a process for each trial."""
