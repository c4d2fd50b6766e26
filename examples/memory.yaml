# The same agent with and without memory, on two tasks that hide part of their state.
base: recurrent
seeds: [0, 1, 2]
overrides:
  per_game:
    examples.tasks:MemoryChain-v0: {total_steps: 30_000, eval.every_steps: 3_000}
grid:
  env.id: [examples.tasks:MemoryChain-v0, examples.tasks:BlindCartPole-v0]
settings:
  memory: {}
  no memory: {model.memory: null}
