"""MPI for sdfgjit: mpi4py inside compiled code, and serial NumPy spread over ranks."""
