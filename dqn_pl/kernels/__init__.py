"""Kernels for the CPU, in Numba. Each gives the numbers of plain torch, up to rounding."""
