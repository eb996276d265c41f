"""The MPI benchmark: python -m benchmarks.mpi"""
