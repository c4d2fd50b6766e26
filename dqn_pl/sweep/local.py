"""Runs trials as processes on this machine."""

import multiprocessing
import os
import sys
import types
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from dqn_pl.sweep import worker
from dqn_pl.training.resources import usable_cores

# A fork of a server that has done the imports starts at once. Only Linux forks safely.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
START_SECONDS = 0.5 if START_METHOD == "forkserver" else 6.0  # about, for the dry run's hours


class _Running(NamedTuple):
    process: BaseProcess
    stop: Connection  # closing it asks for a save; on Windows, a signal would kill the process
    gpu: str | None


class LocalLauncher:
    """Runs `worker.train` on a config file, with its output in the .log file beside that."""

    poll_seconds = 0.05  # between two looks at the running trials

    def __init__(self, workers: int, gpus: int) -> None:
        self.workers, self.threads = workers, max(1, usable_cores() // workers)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (visible.split(",") if visible else [str(i) for i in range(gpus)])[:gpus]
        self._running: dict[Path, _Running] = {}
        self._context: Any = multiprocessing.get_context(START_METHOD)
        if START_METHOD == "forkserver":
            self._context.set_forkserver_preload(["dqn_pl.sweep.preload"])

    def start(self, config_file: Path) -> None:
        # Not through the config, so that a resumed trial keeps the thread count that it recorded.
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(self.threads)
        environment = dict(os.environ)
        busy = [running.gpu for running in self._running.values()]
        if gpu := min(self._gpus, key=busy.count, default=None):
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        config_file.with_suffix(".log").write_bytes(b"")
        far_end, stop = self._context.Pipe(duplex=False)
        process = self._context.Process(
            target=worker.train_until_told, args=(config_file, far_end, environment)
        )
        # The main module is hidden, or multiprocessing would run its script again in the trial.
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
            far_end.close()
        self._running[config_file] = _Running(process, stop, gpu)

    def is_running(self, config_file: Path) -> bool:
        if config_file not in self._running:
            return False
        if (status := self._running[config_file].process.exitcode) is None:
            return True
        self._running.pop(config_file).stop.close()
        if status < 0:
            with config_file.with_suffix(".log").open("a", encoding="utf-8") as log:
                log.write(f"\nKilled by signal {-status}.\n")
        return False

    def stop(self, config_file: Path) -> None:
        """Asks it to save and end."""
        if running := self._running.get(config_file):
            running.stop.close()
