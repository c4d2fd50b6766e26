# Can many environments stand in for replay? Without replay a batch is the 32 newest transitions,
# which come from one game at num_envs 1 and from 32 games at 32.
# Cost: 18 runs of 150,000 steps; about two hours on two cores.
base: quick
seeds: [0, 1, 2]
grid:
  replay.enabled: [true, false]
  env.num_envs: [1, 8, 32]
