"""What the kernels ask of numba: a safe cache, 4x4 block algebra and exact derivatives."""
