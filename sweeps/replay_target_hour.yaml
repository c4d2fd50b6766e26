# What do replay and the target network each give an agent that plays well? This is hour on Breakout,
# to stand beside Mnih et al. 2015, Extended Data Table 3.
# Cost: 4 runs of 2M steps; about two hours on two cores.
base: hour
overrides:
  env.id: breakout
seeds: [0]
grid:
  replay.enabled: [true, false]
  model.target_network: [true, false]
