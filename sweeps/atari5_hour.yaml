# Does hour reach the Nature paper's DQN? Atari-5 (Aitchison et al. 2023) estimates the median over
# 57 games from these five, and the report gives it. Each last agent is scored by that paper's rules.
# Cost: 5 runs of 2M steps; about four hours on two cores.
base: hour
overrides:
  eval: {final_games: 30, epsilon: 0.05, max_game_frames: 18_000}
seeds: [0]
grid:
  env.id: [battle_zone, double_dunk, name_this_game, phoenix, qbert]
