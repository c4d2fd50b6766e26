"""Shares a kernel's tasks among threads.

Tasks write to separate memory, so a result depends neither on timing nor on the number of threads.
"""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from dqn_pl.kernels.jit import routine


@functools.lru_cache(maxsize=1)
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "kernels")


def share(kernel: Callable[..., None], tasks: int, *arguments: Any) -> None:
    """Calls `kernel(counter, thread, *arguments)` on as many threads as torch has.

    The caller is thread 0. Each takes tasks from the counter until none is left, so nobody waits
    for a thread that has not been given a core, and two runs can share a machine.
    """
    counter, others = np.zeros(1, np.int64), torch.get_num_threads() - 1
    helpers = [
        _pool(os.getpid(), others).submit(kernel, counter, 1 + other, *arguments)
        for other in range(min(others, tasks - 1))
    ]
    kernel(counter, 0, *arguments)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@intrinsic
def _next_task(_: Any, counter: Any) -> Any:
    """Counts up from 0, and gives no two threads the same number."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        address = context.make_array(counter)(context, builder, given[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), emit


@routine
def claimed(counter: np.ndarray, stop: int, step: int) -> Iterator[int]:
    """The part of `range(0, stop, step)` that falls to this thread."""
    first = _next_task(counter) * step
    while first < stop:
        yield first
        first = _next_task(counter) * step
