# Mnih et al. 2015, "Human-level control through deep reinforcement learning", Nature 518, 529,
# as DeepMind's released code runs it. "ours" marks what neither states; see docs/papers.md.
total_steps: 50_000_000          # the paper's "50 million frames": 200M emulator frames
env:
  id: breakout
  num_envs: 1
  frame_skip: 4
  frame_stack: 4
  preprocessing: nature2015
  noop_max: 30
  sticky_action_probability: 0.0
  full_action_space: false
  life_loss_terminal: true
  clip_rewards: true
  max_game_frames: 108_000       # ours
model:
  network: nature
  gamma: 0.99
  loss: huber                    # the paper's clipped TD error
  loss_reduction: sum
  target_network: true
  target_sync_steps: 10_000      # the paper's table says updates; the code counts steps
optimizer:
  name: rmsprop
  lr: 2.5e-4
  rmsprop_decay: 0.95
  rmsprop_eps: 0.01
  rmsprop_centered: true
replay:
  capacity: 1_000_000
  warmup_steps: 50_000
  batch_size: 32
  update_every_steps: 4
epsilon:
  start: 1.0
  end: 0.1
  anneal_steps: 1_000_000
eval:
  every_steps: 250_000
  games: 10                      # ours
  epsilon: 0.05
  final_games: 30                # each cut off after the default 18,000 frames
