"""A secret is written ${env:NAME}, and its value is in nothing that a run writes or says."""

import shutil
import sys
from pathlib import Path

import gymnasium
import lightning
import pytest
from helpers import cartpole, summary

from dqn_pl import evaluate, fit, load_agent

SHORT = {"total_steps": 60, "run_dir": "run", "eval": {"every_steps": 30, "games": 1}}
SECRET = "CANARY-0123456789-abcdef"


class Notifier(lightning.Callback):
    """Quotes its key in its state and in its errors, as a careless class does."""

    restored = None

    def __init__(self, login):
        self.key = login["api_key"]
        if self.key.startswith("BAD"):
            raise ValueError(f"{self.key} has expired")

    def state_dict(self):
        return {"header": f"Bearer {self.key}", self.key: [self.key.encode()]}

    def load_state_dict(self, state):
        Notifier.restored = state


class Service(gymnasium.Wrapper):
    """Connects at its first reset, and keeps its key in itself and in the environment beneath."""

    def __init__(self, env, login=None, key=None):
        super().__init__(env)
        self.login = login
        assert key in (None, "image")

    def reset(self, **options):
        self.headers = self.unwrapped.headers = {"Authorization": f"Bearer {self.login}"}
        return super().reset(**options)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


def own(name, **init_args):
    return {"class_path": f"mine.{name}", "init_args": init_args}


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: SECRET} for name in ("key", "slack_token", "client_secret", "webhook_url")),
        *({name: "CANARY"} for name in ("api_key", "apiKey", "db_password")),
        {"headers": {"Authorization": SECRET}},
        {"credentials": ["me", {"pin": SECRET}]},
        {"database": "postgres://me:CANARY@localhost/runs"},
        {"database": "postgres://me:CANARY@${env:HOST}/runs"},
        {"endpoint": "http://localhost/?token=CANARY"},
    ],
)
def test_a_literal_secret_is_refused_without_being_shown(arguments):
    places = "trainer.logger", "trainer.callbacks", "model.loss", "env.wrappers"
    for keys in *({place: own("A", **arguments)} for place in places), {"env.kwargs": arguments}:
        with pytest.raises(ValueError, match=r"write \$\{env:NAME\}") as refusal:
            cartpole(keys)
        assert "CANARY" not in str(refusal.value)


def test_settings_are_not_taken_for_secrets():
    arguments = {
        "key": "robot0_eye_in_hand_image",
        "monitor_key": "eval/predicted_value",
        "token": "cls",
        "num_tokens": 64,
        "private_key": "~/.ssh/id_rsa.of.mine",
        "commit": "44136fa355b3678a1146ad16f7e8649e",
        "auth": {"class_path": "laboratory.LoginWithKerberos5"},
        "database": "postgres://me:${env:PASSWORD}@localhost/runs",
        "endpoint": "http://localhost/?token=${env:TOKEN}",
    }
    assert cartpole({"model.loss": own("A", **arguments)}).model.loss.init_args == arguments


def test_a_mistyped_class_does_not_show_its_arguments(refused):
    for wrong in "[[{api_key: CANARY}]]", "[{init_args: [CANARY]}]", "[{api_key: CANARY}]":
        assert "CANARY" not in refused("fit", "--trainer.logger", wrong)


def test_a_variable_is_stored_nowhere_and_can_be_renewed(monkeypatch):
    keys = {
        "trainer.callbacks": [own("Notifier", login={"api_key": "${env:KEY}"}), "ModelCheckpoint"],
        "env.wrappers": own("Service", login="${env:LOGIN}"),
    }
    config = cartpole(SHORT, keys)
    monkeypatch.setenv("LOGIN", SECRET)
    with pytest.raises(ValueError, match="api_key needs the environment variable KEY"):
        fit(config)
    assert not Path("run").exists()
    for steps, key in (60, "CANARY"), (70, "RENEWED-CANARY"):
        monkeypatch.setenv("KEY", key)
        assert summary(fit(config, {"total_steps": steps}))["agent_steps"] == steps
    assert Notifier.restored == {"header": f"Bearer {key}", key: [key.encode()]}
    files = [path for path in Path("run").rglob("*") if path.is_file() and path.suffix != ".py"]
    assert not [path for path in files if b"CANARY" in path.read_bytes()]
    monkeypatch.setenv("KEY", "BAD-CANARY")
    with pytest.raises(ValueError, match="<hidden env:KEY> has expired"):
        fit(config, {"total_steps": 80})


def test_an_argument_named_key_travels_with_its_checkpoint():
    run = fit(cartpole(SHORT, {"env.wrappers": own("Service", key="image"), "total_steps": 2}))
    alone = shutil.copy(run / "checkpoints/best.ckpt", "alone.ckpt")
    assert evaluate(load_agent(alone, trust_code=True), games=1).scores
