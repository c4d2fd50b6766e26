# Mnih et al. 2013, "Playing Atari with Deep Reinforcement Learning", arXiv 1312.5602.
# The paper leaves much unsaid. "spragunr" marks a value from the public reproduction
# spragunr/deep_q_rl, and "ours" our choice; see docs/papers.md.
total_steps: 10_000_000          # ours: the paper's "10 million frames", read as steps
env:
  id: breakout
  frame_skip: 4
  frame_stack: 4
  preprocessing: nips2013        # the crop's rows, 18 to 101, are ours
  noop_max: 0                    # ours
  life_loss_terminal: false      # ours
  clip_rewards: true
  max_game_frames: 108_000       # ours
per_game:
  space_invaders:
    env.frame_skip: 3            # at 4 the lasers are invisible
model:
  network: nips2013
  gamma: 0.95                    # spragunr
  loss: squared
  loss_reduction: mean
  target_network: false
optimizer:
  name: rmsprop
  lr: 2e-4                       # spragunr
  rmsprop_decay: 0.99            # spragunr
  rmsprop_eps: 1e-6              # spragunr
  rmsprop_centered: false        # spragunr
replay:
  capacity: 1_000_000
  warmup_steps: 100              # ours
  batch_size: 32
  update_every_steps: 1
epsilon:
  start: 1.0
  end: 0.1
  anneal_steps: 1_000_000
eval:
  every_steps: 50_000            # one of the paper's epochs
  games: 10                      # ours
  epsilon: 0.05
  final_games: 30                # ours
  max_game_frames: 108_000       # ours
