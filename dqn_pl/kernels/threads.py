"""Shares a kernel's tasks among threads.

Tasks write to separate memory, so a result depends neither on timing nor on the number of threads.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from dqn_pl.kernels.jit import routine

# A counter's places: the work handed out, the helpers at work, those that wait for the next job,
# and whether that has come.
_CLAIMED, _BUSY, _WAITING, _FOLLOWED = range(4)
# Waking a thread takes a quarter as long as a kernel. So before it sleeps, a thread looks this many
# times, which is for about as long as the Python between two kernels of an update.
_LOOKS = 60_000
_LOOKS_FOR_THE_LOCK = 2_000  # until the caller is in its kernel, and has let go of Python's lock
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


class _Job:
    def __init__(self, work: Callable[..., None], arguments: Any, threads: int) -> None:
        self.work, self.arguments, self.threads = work, arguments, iter(range(1, threads))
        self.counter = np.zeros(4, np.int64)
        self.following: _Job | None = None


def _assist(job: _Job | None) -> None:
    while job and (arguments := job.arguments) and (thread := next(job.threads, None)):
        job.work(job.counter, thread, *arguments)
        job = job.following


def share(work: Callable[..., None], tasks: int, *arguments: Any) -> None:
    """Calls `work(counter, thread, *arguments)` on each thread. The caller is thread 0.

    Each takes tasks from `claimed` until none is left, so nobody waits for a thread that has not
    been given a core, and two runs can share a machine.
    """
    threads = thread_count()
    job, asleep = _Job(work, arguments, threads), min(threads, tasks) - 1
    if asleep > 0:
        last, _caller.job = vars(_caller).get("job"), job
        if last is not None:
            asleep -= last.counter[_WAITING]
            last.following, last.counter[_FOLLOWED] = job, 1
        with suppress(RuntimeError):  # no thread can be had, so the caller takes every task
            for _ in range(asleep):
                _pool(os.getpid(), threads - 1).submit(_assist, job)
    work(job.counter, 0, *arguments)
    while job.counter[_BUSY]:  # a helper has lost its core
        time.sleep(1e-4)
    job.arguments = ()  # which frees them, and tells a late helper that the job is done


@intrinsic
def _add(_: Any, counter: Any, place: Any, amount: Any) -> Any:
    """Adds as one indivisible step, and returns what was there before."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        data = context.make_array(counter)(context, builder, given[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [given[1]]), given[2], "seq_cst")

    return types.int64(counter, types.intp, types.int64), emit


@routine
def _wait(counter: np.ndarray, place: int, value: int, looks: int) -> None:
    while looks and _add(counter, place, 0) != value:
        looks -= 1


@routine
def claimed(counter: np.ndarray, thread: int, stop: int, step: int) -> Iterator[int]:
    """The part of `range(0, stop, step)` that falls to this thread."""
    _add(counter, _BUSY, 1)
    first = _add(counter, _CLAIMED, step)
    while first < stop:
        yield first
        first = _add(counter, _CLAIMED, step)
    _add(counter, _BUSY, -1)
    if thread == 0:
        _wait(counter, _BUSY, 0, _LOOKS)
    else:
        _add(counter, _WAITING, 1)
        _wait(counter, _FOLLOWED, 1, _LOOKS)
        _add(counter, _WAITING, -1)
        _wait(counter, _FOLLOWED, -1, _LOOKS_FOR_THE_LOCK)
