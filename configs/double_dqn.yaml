# van Hasselt, Guez and Silver 2016, "Deep Reinforcement Learning with Double Q-learning",
# arXiv 1509.06461: the tuned version, with the values of DeepMind's dqn_zoo (double_q).
# Keys not named here are nature2015's; for the untuned version, give that `model.double: true`.
total_steps: 50_000_000
env:
  id: breakout
model:
  network: nature                # ours: the tuned version shares one bias among the actions
  double: true
  target_sync_steps: 30_000
epsilon:
  end: 0.01
  anneal_steps: 1_000_000
eval:
  epsilon: 0.01
  max_game_frames: 108_000
