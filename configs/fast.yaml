# An overlay, ours: --config nature2015 --config fast. The updates per step stay the recipe's.
env:
  num_envs: 8                    # one forward pass serves eight games
trainer:
  precision: auto                # bfloat16 only where the hardware has it natively
