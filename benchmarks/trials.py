"""Seconds from one trial's end to the next one's first step, in a sweep with one worker."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightning

SWEEP = """
base: cartpole
seeds: [0, 1, 2, 3, 4, 5]
overrides:
  total_steps: 1200
  wandb.mode: disabled
  trainer.callbacks: [benchmarks.trials.FirstStep]
"""


class FirstStep(lightning.Callback):
    def on_agent_step(self, module: lightning.LightningModule, episodes: list) -> None:
        if module.clock.steps == module.config.env.num_envs:
            Path(module.config.run_dir, "first_step").write_text(str(time.time()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gap.yaml").write_text(SWEEP)
        command = ["sweep", "--config", f"{folder}/gap.yaml", "--sweep_dir", f"{folder}/gap"]
        subprocess.run([sys.executable, "-m", "dqn_pl", *command, "--workers", "1"], check=True)
        trials = sorted(Path(folder, "gap", "trials").iterdir())
        ends = [(trial / "summary.json").stat().st_mtime for trial in trials]
        starts = [float((trial / "first_step").read_text()) for trial in trials]
    gaps = [start - end for end, start in zip(ends, starts[1:], strict=False)]
    print(f"Between trials: {statistics.median(gaps):.2f} s, and at most {max(gaps):.2f} s")


if __name__ == "__main__":
    main()
