# Does hindsight solve flipping 15 bits, where a random episode almost never sees a reward?
# Cost: 6 runs of 20,000 steps; about a minute on two cores.
base: cartpole
overrides:
  total_steps: 20_000
  env.id: examples.hindsight:FlipBits-v0
  model: {mlp_hidden: [256], layer_norm: false, gamma: 0.98}
  optimizer.lr: 1e-3
  replay: {n_step: 1}
  eval: {every_steps: 2_000, games: 30, final_games: 100}
seeds: [0, 1, 2]
settings:
  DQN: {}
  hindsight: {model.class_path: examples.hindsight.Hindsight}
