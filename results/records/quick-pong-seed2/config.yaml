recipe: quick
variant: null
seed: 2
run_dir: null
total_steps: 300000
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
  double: false
  dueling: true
  dueling_shares_hidden: true
  noisy: false
  noisy_sigma: 0.5
  head: scalar
  atoms: 51
  value_min: -10.0
  value_max: 10.0
optimizer:
  name: adam
  lr: 0.0008
  lr_anneal_steps: 300000
  lr_end_factor: 0.2
  max_grad_norm: null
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
  prioritized: false
  priority_exponent: 0.6
  importance_start: 0.4
  importance_anneal_steps: 50000000
epsilon:
  schedule: linear
  start: 1.0
  end: 0.01
  anneal_steps: 30000
  decay_per_step: 0.99999
  points: []
eval:
  every_steps: 50000
  games: 4
  epsilon: 0.01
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
  precision: auto
  callbacks: []
  logger: []
