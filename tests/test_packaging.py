import os
import subprocess
import sys
from pathlib import Path

from helpers import ROOT


def test_an_installed_wheel_trains_from_any_folder():
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", "site", ROOT], check=True, capture_output=True)
    short = "--total_steps 80 --replay.warmup_steps 40 --eval.final_games 0 --wandb.mode disabled"
    done = subprocess.run(
        [sys.executable, "-v", "site/bin/dqn-pl", "fit", "--config", "cartpole", *short.split()],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
    )
    assert "Finished 80 steps" in done.stdout and str(ROOT / "dqn_pl") not in done.stderr
    for name in "tune.yaml", "page.html", "dqn2013_table1.csv", "pong.ckpt", "tasks.py":
        assert any(Path("site/dqn_pl").rglob(name))


def test_the_examples_are_copied_without_replacing_an_edited_one(cli):
    Path("examples").mkdir()
    Path("examples/tasks.py").write_text("mine")
    assert cli("examples")[0] == 0 and Path("examples/tasks.py").read_text() == "mine"
    assert Path("examples/memory.yaml").read_text() == (ROOT / "examples/memory.yaml").read_text()
