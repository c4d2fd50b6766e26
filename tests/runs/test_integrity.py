"""No result is mixed with another, stale, lost or leaked."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest
import torch
from helpers import cartpole, checkpoint, summary, write_yaml
from toys import callback

from dqn_pl import RunError, fit, load_agent
from dqn_pl.callbacks.evaluation import Evaluator
from dqn_pl.runs.folder import RunFolder

IDEA = """
import dqn_pl, lightning, torch
class Counting(dqn_pl.DQNModule):
    def __init__(self, config, api_key=None):
        super().__init__(config)
        self.save_hyperparameters()
    def on_save_checkpoint(self, checkpoint):
        checkpoint["count"] = 1
    def on_load_checkpoint(self, checkpoint):
        self.count = checkpoint["count"]
class Shrink(lightning.Callback):
    def __init__(self, nan_from=None):
        self.nan_from = nan_from
    def on_train_batch_end(self, trainer, module, *_):
        for weight in module.online.parameters():
            weight.data.mul_(torch.nan if module.clock.steps == self.nan_from else 0.999)
"""
SHORT = {"total_steps": 100, "run_dir": "run"}


@pytest.fixture(autouse=True)
def own_code(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_idea(IDEA)
    yield
    sys.modules.pop("idea", None)


def write_idea(text):
    Path("idea.py").write_text(text)
    sys.modules.pop("idea", None)


def shrink(**init_args):
    return {"trainer.callbacks": [{"class_path": "idea.Shrink", "init_args": init_args}]}


def test_a_callback_cannot_be_added_to_a_run_or_taken_from_it(refused):
    run = fit(cartpole(SHORT, shrink()))
    write_yaml("c.yaml", cartpole(SHORT))
    assert "trainer.callbacks.0.class_path was idea.Shrink" in refused("fit", "--config", "c.yaml")
    write_yaml(run / "config.yaml", cartpole())
    assert "last.ckpt holds another experiment: trainer.callbacks.0" in refused(
        "fit", "--config", run / "config.yaml"
    )


def test_edited_code_is_refused_until_it_is_allowed(cli, refused):
    write_yaml("c.yaml", cartpole(SHORT, shrink()))
    run = RunFolder(fit("c.yaml"))
    first = run.sources_fingerprint()
    write_idea(f"# A comment\n\n{IDEA}")
    assert cli("fit", "--config", "c.yaml")[0] == 0
    write_idea(IDEA.replace("0.999", "0.9"))
    for budget in 100, 120:
        message = refused("fit", "--config", "c.yaml", "--total_steps", budget)
        assert "idea.py" in message and "run_dir" in message and "--allow_code_change" in message
    fit("c.yaml", {"total_steps": 120, "allow_code_change": True})
    fresh = RunFolder(fit("c.yaml", {"run_dir": "fresh", "total_steps": 2}))
    assert len({first, run.sources_fingerprint(), fresh.sources_fingerprint()}) == 3
    assert {path.read_text() for path in run.path.rglob("idea.py")} == {
        IDEA,
        IDEA.replace("0.999", "0.9"),
    }
    write_idea(IDEA.replace("0.999", "0.5"))  # the permission was for that edit alone
    assert "idea.py" in refused("fit", "--config", run.config)


def test_an_agent_loaded_under_edited_code_says_so(caplog):
    run = fit(cartpole(SHORT, {"model.class_path": "idea.Counting", "total_steps": 2}))
    load_agent(run, trust_code=True)
    assert not caplog.text
    write_idea(f"{IDEA}scale = 2")
    load_agent(run, trust_code=True)
    assert "idea.py has been edited" in caplog.text


def test_a_finished_run_is_scored_again_under_other_rules():
    run = fit(cartpole(SHORT, {"checkpoint.keep_replay": False}))
    before = summary(run)
    rules = {"eval.final_games": 7, "eval.epsilon": 0.5}
    fit(run / "config.yaml", rules)
    direct = fit(cartpole(SHORT, rules, {"run_dir": "direct"}))
    assert summary(run)["final_scores"] == summary(direct)["final_scores"]
    assert summary(run)["protocol"] == summary(direct)["protocol"] != before["protocol"]
    assert RunFolder(run).read_config().eval.final_games == 7
    assert summary(fit(cartpole(SHORT))) == before
    assert summary(fit(cartpole(SHORT, {"eval.final_games": 0}))) == before


@pytest.mark.parametrize(("last_score", "best_steps"), [(2.0, 100), (0.0, 80)])
def test_the_last_agent_competes_for_best(monkeypatch, last_score, best_steps):
    scores = iter([1.0, last_score])

    def play(evaluator, agent, real=Evaluator._play):
        return dataclasses.replace(real(evaluator, agent), scores=[next(scores)])

    monkeypatch.setattr(Evaluator, "_play", play)
    run = fit(cartpole(SHORT))
    assert load_agent(run).agent_steps == summary(run)["best_agent_steps"] == best_steps


@pytest.mark.parametrize(
    ("trouble", "error"),
    [("CrashAt", ZeroDivisionError), ("SignalAt", KeyboardInterrupt), (None, RunError)],
)
def test_a_failed_extension_leaves_the_result(cli, trouble, error):
    config = cartpole(SHORT, shrink(nan_from=None if trouble else 200), {"eval.every_steps": 10})
    run = fit(config, {"checkpoint.every_steps": 20})
    result, last = summary(run), checkpoint(run)["state_dict"]
    best = (run / "checkpoints/best.ckpt").read_bytes()
    more = {"total_steps": 240, "checkpoint.every_steps": 20}
    if trouble:
        more["trainer.callbacks+"] = callback(trouble, step=200)["trainer.callbacks"]
    with pytest.raises(error):
        fit(config, more)
    assert checkpoint(run)["dqn_pl"]["clock"]["agent_steps"] >= 180
    assert summary(run) == result and (run / "checkpoints/best.ckpt").read_bytes() == best
    kept = load_agent(run / "earlier/step-000000100/last.ckpt").network.state_dict()
    assert all(torch.equal(weight, last[f"online.{name}"]) for name, weight in kept.items())
    three = summary(fit(config, {"eval.final_games": 3}))
    assert three["agent_steps"] == 100 and three["final_scores"][:2] == result["final_scores"]
    if trouble:
        fit(config, {"total_steps": 240})
        earlier = json.loads((run / "earlier/step-000000100/summary.json").read_text())
        assert summary(run)["agent_steps"] == 240 and earlier == result


def test_a_module_of_ones_own_branches_is_scored_again_and_logs_no_secret(monkeypatch):
    monkeypatch.setenv("MY_KEY", "CANARY")
    own = {
        "branch_from": fit(cartpole(SHORT, {"run_dir": "parent", "total_steps": 80})),
        "model": {"class_path": "idea.Counting", "init_args": {"api_key": "${env:MY_KEY}"}},
        "trainer.logger": {"class_path": "CSVLogger", "init_args": {"save_dir": "run/logs"}},
    }
    run = fit(cartpole(SHORT, own))
    assert len(summary(fit(run / "config.yaml", {"eval.final_games": 3}))["best_scores"]) == 3
    (logged,) = run.rglob("hparams.yaml")
    assert "api_key" in logged.read_text() and "CANARY" not in logged.read_text()


def test_a_model_checkpoint_cannot_take_the_runs_own_files():
    own = {"class_path": "ModelCheckpoint", "init_args": {"dirpath": "run/checkpoints"}}
    with pytest.raises(ValueError, match="would overwrite"):
        fit(
            cartpole(
                SHORT, {"trainer.callbacks": own, "trainer.callbacks.0.init_args.save_last": True}
            )
        )
