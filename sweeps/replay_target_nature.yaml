# What do replay and the target network each give? Mnih et al. 2015, Extended Data Table 3, at its
# own budget. Our sources do not give its three learning rates, so those are ours, as are the seeds.
# The paper reports each cell's highest evaluation; compare that with best_score in results.csv.
# Cost: 180 runs of 10M steps; for a cluster.
base: nature2015
overrides:
  total_steps: 10_000_000
  eval.max_game_frames: 108_000    # the table's games are not cut off at five minutes
  checkpoint.keep_replay: false
seeds: [0, 1, 2]
grid:
  env.id: [breakout, enduro, riverraid, seaquest, space_invaders]
  optimizer.lr: [1e-4, 2.5e-4, 5e-4]
  replay.enabled: [true, false]
  model.target_network: [true, false]
best_over: [optimizer.lr]
