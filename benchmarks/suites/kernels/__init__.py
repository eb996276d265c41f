"""Kernels in plain NumPy, one to a module. A new file here joins the benchmark. It defines:

- `kernel`, the function to time;
- `make_arguments`, which takes a preset's sizes and returns the kernel's arguments;
- `PRESETS`, the sizes by preset name;
- optionally `JAX_TRACEABLE = True`, if the same source works with `jax.numpy` in place of `numpy`.
"""
