"""The measured functions, as a user would write them."""

import numpy as np
from mpi4py import MPI


def stencil(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def product(a, b):
    return a @ b


def solver(comm, u, source, steps):
    """Jacobi's method for Poisson's equation, on a block of rows with a halo."""
    up, down = comm.Shift(0, 1)
    new, change = u.copy(), np.zeros(1)
    for _ in range(steps):
        comm.Sendrecv(u[1], up, recvbuf=u[-1], source=down)
        comm.Sendrecv(u[-2], down, recvbuf=u[0], source=up)
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - source[1:-1, 1:-1])
        change[0] = np.sum((new[1:-1] - u[1:-1]) ** 2)
        comm.Allreduce(MPI.IN_PLACE, change)
        u, new = new, u
    return u[1:-1], change[0]


def reductions(comm, value, total, count):
    for _ in range(count):
        comm.Allreduce(value, total)
