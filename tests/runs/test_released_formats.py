"""What each release stored opens, plays as it did and goes on. No fixture is ever made again."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, checkpoint, summary

from dqn_pl import evaluate, fit, load_agent, read_metrics

FORMAT_2 = ROOT / "tests/fixtures/runs-2"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())


@pytest.fixture(autouse=True)
def the_code_that_they_name(monkeypatch):
    monkeypatch.syspath_prepend(FORMAT_2)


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
    for key, values in EXPECTED[name]["up_to_240"].items():
        assert [row[key] for row in rows if key in row] == pytest.approx(values, rel=1e-3), key
