"""Imported only by the server that trials are forked from, so that no trial waits for imports.

Nothing here may start a thread, open a device or import the user's code.
"""

import gc
import importlib
import os

os.setsid()  # it must outlive a Ctrl-C, to say when each trial has saved and ended

_MODULES = (
    "dqn_pl.sweep.worker",
    "dqn_pl.training.fit",
    "ale_py",
    "torch._dynamo",  # torch imports it with the first optimiser
    "wandb",
)
for name in _MODULES:
    importlib.import_module(name)
gc.freeze()  # or each trial's collector would walk, and so copy, all that is loaded
