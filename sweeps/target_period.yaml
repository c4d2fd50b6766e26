# How stale should the target network be? A copy every 8 steps is nearly none at all.
# Cost: 15 runs of 150,000 steps; about an hour on two cores.
base: quick
overrides:
  total_steps: 150_000
  env.num_envs: 8
  optimizer: {lr: 8e-4, lr_anneal_steps: 300_000, lr_end_factor: 0.2}
  replay:
    batch_size: 32
    update_every_steps: 8
    prioritized: false
    priority_exponent: 0.6       # these two are the defaults, on which the trials' names rest
    importance_anneal_steps: 50_000_000
  eval: {every_steps: 50_000, games: 4, final_games: 30}
seeds: [0, 1, 2]
grid:
  model.target_sync_steps: [8, 100, 1_000, 5_000, 25_000]
