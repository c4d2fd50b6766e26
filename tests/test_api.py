"""The Python API, and the module in a user's own Trainer."""

import lightning
import pytest
import torch
from helpers import RAINBOW, ROOT, cartpole, checkpoint
from lightning.pytorch.loggers import CSVLogger

import dqn_pl
from dqn_pl import DQNData, DQNModule, fit, load_agent, read_metrics

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def own_fit(config, ckpt_path=None, **arguments):
    trainer = lightning.Trainer(enable_progress_bar=False, accelerator="cpu", **arguments)
    module = DQNModule(config)
    trainer.fit(module, datamodule=DQNData(config), ckpt_path=ckpt_path)
    return trainer, module


def test_the_public_names():
    documented = (ROOT / "docs/api.md").read_text()
    assert [name for name in dqn_pl.__all__ if f"`{name}" not in documented] == []
    assert all(callable(getattr(dqn_pl, name)) for name in dqn_pl.__all__)


def test_a_users_trainer_learns_the_same_weights_logs_and_resumes():
    config = cartpole(RAINBOW)
    trainer, _ = own_fit(dqn_pl.load_config(config, {"total_steps": 100}), logger=CSVLogger("logs"))
    assert {"train/score", "train/loss", "eval/score_mean"} < set(trainer.callback_metrics)
    trainer.save_checkpoint("own.ckpt")
    assert load_agent("own.ckpt").agent_steps == 100
    _, module = own_fit(config, "own.ckpt", logger=False, enable_checkpointing=False)
    torch.testing.assert_close(
        dict(module.state_dict()), dict(checkpoint(fit(config))["state_dict"]), rtol=0, atol=0
    )


class LogsUpdates(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        module.log("mine/actions", batch.actions.float().mean())


def test_a_users_callbacks_and_loggers_join_ours():
    saver = {
        "class_path": "lightning.pytorch.callbacks.ModelCheckpoint",
        "init_args": {"dirpath": "mine", "every_n_train_steps": 20},
    }
    logger = {"class_path": "lightning.pytorch.loggers.CSVLogger", "init_args": {"save_dir": "csv"}}
    trainer = {
        "callbacks": [f"{__name__}.LogsUpdates", saver],
        "logger": logger,
        "log_every_n_steps": 25,
    }
    run = fit(cartpole({"trainer": trainer}))
    assert [row["agent_steps"] for row in read_metrics(run) if "mine/actions" in row] == [140, 240]
    assert "train/score" in next(run.cwd().glob("csv/*/*/metrics.csv")).read_text()
    assert load_agent(next(run.cwd().glob("mine/*.ckpt"))).agent_steps == 200


def test_fit_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    fit(cartpole())
    assert torch.equal(before, torch.get_rng_state())
