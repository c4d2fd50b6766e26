# CartPole (Barto, Sutton and Anderson 1983), as Gymnasium has it: a check in under two minutes.
# It is no paper's recipe; every value is ours.
total_steps: 60_000
threads: 1                       # the network is too small to share out
env:
  id: CartPole-v1
  num_envs: 4
  frame_skip: 1
  frame_stack: 1
  noop_max: 0
model:
  network: mlp
  mlp_hidden: [128, 128]
  layer_norm: true
  gamma: 0.99
  loss_reduction: mean
  target_sync_steps: 200
optimizer:
  name: adam
  lr: 5e-4
replay:
  capacity: 100_000
  warmup_steps: 1_000
  batch_size: 128
  update_every_steps: 4
  n_step: 5
epsilon:
  end: 0.05
  anneal_steps: 10_000
eval:
  every_steps: 5_000
  epsilon: 0.0
log:
  every_steps: 1_000
