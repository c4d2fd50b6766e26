# Discrete conservative Q-learning: Kumar et al. 2020, arXiv 2006.04779. It learns from
# replay.dataset alone. The values are ours, for small tasks; docs/offline.md has those for Atari.
total_steps: 10_000              # updates
threads: 1
env:
  id: CartPole-v1
model:
  layer_norm: true
  mlp_hidden: [128, 128]
  double: true
  cql_weight: 1.0
  loss_reduction: mean
  target_sync_steps: 100
optimizer:
  name: adam
  lr: 5e-4
replay:
  offline: true
  batch_size: 128
  n_step: 3
eval:
  every_steps: 1_000
  epsilon: 0.0
log:
  every_steps: 500
