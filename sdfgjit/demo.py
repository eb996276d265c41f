"""`python -m sdfgjit.demo`: a Gray-Scott reaction and diffusion, in plain NumPy, run with and without `@jit`."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

import sdfgjit

Field = NDArray[np.float64]

FEED, DECAY = 0.037, 0.06
TOLERANCE = 1e-12


def laplacian(field: Field) -> Field:
    """Return the five-point Laplacian of a field's interior."""
    return field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:] - 4.0 * field[1:-1, 1:-1]


@sdfgjit.jit(strict=True)
def simulate(u: Field, v: Field, steps: int) -> None:
    """Advance two chemicals in place. Both diffuse, and `v` feeds on `u`."""
    for _ in range(steps):
        food, feeder = u[1:-1, 1:-1], v[1:-1, 1:-1]
        reaction = food * feeder * feeder
        food += 0.2 * laplacian(u) - reaction + FEED * (1.0 - food)
        feeder += 0.1 * laplacian(v) + reaction - (FEED + DECAY) * feeder


def initial_state(size: int) -> tuple[Field, Field]:
    """Return a dish full of `u`, with a trace and some drops of `v`."""
    u, v = np.ones((size, size)), np.full((size, size), 0.001)
    for row, column in np.random.default_rng(0).integers(1, size - 8, (1 + size // 16, 2)):
        drop = np.s_[row : row + 8, column : column + 8]
        u[drop], v[drop] = 0.5, 0.25
    return u, v


def timed(function: Callable[[Field, Field, int], None], size: int, steps: int) -> tuple[float, Field]:
    """Return the seconds that a simulation takes from the initial state, and the two fields that it ends with."""
    u, v = initial_state(size)
    start = time.perf_counter()
    function(u, v, steps)
    return time.perf_counter() - start, np.stack([u, v])


def picture(field: Field, rows: int = 24) -> str:
    """Return a field as text, with darker characters for larger values."""
    down, across = (np.linspace(0, len(field) - 1, count).astype(int) for count in (rows, 3 * rows))
    levels = np.digitize(field[np.ix_(down, across)], [0.05, 0.12, 0.2, 0.28])
    return "\n".join("".join(" .:*#"[level] for level in row).rstrip() for row in levels)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m sdfgjit.demo", description=__doc__)
    parser.add_argument("--size", type=int, default=192, help="cells along each side (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=1200, help="time steps (default: %(default)s)")
    options = parser.parse_args(argv)
    size, steps = options.size, options.steps
    if size < 16 or steps < 1:
        parser.error("the size must be at least 16, and the steps at least 1")

    print(f"Gray-Scott reaction and diffusion: {size} x {size} cells, {steps} steps", flush=True)
    first_call, _ = timed(simulate, size, 2)
    compiled_time, computed = timed(simulate, size, steps)
    print(picture(computed[1]), flush=True)
    numpy_time, expected = timed(simulate.py_func, size, steps)

    difference = np.abs(computed - expected).max()
    agrees = difference <= TOLERANCE
    print(f"compile time  {first_call:7.3f} s (the first call)")
    print(f"NumPy         {numpy_time:7.3f} s")
    print(f"sdfgjit       {compiled_time:7.3f} s")
    print(f"speed-up      {numpy_time / compiled_time:7.1f} x")
    print(f"{'agrees' if agrees else 'DISAGREES'} with NumPy: the largest difference is {difference:g}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
