# Does hour reach the scores of Mnih et al. 2013, Table 1? Score each last agent afterwards with
# evaluate --protocol nips2013.
# Cost: 7 runs of 2M steps; about five hours on two cores.
base: hour
seeds: [0]
grid:
  env.id: [beam_rider, breakout, enduro, pong, qbert, seaquest, space_invaders]
