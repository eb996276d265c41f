"""A matrix product on a three-dimensional grid of ranks.

Rank (i, j, k) multiplies block (i, k) of A with block (k, j) of B. So A is replicated along j and B along i, and the
partial products are added along k.

    pip install '.[mpi]' mpich  # leave out mpich if there is an MPI already
    mpiexec -n 4 python examples/mpi_grids.py
"""

import numpy as np

import sdfgjit
from sdfgjit_mpi import process_grid


@sdfgjit.jit(strict=True)
def product(grid, a, b, m, n, k):
    """`a`, `b` and the result are on rank 0."""
    own_a = grid.subarray((m, k), float, dims=(0, 2)).scatter(a)
    own_b = grid.subarray((k, n), float, dims=(2, 1)).scatter(b)
    return grid.subarray((m, n), float, dims=(0, 1)).gather(own_a @ own_b, op="add")


def main():
    grid = process_grid((0, 0, 0))
    m, n, k = 301, 203, 157
    a = b = None
    if grid.rank == 0:
        random = np.random.default_rng(0)
        a, b = random.random((m, k)), random.random((k, n))
    c = product(grid, a, b, m, n, k)
    if grid.rank == 0:
        print(f"on a grid of shape {grid.shape}")
        print("same as NumPy:", np.allclose(c, a @ b))


if __name__ == "__main__":
    main()
