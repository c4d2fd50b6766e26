"""The device that a run takes, and the commands that it prints for the user's shell."""

import subprocess
from pathlib import PureWindowsPath

import pytest
import torch
from helpers import cartpole

from dqn_pl.support import terminal
from dqn_pl.support.version import __version__
from dqn_pl.training import hardware, trainer


def test_a_card_that_torch_counts_but_cannot_run_is_named_and_mps_is_opt_in(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nMore lines.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(trainer, "_runs_a_kernel", trainer._runs_a_kernel.__wrapped__)
    assert trainer.choose_device(cartpole()).type == "cpu" and "no kernel image" in caplog.text
    with pytest.raises(ValueError, match="no cuda device 0 works"):
        trainer.choose_device(cartpole({"trainer.accelerator": "cuda"}))
    assert trainer.choose_device(cartpole({"trainer.accelerator": "mps"})).type == "mps"


def test_a_command_has_no_single_quotes_which_cmd_does_not_know():
    words = PureWindowsPath(r"C:\my runs\a"), "[64,64]", "it's", "a&b", "--seed", "hf://a/b"
    expected = """"C:/my runs/a" "[64,64]" "it's" "a&b" --seed hf://a/b"""
    assert terminal.command(*words) == f"python -m dqn_pl {expected}"


def test_the_shell_reads_back_each_word():
    words = [
        "a b",
        "",
        "$HOME",
        "`id`",
        'say "hi"',
        "it's",
        "a\\b",
        "*",
        "~",
        "{a,b}",
        "#",
        "学习!",
    ]
    script = f"printf '%s\\n' {' '.join(map(terminal.quoted, words))}"
    assert subprocess.check_output(["sh", "-c", script], text=True).splitlines() == words


def test_a_run_records_the_version_of_the_code_that_ran(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "0.1")
    assert hardware.versions()["dqn-pl"] == __version__
