# Hessel et al. 2018, "Rainbow: Combining Improvements in Deep Reinforcement Learning",
# arXiv 1710.02298, checked against DeepMind's dqn_zoo (rainbow). Keys not named here are
# nature2015's; see docs/variants.md.
total_steps: 50_000_000
env:
  id: breakout
model:
  network: nature
  double: true
  dueling: true
  noisy: true
  noisy_sigma: 0.5               # the paper's; dqn_zoo takes 0.1
  head: categorical
  atoms: 51
  value_min: -10
  value_max: 10
  loss_reduction: mean
  target_sync_steps: 8_000       # 32,000 frames
optimizer:
  name: adam
  lr: 6.25e-5
  adam_eps: 1.5e-4
  max_grad_norm: 10              # dqn_zoo's
replay:
  warmup_steps: 20_000           # 80,000 frames
  n_step: 3
  prioritized: true
  priority_exponent: 0.5
  importance_start: 0.4
  importance_anneal_steps: 50_000_000
epsilon:                         # the noise explores
  start: 0.0
  end: 0.0
eval:
  epsilon: 0.001                 # ours: evaluation has no noise, so a greedy agent could stall
  max_game_frames: 108_000
