"""The native transfer gives each rank exactly the rows that it needs, whatever the two spans are."""

from random import Random

import numpy as np
from mpi4py import MPI

from sdfgjit_mpi.runtime.handles import world
from sdfgjit_mpi.runtime.transfers import FINISH, START

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def rows_of(extent, shift, start, stop, scale, low, high):
    def owner(row):
        return next((q for q in range(SIZE) if row < extent * (q + 1) // SIZE), SIZE - 1)

    own = [i for i in range(start, stop) if owner(i + shift) == RANK]
    if not scale:
        return range(low, high)
    return range(own[0] * scale + low, own[-1] * scale + high) if own else ()


def check_random_spans():
    world()
    draw, pending = Random(1).randint, np.zeros(2 * SIZE + 1, np.int64)
    for _ in range(300):
        rows, low = draw(0, 12), draw(-8, 8)
        owned = rows, 0, 0, rows, 1, 0, 1
        needed = draw(0, 12), draw(-3, 3), draw(-2, 5), draw(0, 14), draw(0, 2), low, low + draw(1, 6)
        array = np.array([row if row in rows_of(*owned) else -1 for row in range(rows)], np.int64)
        assert START(pending, array, 8, *owned, *needed) == FINISH(pending) == (0,)
        assert array.tolist() == [row if row in (*rows_of(*owned), *rows_of(*needed)) else -1 for row in range(rows)]
