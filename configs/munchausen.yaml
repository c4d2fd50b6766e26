# Munchausen DQN: Vieillard, Pietquin and Geist 2020, "Munchausen Reinforcement Learning",
# arXiv 2007.14430, with the values of its code (google-research, munchausen_rl), which builds on
# Dopamine's DQN. Keys not named here are nature2015's; see docs/variants.md.
total_steps: 50_000_000
env:
  id: breakout
  sticky_action_probability: 0.25
  noop_max: 0
  life_loss_terminal: false
  stack_padding: zeros
model:
  network: nature                # ours: its code pads the convolutions, as `dopamine` does
  munchausen: true
  munchausen_temperature: 0.03
  munchausen_scale: 0.9
  munchausen_floor: -1
  loss: huber
  loss_reduction: mean
  target_sync_steps: 8_000
optimizer:
  name: adam
  lr: 5e-5
  adam_eps: 3.125e-4             # 0.01 / 32
replay:
  warmup_steps: 20_000
epsilon:
  end: 0.01
  anneal_steps: 250_000
eval:
  epsilon: 0.001
  max_game_frames: 108_000
