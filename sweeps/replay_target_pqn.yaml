# The fifth cell of replay_target: PQN, which has neither replay nor a target network. It gets the
# same steps, small network, exploration, evaluations and learning rates as the other four.
# Cost: 6 runs of 200,000 steps; about a quarter of an hour on two cores.
base: pqn
overrides:
  total_steps: 200_000
  env.id: breakout
  env.num_envs: 32               # so a rollout is about as long as the others' target period
  model.network: nips2013        # its LayerNorm is in the hidden layer alone
  model.center_input: true
  replay.batch_size: 32          # still 32 minibatches in an epoch,
  replay.update_every_steps: 16  # and two epochs
  epsilon.end: 0.05
  epsilon.anneal_steps: 50_000
  eval.every_steps: 25_000
  eval.games: 5
  eval.epsilon: 0.05
  eval.max_game_frames: 18_000
  log.every_steps: 2_000
seeds: [0, 1, 2]
grid:
  optimizer.lr: [1e-3, 2.5e-4]
best_over: [optimizer.lr]
