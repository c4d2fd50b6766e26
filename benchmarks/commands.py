"""Times a small and a large case of each command, and `act`, and prints a table in Markdown.

`push` and `sync` are left out, since their time is the network's.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dqn_pl
from benchmarks.speed import print_table

# In order, since later commands read what earlier ones wrote.
CASES = {
    "fit": (
        "fit --config cartpole --total_steps 2000 --run_dir small",
        "fit --config hour --env.id phoenix --total_steps 20000 --eval.final_games 1 --run_dir big",
    ),
    "sweep": (
        "sweep --config small.yaml --sweep_dir few",
        "sweep --config large.yaml --sweep_dir many",
    ),
    "runs": ("runs small", "runs many"),
    "report": ("report small --out small_report", "report many --out large_report"),
    "evaluate": ("evaluate small --games 10", "evaluate breakout --protocol nature2015"),
    "play": ("play small --out small.mp4", "play breakout --out large.mp4 --seconds 60"),
    "play --embedding": ("play small --embedding small.png", "play breakout --embedding large.png"),
    "collect": (
        "collect small --steps 1000 --dataset small-v0",
        "collect breakout --steps 20000 --dataset large-v0",
    ),
    "export": ("export small --out small.onnx", "export breakout --out large.onnx"),
}
SWEEP = """
base: cartpole
overrides: {{total_steps: 2000}}
grid: {{model.gamma: [0.9, 0.99]}}
seeds: {seeds}
"""


def seconds_of(command: str) -> str:
    began = time.perf_counter()
    words = [sys.executable, "-m", "dqn_pl", *command.split()]
    ended = subprocess.run(words, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"{command} failed: {ended.stderr}")
    return f"{time.perf_counter() - began:.1f} s"


def time_of_an_action(name: str, steps: int = 1000) -> str:
    agent, seconds = dqn_pl.load_agent(name), 0.0
    env = agent.make_env()
    observation, info = env.reset(seed=0)
    agent.act(observation, info)  # which loads the kernels
    for _ in range(steps):
        began = time.perf_counter()
        action = agent.act(observation, info)
        seconds += time.perf_counter() - began
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, info = env.reset()
    return f"{seconds / steps * 1e6:.0f} µs"


def time_of_a_first_update() -> list[str]:
    """With an empty cache, and then with what that left in it."""
    os.environ["NUMBA_CACHE_DIR"] = str(Path("cache").resolve())
    brief = "fit --config nature2015 --total_steps 104 --replay.warmup_steps 100"
    keys = "--replay.capacity 1000 --eval.final_games 0 --eval.every_steps null"
    return [seconds_of(f"{brief} {keys} --run_dir {name}") for name in ("first", "later")]


def main() -> None:
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(WANDB_MODE="disabled", MINARI_DATASETS_PATH=folder)
        for name, count in ("small", 1), ("large", 10):
            Path(f"{name}.yaml").write_text(SWEEP.format(seeds=list(range(count))))
        first, later = time_of_a_first_update()
        rows = [[f"`{name}`", *map(seconds_of, cases)] for name, cases in CASES.items()]
        rows.append(["`load_agent(...).act`", *map(time_of_an_action, ("small", "breakout"))])
        os.chdir(home)
    print_table(["Command", "Small", "Large"], rows)
    print(f"One update of `nature2015` takes {first} with compiling, and {later} after that.")


if __name__ == "__main__":
    main()
