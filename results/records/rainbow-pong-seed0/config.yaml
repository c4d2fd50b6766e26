recipe: rainbow+rainbow_small
variant: null
seed: 0
run_dir: null
total_steps: 250000
threads: null
compile: false
env:
  id: pong
  num_envs: 8
  frame_skip: 4
  frame_stack: 4
  preprocessing: nature2015
  noop_max: 30
  sticky_action_probability: 0.0
  full_action_space: false
  life_loss_terminal: true
  clip_rewards: true
  max_game_frames: 108000
model:
  network: nips2013
  mlp_hidden:
  - 256
  - 256
  center_input: true
  layer_norm: true
  gamma: 0.99
  loss: huber
  loss_reduction: mean
  target_network: true
  target_sync_steps: 1000
  double: true
  dueling: true
  dueling_shares_hidden: true
  noisy: true
  noisy_sigma: 0.5
  head: categorical
  atoms: 51
  value_min: -3.0
  value_max: 3.0
optimizer:
  name: adam
  lr: 0.0008
  lr_anneal_steps: 300000
  lr_end_factor: 0.2
  max_grad_norm: 10.0
  rmsprop_decay: 0.95
  rmsprop_eps: 0.01
  rmsprop_centered: true
  adam_eps: 0.00015
  init_args: {}
replay:
  enabled: true
  capacity: 100000
  warmup_steps: 5000
  batch_size: 32
  update_every_steps: 8.0
  n_step: 5
  prioritized: true
  priority_exponent: 0.5
  importance_start: 0.4
  importance_anneal_steps: 300000
epsilon:
  schedule: linear
  start: 0.0
  end: 0.0
  anneal_steps: 1000000
  decay_per_step: 0.99999
  points: []
eval:
  every_steps: 50000
  games: 4
  epsilon: 0.001
  final_games: 30
  max_game_frames: 108000
  held_out_states: 500
checkpoint:
  every_steps: null
  every_minutes: 5.0
  snapshot_every_steps: null
  keep_replay: true
log:
  every_steps: 5000
  video_every_steps: null
wandb:
  mode: auto
  project: dqn_pl
  entity: null
  group: null
  name: null
  tags: []
trainer:
  accelerator: auto
  devices: 1
  precision: 32-true
  callbacks: []
  logger: []
