"""What a run folder holds, and how it is protected."""

import errno
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, atari, cartpole, checkpoint, summary, write_yaml

from dqn_pl import RunError, fit, load_agent, read_metrics
from dqn_pl.replay import frames
from dqn_pl.runs import storage
from dqn_pl.training import resources


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return fit(cartpole({"total_steps": 160, "run_dir": tmp_path_factory.mktemp("run")}))


@pytest.fixture
def run(trained):
    write_yaml("c.yaml", cartpole({"run_dir": "run"}))
    return Path(shutil.copytree(trained, "run"))


def test_rows_and_summary_have_the_documented_keys(run):
    rows, result = read_metrics(run), summary(run)
    counters = {"agent_steps", "frames", "updates", "wall_seconds"}
    assert all(counters <= row.keys() for row in [*rows, result])
    assert {key for row in rows for key in row} >= {
        *("train/score", "train/game_steps", "train/loss", "train/epsilon", "train/q_mean"),
        *("train/td_error", "train/grad_norm", "eval/score_mean", "eval/held_out_max_q"),
    }
    assert rows[0]["agent_steps"] <= 40 and "train/score" in rows[0]  # warm-up games count
    assert {
        "final_score",
        "best_score",
        "protocol",
        "versions",
        "git_commit",
        "hardware",
    } < result.keys()
    assert (result["format_version"], result["threads"]) == (4, 1)


def test_a_run_folder_means_its_best_agent():
    run = fit(cartpole({"eval.every_steps": 20, "checkpoint.snapshot_every_steps": 20}))
    best = max(
        (r["eval/score_mean"], r["agent_steps"])
        for r in read_metrics(run)
        if "eval/score_mean" in r
    )[1]
    assert best == load_agent(run).agent_steps == summary(run)["best_agent_steps"] < 240
    torch.testing.assert_close(
        checkpoint(run, "best")["state_dict"], checkpoint(run, f"step-{best:09d}")["state_dict"]
    )
    assert len(list(run.glob("checkpoints/step-*"))) == 12


def test_a_changed_experiment_is_refused(run, refused):
    message = refused("fit", "--config", "c.yaml", "--optimizer.lr", "1e-3")
    assert "optimizer.lr was 0.0005, now 0.001" in message
    saved = run / "config.yaml"
    saved.write_text(saved.read_text().replace("gamma: 0.99", "gamma: 0.5"))
    assert "model.gamma was 0.99, now 0.5" in refused(
        "fit", "--config", saved, "--total_steps", 999
    )


def test_a_live_run_is_refused(run, refused):
    with storage.locked(run):
        assert "in use" in refused("fit", "--config", "c.yaml")


def test_a_folder_of_other_things_is_left_alone(refused):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("seed: 3")
    assert "holds other things" in refused("fit", "--config", "cartpole", "--run_dir", "mine")
    assert "is a file" in refused("fit", "--config", "cartpole", "--run_dir", "mine/config.yaml")


