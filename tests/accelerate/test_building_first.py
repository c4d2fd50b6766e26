"""A run's kernels are built before its first step, recorded, and compared when it resumes."""

import pytest
from helpers import atari, cartpole, summary
from toys import callback

from dqn_pl import DQNModule, fit
from dqn_pl.accelerate.kernels import compiler

pytestmark = pytest.mark.skipif(compiler.load("pool") is None, reason="no C compiler")
SHORT = {"total_steps": 60}


def fail_to_build(monkeypatch, name):
    """As in a new process, whose compiler fails on this kernel alone."""
    real = compiler._fetch_or_build

    def fetch_or_build(command, wanted, *rest):
        if wanted == name:
            raise OSError("No space left on device")
        real(command, wanted, *rest)

    monkeypatch.setattr(compiler, "_fetch_or_build", fetch_or_build)
    compiler._load.cache_clear()


@pytest.fixture(autouse=True)
def as_a_new_process():
    compiler._load.cache_clear()
    yield
    compiler._load.cache_clear()


@pytest.mark.parametrize(
    ("config", "names"),
    [
        (atari(SHORT), "torso, head.layers.hidden.0, the optimiser"),
        (atari(SHORT, {"replay.augment": True}), "torso, head.layers.hidden.0, the optimiser"),
        (cartpole(SHORT), "the optimiser"),
    ],
)
def test_they_are_recorded_and_none_is_built_once_training_begins(monkeypatch, config, names):
    built = []
    monkeypatch.setattr(
        DQNModule, "setup", lambda *_, **__: built.append(compiler._load.cache_info().misses)
    )
    recorded = summary(fit(config))["hardware"]["kernels"]
    assert recorded == f"{names} (build {compiler.fingerprint()})"
    assert built == [compiler._load.cache_info().misses]


@pytest.mark.parametrize(("name", "part"), [("linear", "head"), ("optimizers", "optimiser")])
def test_a_resume_that_cannot_have_the_same_ones_says_so(monkeypatch, caplog, name, part):
    with pytest.raises(KeyboardInterrupt):
        fit(atari(SHORT), callback("SignalAt", step=50))
    assert not caplog.messages
    fail_to_build(monkeypatch, name)
    assert part not in summary(fit(atari(SHORT)))["hardware"]["kernels"]
    failure, resume = caplog.messages
    assert f"{name}.c" in failure and "No space left" in failure
    assert "no longer bit for bit" in resume and "kernels" in resume
