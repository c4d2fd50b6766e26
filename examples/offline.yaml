# Three ways to learn from the dataset that docs/offline.md records.
base: cql
seeds: [0, 1, 2]
overrides: {replay.dataset: cartpole/noisy-v0}
settings:
  CQL: {}
  offline DQN: {model.cql_weight: 0}
  cloning: {model.cql_weight: 0, model.class_path: examples.cloning.Cloning}
