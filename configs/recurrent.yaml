# DQN with memory, for small tasks that hide part of their state. It learns as R2D2 does
# (Kapturowski et al. 2019), from windows of steps with stored state and burn-in. The values are ours.
total_steps: 80_000
threads: 1
env:
  id: CartPole-v1
  num_envs: 8
model:
  mlp_hidden: [64]
  memory: gru
  memory_width: 64
  layer_norm: true
  double: true
  dueling: true
  dueling_shares_hidden: true
  loss_reduction: mean
  gamma: 0.995
  target_sync_steps: 200
optimizer:
  name: adam
  lr: 1e-3
  lr_anneal_steps: 80_000
  max_grad_norm: 10
replay:
  capacity: 100_000
  warmup_steps: 1_000
  batch_size: 32
  update_every_steps: 16
  n_step: 10
  prioritized: true              # keeps rare failures in view once play is good
  importance_anneal_steps: null
  sequence_steps: 32
  burn_in_steps: 4
epsilon:
  end: 0.05
  anneal_steps: 15_000
eval:
  every_steps: 10_000
  epsilon: 0.0
log:
  every_steps: 2_000
