"""A serial function for a vibrating membrane, which the compiler spreads over the ranks.

pip install '.[mpi]' mpich  # leave out mpich if there is an MPI already
mpiexec -n 4 python examples/mpi_distributed.py
"""

import numpy as np
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi import DistributedArray


@sdfgjit.jit(target="mpi")
def vibrate(height, speed, steps):
    for _ in range(steps):
        middle = height[1:-1, 1:-1]
        speed[1:-1, 1:-1] += 0.2 * (
            height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] + height[1:-1, :-2] - 4 * middle
        )
        height += speed
    return np.sum(speed**2)


def bump(rows):
    return np.exp(-((np.arange(400)[rows, None] - 150) ** 2 + (np.arange(300) - 100) ** 2) / 200)


# Each rank makes only its own rows, and they stay there between the calls.
height, speed = DistributedArray.zeros((400, 300)), DistributedArray.zeros((400, 300))
height.local[:] = bump(height.rows)
energies = [vibrate(height, speed, 25) for _ in range(2)]

whole = bump(slice(None))
energy = vibrate.py_func(whole, np.zeros_like(whole), 50)
is_same = np.array_equal(height.gather(), whole) and np.isclose(energies[-1], energy, rtol=1e-13)
if MPI.COMM_WORLD.rank == 0:
    print(vibrate.explain(height, speed, 25))
    print("same as NumPy:", is_same)
