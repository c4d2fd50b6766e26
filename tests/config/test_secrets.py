"""A secret never leaves the run's folder, and hiding it changes nothing that is built."""

import shutil
import sys
from pathlib import Path

import gymnasium
import lightning
import numpy as np
import pytest
import torch
from helpers import cartpole, summary, write_yaml

from dqn_pl import fit, load_agent, load_config
from dqn_pl.config import identity, redaction

SHORT = {"total_steps": 60, "run_dir": "run", "eval": {"every_steps": 30, "games": 1}}


class Notifier(lightning.Callback):
    """Quotes its key in its state and in its errors, as a careless class does."""

    restored = None

    def __init__(self, login):
        self.login = login["api_key"]
        if self.login.startswith("BAD"):
            raise ValueError(f"{self.login} has expired")

    def state_dict(self):
        return {"headers": [f"Bearer {self.login}"]}

    def load_state_dict(self, state):
        Notifier.restored = state["headers"]


class Pooled(torch.nn.Sequential):
    def __init__(self, activation_key="ReLU", token=None):
        super().__init__(torch.nn.Flatten(), getattr(torch.nn, token or activation_key)())


class Licensed(gymnasium.Wrapper):
    def __init__(self, env, license_key):
        super().__init__(env)
        assert license_key == "CANARY"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


def own(name, **init_args):
    return {"class_path": f"mine.{name}", "init_args": init_args}


def holders(text):
    files = (path for path in Path("run").rglob("*") if path.is_file() and path.suffix != ".py")
    return [path.name for path in files if text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: "CANARY"} for name in ("api_key", "apiKey", "token", "slack_token", "key")),
        *({name: "CANARY"} for name in ("password", "client_secret", "webhook_url", "wandb_key")),
        {"headers": {"Authorization": "CANARY", "X-API-Key": "CANARY"}},
        {"credentials": ["me", {"pin": "CANARY"}]},
        {"database": "postgres://me:CANARY@localhost/runs"},
        {"database": "postgres://me:CANARY@${env:HOST}/runs"},
        {"endpoint": "http://localhost/?token=CANARY"},
    ],
)
def test_a_secret_is_never_shown(arguments):
    spec = own("A", **arguments)
    places = "trainer.logger", "trainer.callbacks", "model.loss", "env.wrappers"
    config = cartpole(dict.fromkeys(places, spec), {"env.kwargs": arguments})
    public = redaction.public(config)
    shown = [config, public, redaction.for_checkpoint(config), identity.experiment(config)]
    assert "CANARY" not in str(shown) + redaction.scrub(f"bad: {arguments}", config)
    assert identity.experiment(load_config(public)) == identity.experiment(config)
    assert load_config(redaction.restore(public, config)) == config


def test_settings_are_not_taken_for_secrets():
    arguments = {
        "monitor_key": "eval/score_mean",
        "activation_key": "Tanh",
        "max_credentials": 10,
        "num_tokens": 64,
        "cls_token": True,
        "low_pass": "butterworth",
        "commit": "44136fa355b3678a1146ad16f7e8649e",
        "auth": {"class_path": "lab.Login"},
    }
    assert not redaction.secrets(cartpole({"trainer.callbacks": own("A", **arguments)}))


def test_the_terminal_shows_no_secret(cli, refused):
    flags = ["--trainer.logger", "a.A", "--trainer.logger.0.init_args.api_key", "CANARY"]
    out = cli("fit", *flags, "--print_config")[1]
    assert "api_key" in out and "CANARY" not in out
    Path("printed.yaml").write_text(out)
    assert "api_key was hidden" in refused("fit", "--config", "printed.yaml")
    for wrong in "[[{api_key: CANARY}]]", "[{init_args: [CANARY]}]", "[{api_key: CANARY}]":
        assert "CANARY" not in refused("fit", "--trainer.logger", wrong)


def test_a_written_secret_stays_in_the_private_config_and_counts(cli, refused):
    keys = {"trainer.callbacks": [own("Notifier", login={"api_key": "CANARY"}), "ModelCheckpoint"]}
    write_yaml("c.yaml", cartpole(SHORT, keys))
    printed = cli("fit", "--config", "c.yaml")
    assert printed[0] == cli("fit", "--config", "run/config.yaml", "--total_steps", 70)[0] == 0
    assert Notifier.restored == ["Bearer CANARY"] and holders("CANARY") == ["config.yaml"]
    assert not Path("run/config.yaml").stat().st_mode & 0o077
    other = refused("fit", "-c", "c.yaml", "--trainer.callbacks.0.init_args.login.api_key", "NEW")
    assert "api_key was <hidden" in other
    assert "CANARY" not in str(printed) + other and "NEW" not in other


def test_a_secret_from_the_environment_is_stored_nowhere_and_can_be_renewed(monkeypatch):
    keys = {
        "trainer.callbacks": own("Notifier", login={"api_key": "${env:MY_KEY}"}),
        "env.wrappers": own("Licensed", license_key="${env:MY_LICENSE}"),
    }
    config = cartpole(SHORT, keys)
    monkeypatch.setenv("MY_LICENSE", "CANARY")
    with pytest.raises(ValueError, match="api_key needs the environment variable 'MY_KEY'"):
        fit(config)
    assert not Path("run").exists()
    for steps, key in (60, "FIRST-CANARY"), (70, "RENEWED-CANARY"):
        monkeypatch.setenv("MY_KEY", key)
        assert summary(fit(config, {"total_steps": steps}))["agent_steps"] == steps
    assert Notifier.restored == ["Bearer RENEWED-CANARY"] and not holders("CANARY")
    monkeypatch.setenv("MY_KEY", "BAD-CANARY")
    with pytest.raises(ValueError, match="<hidden env:MY_KEY> has expired"):
        fit(config, {"total_steps": 80})


def test_a_variable_is_refused_where_it_would_not_be_filled_in():
    with pytest.raises(ValueError, match="is for init_args"):
        load_config({"wandb.entity": "${env:TEAM}"})


@pytest.mark.parametrize("name", ["activation_key", "token"])
def test_a_copied_checkpoint_never_builds_another_network(name):
    network = {"network": own("Pooled", **{name: "Tanh"}), "layer_norm": False}
    run = fit(cartpole(SHORT, {"model": network, "total_steps": 2}))
    copy, state = shutil.copy(run / "checkpoints/last.ckpt", "."), np.float32([1, -1, 0.1, 1])
    right = load_agent(run, trust_code=True).q_values(state)
    if name == "token":
        with pytest.raises(ValueError, match="token was hidden as a secret"):
            load_agent(copy, trust_code=True)
    else:
        assert np.array_equal(load_agent(copy, trust_code=True).q_values(state), right)
