"""Library nodes for BLAS and LAPACK, with their expansions."""
