# A modern DQN, meant to learn any game in an hour on two cores. It is no paper's recipe: `env` is
# nature2015's (num_envs aside), and every other value is ours.
total_steps: 2_000_000
env:
  id: breakout
  num_envs: 32
model:
  network: nature
  center_input: true
  layer_norm: true
  dueling: true
  dueling_shares_hidden: true
  head: hl_gauss
  munchausen: true
  munchausen_online: true
  gamma: 0.99
  loss_reduction: mean
  target_sync_steps: 2_000
optimizer:
  name: adam
  lr: 6e-4
  lr_anneal_steps: 2_000_000
  lr_end_factor: 0.1
  adam_eps: 1e-4
replay:
  capacity: 500_000
  warmup_steps: 10_000
  batch_size: 64
  update_every_steps: 16
  n_step: 2
  prioritized: true
  priority_exponent: 0.5
  importance_anneal_steps: null
epsilon:
  end: 0.02
  anneal_steps: 60_000
eval:
  every_steps: null
  epsilon: 0.05
  final_games: 30
  max_game_frames: 108_000
log:
  every_steps: 20_000