@pytest.mark.parametrize(
    "pattern", ["checkpoints/last.ckpt", "checkpoints/replay/*", "metrics.jsonl"]
)
@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_a_damaged_file_is_named(run, cli, pattern, harm):
    file = max(run.glob(pattern), key=lambda path: path.stat().st_size)
    content = bytearray(file.read_bytes())
    file.unlink()
    if harm != "delete":
        content[200] ^= 0xFF * (harm == "flip")
        file.write_bytes(content if harm == "flip" else content[: len(content) // 2])
    status, _, message = cli("fit", "--config", "c.yaml")
    assert status == 2 and file.name in message and (run / "summary.json").exists()


@pytest.mark.parametrize("failing", ["replay", "last"])
def test_a_full_disk_leaves_the_previous_save_usable(run, cli, monkeypatch, failing):
    real = storage._sync

    def full(path):
        if f"checkpoints/{failing}" in str(path).replace("/.", "/") and path.is_file():
            os.truncate(path, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(path)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "_sync", full)
        status, _, message = cli("fit", "--config", "c.yaml")
    assert status == 1 and "No space left" in message and "intact" in message
    assert_same_run(fit("c.yaml"), fit(cartpole()))


def test_a_save_writes_only_new_frames_and_drops_old_ones(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_FRAMES", 16)

    def files(steps):
        run = fit(cartpole({"total_steps": steps}))
        return {path.name: path.stat().st_mtime_ns for path in run.glob("checkpoints/replay/*")}

    first, soon, late = files(200), files(210), files(2000)
    kept = first.keys() & soon.keys()
    assert len(kept) >= 8 and all(first[name] == soon[name] for name in kept)
    assert len(late) <= len(first) + 2 and not late.keys() & first.keys()


def test_without_its_replay_a_run_is_not_extended(refused):
    run = fit(cartpole({"checkpoint.keep_replay": False}))
    assert not (run / "checkpoints/replay").exists() and load_agent(run)
    assert "keep_replay" in refused("fit", "--config", run / "config.yaml", "--total_steps", 999)


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(cli):
    keys = {"optimizer": {"name": "torch.optim.SGD", "lr": 1e12}, "model.loss": "squared"}
    write_yaml("c.yaml", cartpole(keys, {"run_dir": "run", "checkpoint.every_steps": 20}))
    for _ in range(2):
        status, _, message = cli("fit", "--config", "c.yaml")
        assert status == 1 and "no longer finite" in message
    assert all(weights.isfinite().all() for weights in checkpoint("run")["state_dict"].values())
    assert not Path("run/summary.json").exists()


@pytest.mark.parametrize("limited", ["memory", "disk"])
def test_replay_that_cannot_fit_is_refused_with_a_size_that_does(refused, monkeypatch, limited):
    monkeypatch.setattr(resources, f"free_{limited}", lambda *_: 10**9)
    write_yaml("c.yaml", atari({"replay.capacity": 10**7, "total_steps": 2}))
    message = refused("fit", "--config", "c.yaml")
    fits = int(re.search(r"--replay.capacity (\d+)", message)[1])
    assert limited in message and 300_000 < fits < 2_000_000
    assert fit("c.yaml", {"replay.capacity": fits}).exists()


@pytest.mark.parametrize(
    ("line", "limit_file", "stat"),
    [
        ("0::/job/step", "job/memory.max", "anon"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_counts(monkeypatch, line, limit_file, stat):
    limit = Path("cgroup", limit_file)
    limit.parent.mkdir(parents=True)
    limit.write_text("1000000\n")
    limit.with_name("memory.stat").write_text(f"file 900000\n{stat} 1000\n")
    Path("own").write_text(f"{line}\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(resources, "_OWN_CGROUPS", Path("own"))
    assert resources.free_memory() == 999_000


@pytest.mark.parametrize("name", ["run.json", "summary.json", "checkpoints/last.ckpt"])
def test_a_newer_format_is_refused(run, refused, name):
    if name.endswith("json"):
        (run / name).write_text(json.dumps({"format_version": 5}))
    else:
        torch.save({"dqn_pl": {"format_version": 5}}, run / name)
    assert "Upgrade dqn_pl" in refused("fit", "--config", "c.yaml")


class MakesAFolderWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    "content", [{"dqn_pl": MakesAFolderWhenUnpickled()}, {"state_dict": {}}, None]
)
def test_other_files_are_not_checkpoints_and_run_no_code(refused, content):
    torch.save(content, "file.ckpt") if content else Path("file.ckpt").write_text("hello")
    assert "not a dqn_pl checkpoint" in refused("evaluate", "file.ckpt")


@pytest.mark.parametrize(
    "keys",
    [
        {"model": {"network": {"class_path": "toys.Torso"}, "layer_norm": False}},
        {"env.id": "toys:Corridor-v0"},
    ],
)
def test_code_that_a_checkpoint_names_needs_trust(cli, refused, capfd, keys):
    run = fit(cartpole(keys, {"total_steps": 2, "run_dir": "my run"}))
    suggested = capfd.readouterr().out.partition("Next: python -m dqn_pl ")[2]
    for command in ["evaluate"], ["play", "--out", "a.gif"], ["export", "--out", "a.onnx"]:
        assert "--trust_code" in refused(*command, run)
    with pytest.raises(RunError, match="toys"):
        load_agent(run)
    assert cli(*shlex.split(suggested))[0] == 0
