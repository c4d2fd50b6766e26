# The same three on Atari, with quick's network. First record the shipped agent:
#   dqn-pl collect agents/pong_quick.ckpt --steps 100000 --epsilon 0.3 --dataset pong/noisy-v0
base: quick
overrides:
  total_steps: 20_000
  optimizer: {lr: 8e-4, lr_anneal_steps: 20_000}
  model.target_sync_steps: 200
  replay: {dataset: pong/noisy-v0, offline: true, batch_size: 32, prioritized: false}
  eval.every_steps: null
settings:
  CQL: {model.cql_weight: 1.0}
  offline DQN: {}
  cloning: {model.class_path: examples.cloning.Cloning}
