# Can many environments stand in for replay? Without replay a batch is the 32 newest transitions,
# which come from one game at num_envs 1 and from 32 games at 32.
# Cost: 18 runs of 150,000 steps; about an hour and a half on two cores.
base: quick
overrides:
  total_steps: 150_000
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
  replay.enabled: [true, false]
  env.num_envs: [1, 8, 32]
