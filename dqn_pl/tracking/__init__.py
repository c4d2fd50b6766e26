"""What callbacks/wandb.py shares with `sync` and sweeps. Nothing here imports torch.

W&B holds a copy of metrics.jsonl. `upload` sends it, and `history` gives each row its step.
"""
