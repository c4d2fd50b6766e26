# Which learning rate, return length and target period learn CartPole in a quarter of the steps?
# Cost: at most 43 runs of 15,000 steps; about ten minutes on two cores.
base: cartpole
overrides:
  total_steps: 15_000
  eval.every_steps: 2_500
  checkpoint.keep_replay: false
seeds: [0, 1]                      # a candidate's score is the mean over these
trials: 20                         # candidates
fresh_seeds: 3                     # the winner runs again on this many before it is named
search:
  optimizer.lr: {low: 1e-4, high: 1e-2, log: true}
  replay.n_step: {low: 1, high: 10, integer: true}
  model.target_sync_steps: [50, 200, 1_000]
