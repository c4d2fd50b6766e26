"""W&B holds a copy of metrics.jsonl, which a process of its own reads and uploads.

`live` starts that process for a run that trains. `follow`, `sync` and `compare` are the jobs that
it can be given. Only they, `upload` and `client` import wandb, and nothing here imports torch.
"""
