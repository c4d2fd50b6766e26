# What does the convolutional network give over one linear layer? Mnih et al. 2015, Extended Data
# Table 4, at its own budget. The three learning rates and the seeds are ours.
# Cost: 90 runs of 10M steps; for a cluster.
base: nature2015
overrides:
  total_steps: 10_000_000
  eval.max_game_frames: 108_000    # the table's games are not cut off at five minutes
  checkpoint.keep_replay: false
seeds: [0, 1, 2]
grid:
  env.id: [breakout, enduro, riverraid, seaquest, space_invaders]
  model.network: [nature, linear]
  optimizer.lr: [1e-4, 2.5e-4, 5e-4]
best_over: [optimizer.lr]
