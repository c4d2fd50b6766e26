# Does the quick recipe still need replay and a target network to learn Pong?
# Cost: 12 runs of 150,000 steps; a little over an hour on two cores.
base: quick
seeds: [0, 1, 2]
grid:
  replay.enabled: [true, false]
  model.target_network: [true, false]
