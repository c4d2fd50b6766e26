"""Times `report` over 600 synthetic runs of 50M steps. Nothing here is a result.

`python -m benchmarks.large_report GAMES` uses 12 runs on each of that many games, not 50.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from dqn_pl import load_config
from dqn_pl.agent import scores
from dqn_pl.runs import storage
from dqn_pl.runs.folder import RunFolder

_STEPS = 50_000_000
_KEYS = {
    1000: ("train/score", "train/game_steps"),
    10_000: ("train/loss", "train/q_mean", "train/td_error", "train/grad_norm", "train/epsilon"),
    250_000: ("eval/score_mean", "eval/held_out_max_q", "eval/predicted_value"),
}


def synthetic_metrics(rng: np.random.Generator) -> str:
    rows = (
        {"agent_steps": n, "frames": 4 * n, "updates": n // 4, "wall_seconds": n / 300}
        | {key: n / _STEPS + rng.random() for key in keys}
        for n in range(1000, _STEPS + 1, 1000)
        for period, keys in _KEYS.items()
        if n % period == 0
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rng, games = np.random.default_rng(0), list(scores.table("atari57_human_random"))[:count]
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        for variant in range(4):  # shared by hard links, to spare 4 GB of disk
            (top / f"{variant}.jsonl").write_text(synthetic_metrics(rng))
        for variant, game, seed in itertools.product(range(4), games, range(3)):
            run = RunFolder(top / "runs" / f"{variant}-{game}-{seed}")
            run.begin(
                load_config({"variant": f"synthetic {variant}", "env.id": game, "seed": seed})
            )
            run.metrics.hardlink_to(top / f"{variant}.jsonl")
            score = 1000 * (variant + rng.random())
            summary = {"agent_steps": _STEPS, "total_steps": _STEPS, "protocol": {}, "findings": []}
            scored = {"final_score": score, "best_score": score, "final_scores": [score]}
            storage.write_json(run.summary, summary | scored)
        began = time.perf_counter()
        command = [sys.executable, "-m", "dqn_pl", "report", top / "runs", "--out", top]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        size = (top / "report.html").stat().st_size
        seconds, used = time.perf_counter() - began, os.times()
        print(
            f"{12 * len(games)} runs: {seconds:.1f} s"
            f" ({used.children_user + used.children_system:.1f} s of CPU),"
            f" a page of {size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
