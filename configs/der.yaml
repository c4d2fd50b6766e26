# Data-efficient Rainbow: van Hasselt, Hessel and Aslanides 2019, arXiv 1906.05243, as Agarwal et
# al. 2021 (arXiv 2108.13264) ran it on Atari 100k: Dopamine's labs/atari_100k/configs/DER.gin.
# Keys not named here are nature2015's; see docs/variants.md.
total_steps: 100_000
env:
  id: breakout
  noop_max: 30
  sticky_action_probability: 0.0
  life_loss_terminal: true
  stack_padding: zeros
model:
  network: dopamine
  init: glorot
  double: true
  dueling: true
  dueling_shares_hidden: true
  noisy: true
  noisy_sigma: 0.1
  head: categorical
  atoms: 51
  value_min: -10
  value_max: 10
  loss_reduction: mean
  target_sync_steps: 8_000       # as in the published runs; DER.gin has said 2,000 since late 2021
optimizer:
  name: adam
  lr: 1e-4
  adam_eps: 1.5e-4
replay:
  capacity: 100_000              # the whole run; raise it together with total_steps
  warmup_steps: 1_600
  update_every_steps: 1
  n_step: 10
  prioritized: true
  priority: loss
  priority_exponent: 0.5
  importance_start: 0.5
  importance_anneal_steps: null
epsilon:
  start: 0.01                    # Dopamine's code holds it there, though DER.gin names a schedule
  end: 0.01
eval:
  every_steps: null              # the benchmark scores the last agent only
  epsilon: 0.001
  final_games: 100
  max_game_frames: 108_000
log:
  every_steps: 2_000
