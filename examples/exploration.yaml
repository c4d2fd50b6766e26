# Two ways to explore a Deep Sea of size 14.
base: bootstrapped.yaml
seeds: [0, 1, 2]
settings:
  bootstrapped: {}
  ε-greedy: {model.class_path: null, epsilon: {start: 1.0, end: 0.1, anneal_steps: 10_000}}
