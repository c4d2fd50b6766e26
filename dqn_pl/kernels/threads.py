"""Shares a kernel's tasks among threads.

Tasks write to separate memory, so a result depends neither on timing nor on the number of threads.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from dqn_pl.kernels.jit import kernel, routine

_CLAIMED, _FINISHED = (
    0,
    1,
)  # a counter's places: the tasks handed out, and the helpers that are done
# Waking a thread takes a tenth as long as a kernel. So before it sleeps, a thread looks this many
# times, which is for about as long as the Python between two kernels of an update.
_LOOKS = 50_000
_caller = threading.local()


def thread_count() -> int:
    """As many as torch has, or had before `threads_for_kernels_alone`."""
    return int(vars(_caller).get("threads") or torch.get_num_threads())


@contextmanager
def threads_for_kernels_alone() -> Iterator[None]:
    """Where torch has only small operations, its threads just take the cores from the kernels'."""
    _caller.threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(vars(_caller).pop("threads"))


@functools.lru_cache(maxsize=1)
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "kernels")


def share(work: Callable[..., None], tasks: int, *arguments: Any) -> None:
    """Calls `work(counter, thread, *arguments)` on `thread_count()` threads.

    The caller is thread 0. Each takes tasks from the counter until none is left, so nobody waits
    for a thread that has not been given a core, and two runs can share a machine.
    """
    threads, fresh = thread_count(), np.zeros(2, np.int64)
    if min(threads, tasks) < 2:
        work(fresh, 0, *arguments)
        return
    counter = vars(_caller).get("next_counter", np.zeros_like(fresh))
    _caller.next_counter = fresh

    def assist(thread: int) -> None:
        work(counter, thread, *arguments)
        _finish(counter, fresh, _LOOKS)

    pool = _pool(os.getpid(), threads - 1)
    helpers = [pool.submit(assist, thread) for thread in range(1, min(threads, tasks))]
    work(counter, 0, *arguments)
    started = [helper for helper in helpers if not helper.cancel()]
    if not _soon_reaches(counter, _FINISHED, len(started), _LOOKS):
        for helper in started:
            helper.result()


@intrinsic
def _add(_: Any, counter: Any, place: Any, amount: Any) -> Any:
    """Adds as one indivisible step, and returns what was there before."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        data = context.make_array(counter)(context, builder, given[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [given[1]]), given[2], "seq_cst")

    return types.int64(counter, types.intp, types.int64), emit


@kernel
def _soon_reaches(counter: np.ndarray, place: int, value: int, looks: int) -> bool:
    while looks and _add(counter, place, 0) < value:
        looks -= 1
    return looks > 0


@kernel
def _finish(counter: np.ndarray, next_counter: np.ndarray, looks: int) -> None:
    _add(counter, _FINISHED, 1)
    _soon_reaches(next_counter, _CLAIMED, 1, looks)


@routine
def claimed(counter: np.ndarray, stop: int, step: int) -> Iterator[int]:
    """The part of `range(0, stop, step)` that falls to this thread."""
    first = _add(counter, _CLAIMED, step)
    while first < stop:
        yield first
        first = _add(counter, _CLAIMED, step)
