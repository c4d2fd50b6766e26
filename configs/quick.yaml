# Learns Pong from pixels on two cores while you wait. It is no paper's recipe: every value is
# ours, except that `env` is nature2015's (num_envs aside) and that it trains on no more than the
# paper's 8 samples a step. Nothing in it is specific to Pong.
total_steps: 330_000
env:
  id: pong
  num_envs: 32                   # enough to share among the cores
model:
  network: nips2013
  center_input: true             # matters most: what moves is all that the network sees
  layer_norm: true
  dueling: true
  dueling_shares_hidden: true
  gamma: 0.99
  loss_reduction: mean
  target_sync_steps: 1_000
optimizer:
  name: adam
  lr: 1.2e-3
  lr_anneal_steps: 330_000       # a falling rate, so that the last agent is a steady one
  lr_end_factor: 0.1
  adam_eps: 1.5e-4
replay:
  capacity: 100_000
  warmup_steps: 5_000
  batch_size: 64                 # larger and fewer updates make more steps a second
  update_every_steps: 16
  n_step: 5
  prioritized: true
  priority_exponent: 0.5
  importance_anneal_steps: null
epsilon:
  end: 0.01
  anneal_steps: 30_000
eval:
  every_steps: 66_000
  games: 2
  epsilon: 0.01
  final_games: 10
  max_game_frames: 108_000
log:
  every_steps: 5_000
trainer:
  precision: auto
