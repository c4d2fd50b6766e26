"""Building the kernels, caching the builds, and saying so when one fails."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dqn_pl.accelerate.kernels import compiler

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


def as_a_new_process():
    compiler._load.cache_clear()
    compiler._target.cache_clear()


def builds():
    return Path("calls").read_text().count("-shared")


def cached():
    return sorted(Path("cache/dqn_pl/kernels").iterdir())


@pytest.fixture(autouse=True)
def a_compiler_that_counts_its_calls(monkeypatch, tmp_path):
    """It fails to link while a file named `broken` exists, and takes flags from `cpu`."""
    script = tmp_path / "my cc"
    script.write_text(
        '#!/bin/sh\necho "$@" >> calls\n'
        'case "$*" in *-shared*) [ -e broken ] && echo "error: disk full" >&2 && exit 1;; esac\n'
        'exec cc "$@" -O0 $(cat cpu 2>/dev/null)\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CC", f"'{script}'")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_second_process_builds_nothing():
    assert compiler.load("stacks") and builds() == len(cached()) == 2
    as_a_new_process()
    Path("broken").touch()
    assert compiler.load("stacks") and builds() == 2


@pytest.mark.parametrize("change", ["cpu", "source", "constants"])
def test_a_build_serves_only_what_it_was_made_for(monkeypatch, change):
    monkeypatch.setattr(compiler, "_SOURCES", shutil.copytree(compiler._SOURCES, Path("sources")))
    compiler.load("pool")
    before = compiler.fingerprint()
    as_a_new_process()
    if change == "cpu":
        Path("cpu").write_text("-D__ANOTHER_INSTRUCTION_SET__")
    if change == "source":
        Path("sources/stacks.c").write_text("/* edited */")
    assert compiler.load("pool", *(["WIDTH=1"] if change == "constants" else []))
    assert builds() == len(cached()) == 2
    assert (compiler.fingerprint() == before) == (change == "constants")


@pytest.mark.parametrize("kept", [0, 20, 5000])
def test_a_damaged_build_is_made_again(kept):
    compiler.load("pool")
    (file,) = cached()
    file.write_bytes(file.read_bytes()[:kept])
    as_a_new_process()
    assert compiler.load("pool") and builds() == 2
    assert file.stat().st_size > 5000


def test_builds_at_the_same_time_leave_one_whole_file(tmp_path):
    def build(number):
        compiler._fetch_or_build(compiler._compiler(), "pool", (), tmp_path / f"{number}.so")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(build, range(4)))
    Path("broken").touch()
    assert len(cached()) == 1 and compiler.load("pool")


def test_a_cache_that_cannot_be_written_costs_only_time():
    Path("cache").write_text("a file in the folder's place")
    assert compiler.load("pool")


def test_a_failed_build_says_why_once_and_is_not_tried_in_mid_run(caplog):
    compiler.load("pool")
    Path("broken").touch()
    assert compiler.load("stacks") is None
    Path("broken").unlink()
    assert compiler.load("stacks") is None
    (message,) = caplog.messages
    assert "stacks.c" in message and "disk full" in message


@pytest.mark.parametrize("command", ["no-such-compiler", "false", "true", "'unclosed"])
def test_without_a_working_compiler_one_warning_stands_for_all_kernels(
    monkeypatch, caplog, command
):
    monkeypatch.setenv("CC", command)
    as_a_new_process()
    assert compiler.load("stacks") is compiler.load("optimizers") is None
    (message,) = caplog.messages
    assert "could not build the C kernels" in message
