"""A job that times the programs, and prints the seconds as JSON: mpiexec -n 2 python -m benchmarks.mpi.timing PART"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

import sdfgjit
from benchmarks.mpi import programs
from benchmarks.mpi.sizes import PRODUCT, REDUCTIONS, SOLVER, STENCIL
from sdfgjit_mpi import DistributedArray

world = MPI.COMM_WORLD
jit = sdfgjit.jit(strict=True, threads=1)
SECONDS = 1.0


def best(function, *arguments):
    """Of the slowest rank's times."""
    function(*arguments)
    times = []
    while len(times) < 3 or sum(times) < SECONDS:
        world.Barrier()
        start = time.perf_counter()
        function(*arguments)
        times.append(world.allreduce(time.perf_counter() - start, MPI.MAX))
    return min(times)


def random(*shape, seed=world.rank):
    return np.random.default_rng(seed).random(shape)


def scaling():
    rows, columns, steps = STENCIL
    a, b = (DistributedArray(random(rows, columns)) for _ in range(2))
    left, right = DistributedArray(random(PRODUCT, PRODUCT)), random(PRODUCT, PRODUCT, seed=0)
    product = jit(programs.product)
    np.testing.assert_allclose(product(left, right).local, left.local @ right, 1e-12)
    return {"stencil": best(jit(programs.stencil), a, b, steps), "product": best(product, left, right)}


def peers():
    rows, columns, steps = SOLVER
    line, start, source = world.Create_cart([world.size]), random(rows, columns), random(rows, columns) / 100
    solver, reductions = jit(programs.solver), jit(programs.reductions)
    for want, got in zip(*(each(line, start.copy(), source, steps) for each in (programs.solver, solver)), strict=True):
        np.testing.assert_allclose(got, want, 1e-12)
    solving, reducing = (line, start, source, steps), (world, np.ones(1), np.zeros(1), REDUCTIONS)
    return {
        "solver": best(solver, *solving),
        "solver in NumPy": best(programs.solver, *solving),
        "allreduce": best(reductions, *reducing),
        "allreduce in mpi4py": best(programs.reductions, *reducing),
    }


if __name__ == "__main__":
    found = {"scaling": scaling, "peers": peers}[sys.argv[1]]()
    if world.rank == 0:
        print(json.dumps(found))
