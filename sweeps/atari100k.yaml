# How does an agent do on Atari 100k (Kaiser et al. 2020; Agarwal et al. 2021)? The report gives its
# interquartile mean beside the published agents'. For DrQ too, add --grid.base der drq.
# Cost: 130 runs of 100,000 steps, with an update at each; for a cluster.
base: der
overrides:
  checkpoint.keep_replay: false
seeds: [0, 1, 2, 3, 4]
grid:
  env.id: [
    alien, amidar, assault, asterix, bank_heist, battle_zone, boxing, breakout, chopper_command,
    crazy_climber, demon_attack, freeway, frostbite, gopher, hero, jamesbond, kangaroo, krull,
    kung_fu_master, ms_pacman, pong, private_eye, qbert, road_runner, seaquest, up_n_down,
  ]
