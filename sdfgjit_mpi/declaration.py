"""What sdfgjit needs to know of this plug-in before it loads it. Every program imports this module."""

# A program that uses mpi4py has its MPI calls compiled, whatever its target.
ACTIVATED_BY = ("mpi4py.MPI",)

# The `location` of an argument of which each rank holds only its own block of rows.
DISTRIBUTED = (("distributed", 0),)
