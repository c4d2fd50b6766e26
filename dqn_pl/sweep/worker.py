"""A trial's process: `python -m dqn_pl.sweep.worker CONFIG`."""

import os
import signal
import sys
import threading
from pathlib import Path

from dqn_pl.config import identity, load_config
from dqn_pl.runs import storage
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


def _stop_when_told() -> None:
    os.read(0, 1)  # returns when the coordinator closes the pipe, or ends in any way
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_told, daemon=True).start()
    sys.exit(train(sys.argv[1]))
