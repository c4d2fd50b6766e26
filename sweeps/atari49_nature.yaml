# Does the Nature recipe give that paper's scores? Mnih et al. 2015, Extended Data Table 2.
# Cost: 49 runs of 50M steps, one a game as in the paper; for a cluster. Add seeds for intervals.
base: nature2015
overrides:
  checkpoint.keep_replay: false
seeds: [0]
grid:
  env.id: [
    alien, amidar, assault, asterix, asteroids, atlantis, bank_heist, battle_zone, beam_rider,
    bowling, boxing, breakout, centipede, chopper_command, crazy_climber, demon_attack,
    double_dunk, enduro, fishing_derby, freeway, frostbite, gopher, gravitar, hero, ice_hockey,
    jamesbond, kangaroo, krull, kung_fu_master, montezuma_revenge, ms_pacman, name_this_game,
    pong, private_eye, qbert, riverraid, road_runner, robotank, seaquest, space_invaders,
    star_gunner, tennis, time_pilot, tutankham, up_n_down, venture, video_pinball,
    wizard_of_wor, zaxxon,
  ]
