"""Optional C kernels for the CPU. Each has a plain torch twin that gives the same numbers."""
