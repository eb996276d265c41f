"""The CUDA target: a check that needs no GPU, and the benchmark on one."""
