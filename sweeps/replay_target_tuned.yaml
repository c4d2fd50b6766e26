# What do replay and the target network each give, when every cell has a learning rate tuned for it?
# CartPole, at a quarter of the recipe's steps. The cells are compared on seeds that no search saw.
# Cost: at most 88 runs of 15,000 steps; about six minutes on two cores.
base: cartpole
overrides:
  total_steps: 15_000
  eval: {every_steps: 2_500, games: 5}
  checkpoint.keep_replay: false
grid:
  replay.enabled: [true, false]
  model.target_network: [true, false]
search:
  optimizer.lr: {low: 1e-4, high: 3e-2, log: true}
trials: 7
seeds: [0, 1]
fresh_seeds: 8
