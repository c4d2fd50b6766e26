# What does Rainbow lose without each of its parts? Hessel et al. 2018, Figure 3, on five games
# (ours) and a fifth of its budget.
# Cost: 105 runs of 10M steps; for a cluster.
base: rainbow
overrides:
  total_steps: 10_000_000
  checkpoint.keep_replay: false
seeds: [0, 1, 2]
settings:
  rainbow: {}
  no double: {model.double: false}
  no priorities: {replay.prioritized: false}
  no dueling: {model.dueling: false}
  no multi-step: {replay.n_step: 1}
  no distribution: {model.head: scalar}
  no noise:                        # it explores by epsilon instead, as in the paper
    model.noisy: false
    epsilon: {start: 1.0, end: 0.01, anneal_steps: 62_500}
grid:
  env.id: [breakout, enduro, riverraid, seaquest, space_invaders]
