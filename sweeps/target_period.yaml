# How stale should the target network be? A copy every 8 steps is nearly none at all.
# Cost: 15 runs of 150,000 steps; about an hour and a half on two cores.
base: quick
seeds: [0, 1, 2]
grid:
  model.target_sync_steps: [8, 100, 500, 2_500, 10_000]
