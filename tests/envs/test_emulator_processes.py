"""Emulators in other processes."""

import contextlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lightning
import psutil
import pytest
from helpers import assert_same_run, atari, cartpole, wait_for
from toys import CrashAt, callback

from dqn_pl import DQNData, DQNModule, RunError, fit
from dqn_pl.algorithm.actor import Actor
from dqn_pl.envs import make_envs
from dqn_pl.training import platform, resources

BROKEN = {"run_dir": "broken"}
KEYS = {"env": {"noop_max": 30, "max_game_frames": 203}}  # games end, in mid-skip


@pytest.fixture
def with_processes(monkeypatch):
    monkeypatch.setattr(platform, "emulator_processes", lambda *_: 2)


def emulators(parent=None):
    def serves(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return "dqn_pl.envs.remote" in " ".join(process.cmdline())

    return list(filter(serves, psutil.Process(parent).children()))


@pytest.mark.parametrize(
    ("config", "device", "threads", "expected"),
    [
        (atari({"env.num_envs": 8}), "H100", 16, 7),
        (atari({"env.num_envs": 8}), "H100", 3, 2),
        (atari({"env.num_envs": 16}), "cpu", 8, 3),
        (atari({"env.num_envs": 16}), "cpu", 2, 1),
        (atari({"env.num_envs": 16}), "cpu", 1, 0),
        (atari({"env.num_envs": 7}), "cpu", 8, 0),
        (atari({"env.num_envs": 200}), "cpu", 8, 7),
        (atari({"env.num_envs": 1}), "H100", 8, 0),
        (cartpole(), "H100", 8, 0),
    ],
)
def test_they_take_the_threads_that_would_be_idle(config, device, threads, expected):
    machine = {"hardware": {"device": device}, "threads": threads}
    assert platform.emulator_processes(config, machine) == expected


@pytest.mark.parametrize("name", ["AtariEnv._advance", "_emulator", "screens.resize"])
def test_patched_code_stays_in_the_runs_own_process(monkeypatch, name):
    monkeypatch.setattr(f"dqn_pl.envs.atari.{name}", lambda *_: None)
    machine = {"hardware": {"device": "cpu"}, "threads": 2}
    assert platform.emulator_processes(atari({"env.num_envs": 16}), machine) == 0


def test_a_negative_number_of_them_is_refused():
    with pytest.raises(ValueError, match="0 or more"):
        DQNData(atari(), emulator_processes=-1)


def test_a_run_is_the_same_with_them_and_can_change_at_any_resume(monkeypatch):
    config = atari(KEYS, {"env.num_envs": 5, "total_steps": 400})
    for step, processes in (130, 0), (190, 1), (330, 2):
        monkeypatch.setattr(platform, "emulator_processes", lambda *_, count=processes: count)
        with pytest.raises(KeyboardInterrupt, match=f"saved at step {step}"):
            fit(config, BROKEN, callback("SignalAt", step=step))
        assert not emulators()
    monkeypatch.setattr(platform, "emulator_processes", lambda *_: 0)
    assert_same_run(fit(config, BROKEN), fit(config))


def test_an_episode_that_replays_differently_in_one_of_them_starts_anew_alone():
    config = atari().env
    saved, resumed = (make_envs(config, [0, 1, 2, 3], processes) for processes in (0, 1))
    actor = Actor(saved, None, seed=0)
    for index in range(4):
        actor.begin_episode(index)
    for _ in range(20):
        actor.act(epsilon=1)
    state = actor.state_dict()
    state["envs"][2]["checksum"] += 1
    with contextlib.closing(resumed[-1]):
        assert list(Actor(resumed, None, seed=0).load_state_dict(state)) == [2]
    assert [len(env.actions) for env in resumed] == [20, 20, 0, 20]
    assert (resumed[3].observation == saved[3].observation).all()


def test_they_outlast_the_signals_that_stop_a_run(with_processes):
    names = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"]
    with ThreadPoolExecutor() as thread:  # where the run itself can handle no signal
        run = thread.submit(
            fit, atari(), callback("SignalEmulatorsAt", step=20, names=names)
        ).result()
    assert (run / "summary.json").exists() and not emulators()


def test_a_killed_one_ends_the_run_with_a_message(with_processes):
    with pytest.raises(RunError, match=r"process ended with status -9\. The last save is intact"):
        fit(atari(), callback("SignalEmulatorsAt", step=20, names=["SIGKILL"]))
    assert not emulators()


def test_they_end_with_a_users_failed_fit_and_say_so_to_the_next():
    config = atari()
    data = DQNData(config, emulator_processes=True)
    assert len(emulators()) == 2

    def train():
        trainer = lightning.Trainer(
            max_epochs=1, callbacks=[CrashAt(10)], logger=False, enable_checkpointing=False
        )
        trainer.fit(DQNModule(config), datamodule=data)

    with pytest.raises(ZeroDivisionError):
        train()
    assert not emulators()
    with pytest.raises(RunError, match="Make a new DQNData"):
        train()


def test_their_memory_is_counted(monkeypatch, with_processes):
    monkeypatch.setattr(resources, "free_memory", lambda: 350e6)  # enough without them
    with pytest.raises(ValueError, match="of memory"):
        fit(atari())


def test_they_end_with_a_killed_run():
    program = (
        "from dqn_pl import envs, load_config\n"
        "made = envs.make_envs(load_config().env, [0, 1, 2, 3, 4], emulator_processes=2)\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as run:
        run.stdout.readline()
        orphans = emulators(run.pid)
        run.send_signal(signal.SIGKILL)
    assert len(orphans) == 2

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, orphans)))
