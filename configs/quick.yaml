# Learns Pong from pixels on two cores while you wait. It is no paper's recipe: every value is
# ours, except that `env` is nature2015's (num_envs aside) and that it trains on the paper's
# 8 samples a step. Nothing in it is specific to Pong.
total_steps: 150_000
env:
  id: pong
  num_envs: 8
model:
  network: nips2013
  center_input: true             # matters most: what moves is all that the network sees
  layer_norm: true
  dueling: true
  dueling_shares_hidden: true
  gamma: 0.97                    # a short horizon is learned sooner
  loss_reduction: mean
  target_sync_steps: 500
optimizer:
  name: adam
  lr: 1.5e-3
  lr_anneal_steps: 150_000       # down to a tenth, so that the last agent is a steady one
  adam_eps: 1.5e-4
replay:
  capacity: 100_000
  warmup_steps: 2_000
  batch_size: 32
  update_every_steps: 4
  n_step: 5
epsilon:
  end: 0.01
  anneal_steps: 15_000
eval:
  every_steps: 50_000
  games: 4
  epsilon: 0.01
  final_games: 30
  max_game_frames: 108_000
log:
  every_steps: 2_000
trainer:
  precision: auto
