# How far does the quick recipe get on Pong in 150,000 steps, without replay or a target network?
# Cost: 12 runs of 150,000 steps; about an hour on two cores.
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
  replay.enabled: [true, false]
  model.target_network: [true, false]
