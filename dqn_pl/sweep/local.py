"""Runs trials as processes on this machine."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Protocol

from dqn_pl.support import terminal
from dqn_pl.training.resources import usable_cores


class Launcher(Protocol):
    """Runs `worker.train` on a config file, with its output in the .log file beside that."""

    def start(self, config_file: Path) -> None: ...

    def is_running(self, config_file: Path) -> bool: ...

    def stop(self, config_file: Path) -> None:
        """Asks it to save and end."""


class LocalLauncher:
    def __init__(self, workers: int, gpus: int) -> None:
        self._workers = workers
        self._threads = max(1, usable_cores() // workers)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (visible.split(",") if visible else [str(i) for i in range(gpus)])[:gpus]
        self._processes: dict[Path, subprocess.Popen[bytes]] = {}
        self._gpu_of: dict[Path, str] = {}

    def places(self, own_threads: int | None, device: str) -> list[str]:
        """What each worker gets, in words."""
        devices = [f"GPU {gpu}" for gpu in self._gpus] or [f"the {device.upper()}"]
        threads = terminal.plural(own_threads or self._threads, "thread")
        return [f"{devices[i % len(devices)]}, with {threads}" for i in range(self._workers)]

    def start(self, config_file: Path) -> None:
        # Through the environment, so that a resumed trial keeps the thread count that it recorded.
        env = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
        if self._gpus:
            busy = [gpu for file, gpu in self._gpu_of.items() if self.is_running(file)]
            env["CUDA_VISIBLE_DEVICES"] = self._gpu_of[config_file] = min(
                self._gpus, key=busy.count
            )
        with config_file.with_suffix(".log").open("wb") as log:
            self._processes[config_file] = subprocess.Popen(
                [sys.executable, "-u", "-m", "dqn_pl.sweep.worker", str(config_file)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=env,
                start_new_session=True,  # Ctrl-C reaches the coordinator, which passes it on
            )

    def is_running(self, config_file: Path) -> bool:
        process = self._processes[config_file]
        if process.poll() is None:
            return True
        if process.stdin and not process.stdin.closed:
            process.stdin.close()
            if process.returncode < 0:
                with config_file.with_suffix(".log").open("a") as log:
                    log.write(f"\nKilled by signal {-process.returncode}.\n")
        return False

    def stop(self, config_file: Path) -> None:
        if pipe := self._processes[config_file].stdin:  # on Windows, a signal would kill it
            pipe.close()
