"""Optimiser steps as one pass over memory (see optimizers.c)."""

from ctypes import c_float, c_ssize_t
from typing import Literal

import torch
from torch import Tensor

from dqn_pl.accelerate.kernels import compiler


def fused_step(
    name: Literal["rmsprop", "torch_rmsprop", "adam"], tensors: list[list[Tensor]], *settings: float
) -> bool:
    """Steps [weights, gradients, means, squares] in place. False leaves it for torch to do."""
    parameters = list(zip(*tensors, strict=True))
    if not compiler.can_read(*tensors[0]) or not all(map(_in_one_order, parameters)):
        return False
    kernel = compiler.load("optimizers")
    if kernel is None:
        return False
    table = []
    for arrays in parameters:
        table += [*(array.data_ptr() for array in arrays), arrays[0].numel()]
    getattr(kernel, name)(
        (c_ssize_t * len(table))(*table),
        len(parameters),
        torch.get_num_threads(),
        (c_float * 4)(*settings),
    )
    torch.autograd.graph.increment_version(tensors[0])  # as a step in torch would
    return True


def _in_one_order(arrays: tuple[Tensor, ...]) -> bool:
    # Means and squares are dense and made like their weights, so equal strides mean equal order.
    weight, grad, mean, square = arrays
    return (
        not grad.is_sparse and weight.stride() == grad.stride() == mean.stride() == square.stride()
    )
