"""What a trial's process does."""

import os
import signal
import sys
import threading
from multiprocessing.connection import Connection, wait
from pathlib import Path

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.loading import load_config
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.user_code import find_user_code
from dqn_pl.support.errors import exit_status

_SAVE_SECONDS = 120


def train(config_file: str) -> int:
    def work() -> None:
        config = load_config(config_file)
        # The code may have been edited while this trial waited for its turn.
        study = SourceRecord(Path(config_file).parent.parent)
        study.check(find_user_code(config), allow_change=False, folder_flag="--sweep_dir")
        run_dir = identity.run_dir(config)
        if (run_dir / storage.LOCK).exists():  # a killed coordinator's trial may still be saving
            with storage.locked(run_dir, _SAVE_SECONDS):
                pass
        from dqn_pl.training.fit import fit

        fit(config)

    return exit_status(work)


def train_until_told(config_file: Path, stop: Connection, environment: dict[str, str]) -> None:
    """The whole of a local trial's process. It saves and ends when `stop`'s other end is closed."""
    if sys.platform != "win32":
        os.setsid()  # Ctrl-C reaches the coordinator alone, which passes it on
    os.environ.update(environment)
    log = config_file.with_suffix(".log").open("a", buffering=1, encoding="utf-8")
    for descriptor in 1, 2:  # for what libraries print without Python
        os.dup2(log.fileno(), descriptor)
    sys.stdout = sys.stderr = log
    threading.Thread(target=_stop_when_closed, args=[stop], daemon=True).start()
    sys.exit(train(str(config_file)))


def _stop_when_closed(stop: Connection) -> None:
    """The coordinator's end also closes if it is killed.

    Standard input would not do: on Windows, NumPy hangs on import while a thread reads from that.
    """
    wait([stop])
    signal.raise_signal(signal.SIGTERM)
