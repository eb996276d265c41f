"""The programs of `python -m benchmarks mpi`, their timing on the ranks, and a model of larger jobs."""
