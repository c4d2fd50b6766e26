# The variant of Mnih et al. 2015 that courses teach: Adam, a clipped gradient norm and an update
# every step. It follows no single source; "ours" marks what courses leave open.
total_steps: 50_000_000
env:
  id: breakout                   # everything else as in nature2015
model:
  network: nature
  gamma: 0.99
  loss: huber
  loss_reduction: mean
  target_sync_steps: 10_000      # 10,000 updates, at one a step
optimizer:
  name: adam
  lr: 1e-4
  max_grad_norm: 10              # often credited to Nature, which clips the TD error only
replay:
  capacity: 1_000_000
  warmup_steps: 50_000
  batch_size: 32
  update_every_steps: 1
epsilon:                         # also taught: schedule exponential (x0.99999 a step), piecewise
  schedule: linear
  start: 1.0
  end: 0.1
  anneal_steps: 1_000_000
eval:
  every_steps: 250_000           # ours
  games: 10
  epsilon: 0.0
  final_games: 10
  max_game_frames: 18_000        # ours
