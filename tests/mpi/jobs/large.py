"""Counts and displacements beyond 32 bits. The arrays are only reserved, so few pages take memory."""

import numpy as np
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi.runtime.memory import reserve
from sdfgjit_mpi.runtime.routines import count_dtype

world, jit = MPI.COMM_WORLD, sdfgjit.jit(strict=True)
RANK, SIZE, FAR = world.rank, world.size, 2**32 + 5


def check_the_count_of_a_status():
    (status := MPI.Status()).Set_elements(MPI.BYTE, 3 * 2**30)
    counts = lambda status: (status.Get_count(), status.count + 1, status.Get_count(MPI.DOUBLE))  # noqa: E731
    assert jit(counts)(status) == counts(status)


def check_the_displacements_of_vector_collectives():
    def exchange(comm, far, places):
        own, each = np.full(1, comm.rank + 1, np.uint8), np.zeros(comm.size, np.uint8)
        comm.Allgatherv(own, [far, 1, places, MPI.BYTE])
        comm.Alltoallv([far, 1, places, MPI.BYTE], [each, 1, 1, MPI.BYTE])
        comm.Gatherv(own * 2, [far, 1, (1, FAR + 1), MPI.BYTE])
        comm.Scatterv([far, 1, places + 1, MPI.BYTE], own)
        return each, own

    if count_dtype("Allgatherv") == np.int64:  # Before MPI 4, mpi4py refuses them too.
        (far,) = reserve(np.dtype(np.uint8), 2 * FAR)
        each, own = jit(exchange)(world, far, np.arange(SIZE) * FAR)
        assert (list(each), list(own), far[0], far[FAR]) == ([RANK + 1] * SIZE, [2 * RANK + 2], 1, 2)
