"""W&B holds a copy of metrics.jsonl: `live` uploads it while a run trains, and `sync` afterwards.

Training imports only `live` and `trials`, which do not import wandb. Nothing here imports torch.
"""
