"""Times the programs within an MPI job. `scaling` and `peers` return seconds by program, the same on every rank."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

import sdfgjit
from benchmarks.suites.mpi import programs
from benchmarks.suites.mpi.sizes import PRODUCT, REDUCTIONS, SOLVER, STENCIL
from sdfgjit_mpi import DistributedArray

_WORLD = MPI.COMM_WORLD
_LEAST_CALLS, _BUDGET_SECONDS = 3, 1.0
_jit = sdfgjit.jit(strict=True, threads=1)


def scaling() -> dict[str, float]:
    """The times of programs on distributed arrays, with the same work for each rank at any size of job."""
    a, b = (DistributedArray(_random(STENCIL.rows, STENCIL.columns)) for _ in range(2))
    left, right = DistributedArray(_random(PRODUCT, PRODUCT)), _random(PRODUCT, PRODUCT, seed=0)
    product = _jit(programs.product)
    np.testing.assert_allclose(product(left, right).local, left.local @ right, 1e-12)
    return {"stencil": _best(_jit(programs.stencil), a, b, STENCIL.steps), "product": _best(product, left, right)}


def peers() -> dict[str, float]:
    """The times of programs that call mpi4py, decorated and not."""
    rows, columns, steps = SOLVER
    line = _WORLD.Create_cart([_WORLD.size])
    start, source = _random(rows, columns), _random(rows, columns) / 100
    solver, reductions = _jit(programs.solver), _jit(programs.reductions)
    expected = programs.solver(line, start.copy(), source, steps)
    for want, got in zip(expected, solver(line, start.copy(), source, steps), strict=True):
        np.testing.assert_allclose(got, want, 1e-12)
    solving, reducing = (line, start, source, steps), (_WORLD, np.ones(1), np.zeros(1), REDUCTIONS)
    return {
        "solver": _best(solver, *solving),
        "solver in NumPy": _best(programs.solver, *solving),
        "allreduce": _best(reductions, *reducing),
        "allreduce in mpi4py": _best(programs.reductions, *reducing),
    }


def _best(function: Callable[..., Any], *arguments: Any) -> float:
    """The least time of repeated calls, where a call's time is its slowest rank's."""
    function(*arguments)
    times: list[float] = []
    while len(times) < _LEAST_CALLS or sum(times) < _BUDGET_SECONDS:
        _WORLD.Barrier()
        start = time.perf_counter()
        function(*arguments)
        times.append(_WORLD.allreduce(time.perf_counter() - start, MPI.MAX))
    return min(times)


def _random(rows: int, columns: int, seed: int = _WORLD.rank) -> np.ndarray:
    return np.random.default_rng(seed).random((rows, columns))
