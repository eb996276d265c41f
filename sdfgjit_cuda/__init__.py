"""The CUDA target: `passes` form kernels, `code` prints them, and `runtime` runs them on one of the `devices`."""
