"""Times sdfgjit beside NumPy, Numba, DaCe and JAX. Run it with `python -m benchmarks`."""
