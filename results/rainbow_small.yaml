# Rainbow scaled down for two cores: --config rainbow --config results/rainbow_small.yaml
# All six parts stay on. The network, rates and horizon are quick's.
total_steps: 150_000
env: {id: pong, num_envs: 8}
model:
  network: nips2013
  center_input: true
  layer_norm: true
  dueling_shares_hidden: true
  gamma: 0.97
  value_min: -3
  value_max: 3
  target_sync_steps: 500
optimizer: {lr: 1e-3, lr_anneal_steps: 150_000}
replay: {capacity: 100_000, warmup_steps: 2_000, n_step: 5, importance_anneal_steps: 150_000}
eval: {every_steps: 50_000, games: 4}
log: {every_steps: 2_000}
