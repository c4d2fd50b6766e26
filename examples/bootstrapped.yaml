# Bootstrapped DQN on a Deep Sea of size 14. It explores without ε.
total_steps: 20_000
threads: 1
env:
  id: examples.tasks:DeepSea-v0
  num_envs: 4
model:
  class_path: examples.bootstrapped.Bootstrapped
  loss_reduction: mean
  target_sync_steps: 16
optimizer: {name: adam, lr: 1e-3}
replay: {capacity: 100_000, warmup_steps: 128, batch_size: 128, update_every_steps: 4}
epsilon: {start: 0, end: 0}
eval: {every_steps: 2_000, games: 1, final_games: 1, epsilon: 0}
log: {every_steps: 2_000}
