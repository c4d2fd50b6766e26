# What do replay and the target network each give plain DQN? Nature's Extended Data Table 3 on
# Breakout, scaled down: the small network on centred input, and a fiftieth of the steps.
# Cost: 24 runs of 200,000 steps; an afternoon on two cores.
base: nature2015
overrides:
  total_steps: 200_000
  env.id: breakout
  model.network: nips2013
  model.center_input: true
  model.target_sync_steps: 1_000
  replay.capacity: 100_000
  replay.warmup_steps: 5_000
  epsilon.end: 0.05
  epsilon.anneal_steps: 50_000
  eval.every_steps: 25_000
  eval.games: 5
  log.every_steps: 2_000
seeds: [0, 1, 2]
grid:
  optimizer.lr: [1e-3, 2.5e-4]
  replay.enabled: [true, false]
  model.target_network: [true, false]
# One rate would rig the table: the target network can win at one and lose at the other.
best_over: [optimizer.lr]
