"""An mpi4py solver for the heat equation, with only the decorator added.

pip install '.[mpi]' mpich  # leave out mpich if there is an MPI already
mpiexec -n 4 python examples/mpi_halo_exchange.py
"""

import numpy as np
from mpi4py import MPI

import sdfgjit


@sdfgjit.jit
def diffuse(comm, u, steps):
    up, down = comm.Shift(0, 1)
    hottest = np.zeros(1)
    for _ in range(steps):
        requests = [comm.Irecv(u[0], up), comm.Irecv(u[-1], down), comm.Isend(u[1], up), comm.Isend(u[-2], down)]
        MPI.Request.Waitall(requests)
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    comm.Allreduce(np.array([u[1:-1].max()]), hottest, op=MPI.MAX)
    return hottest[0]


line = MPI.COMM_WORLD.Create_cart([MPI.COMM_WORLD.size])
block = np.random.default_rng(line.rank).random((102, 200))
expected = block.copy()
is_same = diffuse(line, block, 50) == diffuse.py_func(line, expected, 50) and np.array_equal(block, expected)
is_same = line.allreduce(bool(is_same), MPI.LAND)
if line.rank == 0:
    print("same as NumPy:", is_same)
