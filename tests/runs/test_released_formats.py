"""What each release stored opens, plays as it did and goes on. No fixture is ever made again."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, checkpoint, summary

from dqn_pl import evaluate, fit, load_agent, load_config, read_metrics
from dqn_pl.config import identity
from dqn_pl.runs.checkpoint import read_checkpoint

FORMAT_2 = ROOT / "tests/fixtures/runs-2"
FORMAT_3 = ROOT / "tests/fixtures/runs-3"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())
EXPECTED_3 = json.loads((FORMAT_3 / "expected.json").read_text())


@pytest.fixture(autouse=True)
def the_code_that_they_name(monkeypatch):
    monkeypatch.syspath_prepend(FORMAT_2)
    monkeypatch.syspath_prepend(FORMAT_3)


def copy_of(name):
    """atari, vector and pqn were stopped by a signal. The others finished, at step 120."""
    if name != "atari":
        return Path(shutil.copytree(FORMAT_2 / name, name))
    # It began from weights with three live hidden units, so that it compresses.
    with tarfile.open(FORMAT_2 / "atari.tar.xz") as archive:
        archive.extractall(filter="data")
    return Path(name)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_of_format_2_plays_as_it_did(name):
    agent, expected = load_agent(copy_of(name), trust_code=True), EXPECTED[name]
    ones = np.ones(agent.observation_shape, np.uint8 if name == "atari" else np.float32)
    np.testing.assert_allclose(agent.q_values(ones), expected["q_values_of_ones"], 1e-4)
    assert evaluate(agent, games=3).scores == expected["scores"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_of_format_2_goes_on_as_it_would_have(name):
    run = copy_of(name)
    scale = checkpoint(run)["state_dict"].get("_loss.scale")
    before = read_metrics(run)[:-1]  # the last may average a part of a logging period
    rows = read_metrics(fit(run / "config.yaml", {"total_steps": 240}))
    assert summary(run)["agent_steps"] == 240 and rows[: len(before)] == before
    if name == "loss":  # its parameter is trained from here on
        assert checkpoint(run)["state_dict"]["_loss.scale"] != scale
        return
    assert_goes_on_as_expected(name, rows, EXPECTED[name])


def assert_goes_on_as_expected(name, rows, expected):
    # Losses were means of fewer updates, and held-out states did not use what wrappers learned.
    for key in ["train/score"] if name == "wrapped" else ["train/score", "eval/held_out_max_q"]:
        values = [row[key] for row in rows if key in row]
        assert values == pytest.approx(expected["up_to_240"][key], rel=1e-3), key


@pytest.fixture(scope="module")
def format_3(tmp_path_factory):
    """Five were stopped by a signal at step 100, and the others finished at step 120."""
    folder = tmp_path_factory.mktemp("format_3")
    with tarfile.open(FORMAT_3 / "runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return lambda name, to=None: Path(shutil.copytree(folder / name, to or name))


@pytest.mark.parametrize("name", EXPECTED_3)
def test_a_run_of_format_3_plays_and_goes_on_as_it_did(format_3, name):
    run, expected = format_3(name), EXPECTED_3[name]
    agent = load_agent(run, trust_code=True)
    ones = np.ones(agent.observation_shape, np.uint8 if name == "atari" else np.float32)
    np.testing.assert_allclose(agent.q_values(ones), expected["q_values_of_ones"], 1e-4)
    assert evaluate(agent, games=3).scores == expected["scores"]
    if name in ("wrapped", "secret", "flattened"):  # so the next goes on from what was migrated
        fit(run / "config.yaml", {"total_steps": 180})
    fit(run / "config.yaml", {"total_steps": 240})
    assert_goes_on_as_expected(name, read_metrics(run), expected)


def test_replay_of_format_3_keeps_frames_as_far_back_as_it_did(format_3):
    run = format_3("atari")
    replay = read_checkpoint(run / "checkpoints/last.ckpt")["DQNData"]["replay"]
    assert replay["widest_gap"] == 3 * load_config(run / "config.yaml").env.num_envs


QUICK_OF_RELEASE_3 = {  # the changelog's upgrade step
    "total_steps": 250_000,
    "env.num_envs": 16,
    "optimizer": {"lr": 8e-4, "lr_anneal_steps": 250_000},
    "replay": {"batch_size": 32, "update_every_steps": 8, "prioritized": False},
    "replay.priority_exponent": 0.6,
    "replay.importance_anneal_steps": 50_000_000,
    "eval.every_steps": 50_000,
}


@pytest.mark.parametrize("name", sorted({*EXPECTED_3} - {"secret", "flattened", "categorical"}))
def test_the_command_of_format_3_finds_its_run(name):
    recipe, *keys = EXPECTED_3[name]["sources"]
    as_it_was = QUICK_OF_RELEASE_3 if recipe == "quick" else {}
    folder = identity.run_dir(load_config(recipe, as_it_was, *keys))
    assert folder.name == EXPECTED_3[name]["folder"]


def test_a_stored_run_keeps_its_support_and_its_command_begins_another(format_3):
    sources, folder = EXPECTED_3["categorical"]["sources"], EXPECTED_3["categorical"]["folder"]
    run = format_3("categorical", f"runs/{folder}")
    assert load_config(run / "config.yaml").value_range == (-10, 10)
    assert load_config(*sources).value_range is None
    assert identity.run_dir(load_config(*sources)) != run
    assert fit(*sources, {"model": {"value_min": -10, "value_max": 10}}) == run


def test_a_subclass_that_only_changed_learning_still_needs_no_trust(format_3):
    assert load_agent(format_3("objective")).agent_steps
    with pytest.raises(ValueError, match=r"released3\.TanhHidden"):
        load_agent(format_3("network"))


def test_a_stored_literal_secret_stays_in_its_private_config_alone(format_3, cli, monkeypatch):
    run = format_3("secret")
    said = [
        cli("fit", "--config", run / "config.yaml", "--print_config"),
        cli(
            "fit", "--config", run / "config.yaml", "--total_steps", 140, "--wandb.mode", "offline"
        ),
        cli("fit", "--config", run / "config.yaml", "--optimizer.lr", 1),
        cli("runs", run),
    ]
    assert [status for status, *_ in said] == [0, 0, 2, 0] and "made-up" not in str(said)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert [path for path in files if b"made-up" in path.read_bytes()] == [run / "config.yaml"]
    assert not (run / "config.yaml").stat().st_mode & 0o077
    monkeypatch.setenv("RENEWED", "another-licence-0123456789")
    renewed = {"env.wrappers.0.init_args.license_key": "${env:RENEWED}", "total_steps": 160}
    assert summary(fit(run / "config.yaml", renewed))["agent_steps"] == 160


def test_a_lone_checkpoint_of_format_3_asks_for_what_it_hid(format_3, monkeypatch):
    alone = shutil.copy(format_3("secret") / "checkpoints/best.ckpt", "alone.ckpt")
    with pytest.raises(ValueError, match="variable DQN_PL_SECRET_LICENSE_KEY"):
        evaluate(load_agent(alone, trust_code=True), games=1)
    monkeypatch.setenv("DQN_PL_SECRET_LICENSE_KEY", "mine-0123456789")
    monkeypatch.setenv("DQN_PL_SECRET_KEY", "image")
    assert evaluate(load_agent(alone, trust_code=True), games=1).scores
