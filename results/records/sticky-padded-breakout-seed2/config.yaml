recipe: sticky+fast
variant: null
seed: 2
run_dir: null
total_steps: 500000
threads: 1
compile: false
env:
  id: breakout
  num_envs: 8
  frame_skip: 4
  frame_stack: 4
  preprocessing: nature2015
  noop_max: 0
  sticky_action_probability: 0.25
  full_action_space: false
  life_loss_terminal: false
  clip_rewards: true
  max_game_frames: 108000
model:
  network: dopamine
  mlp_hidden:
  - 256
  - 256
  init: glorot
  center_input: false
  layer_norm: false
  gamma: 0.99
  loss: huber
  loss_reduction: mean
  target_network: true
  target_sync_steps: 8000
  double: false
  dueling: false
  dueling_shares_hidden: false
  noisy: false
  noisy_sigma: 0.5
  head: scalar
  atoms: 51
  value_min: -10.0
  value_max: 10.0
optimizer:
  name: rmsprop
  lr: 0.00025
  lr_anneal_steps: null
  lr_end_factor: 0.1
  max_grad_norm: null
  rmsprop_decay: 0.95
  rmsprop_eps: 1.0e-05
  rmsprop_centered: true
  adam_eps: 1.0e-08
  init_args: {}
replay:
  enabled: true
  capacity: 1000000
  warmup_steps: 20000
  batch_size: 32
  update_every_steps: 4.0
  n_step: 1
  prioritized: false
  priority_exponent: 0.6
  importance_start: 0.4
  importance_anneal_steps: 50000000
epsilon:
  schedule: linear
  start: 1.0
  end: 0.01
  anneal_steps: 250000
  decay_per_step: 0.99999
  points: []
eval:
  every_steps: null
  games: 10
  epsilon: 0.001
  final_games: 0
  max_game_frames: 18000
  held_out_states: 500
checkpoint:
  every_steps: null
  every_minutes: 5.0
  snapshot_every_steps: null
  keep_replay: true
log:
  every_steps: 10000
  video_every_steps: null
wandb:
  mode: disabled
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
