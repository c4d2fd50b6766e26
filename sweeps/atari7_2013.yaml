# Does the 2013 recipe give that paper's scores? Mnih et al. 2013, Table 1.
# Cost: 21 runs of 10M steps, with an update at each; for a cluster.
base: nips2013
overrides:
  checkpoint.keep_replay: false
seeds: [0, 1, 2]
grid:
  env.id: [beam_rider, breakout, enduro, pong, qbert, seaquest, space_invaders]
