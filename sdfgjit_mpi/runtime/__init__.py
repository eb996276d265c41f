"""What compiled code calls: native routines around the MPI library that mpi4py has loaded."""
