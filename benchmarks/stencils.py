"""Horizontal diffusion as a chain of stencil nodes, against the same code in slices."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import sdfgjit
from sdfgjit.stencils import Stencil

_SHAPES = [(64, 64, 60), (256, 256, 160), (1024, 1024)]
_ROUNDS = 30


def chain(boundary: Any, ndim: int) -> Callable[..., None]:
    def stencil(inputs: list[str], output: str, formula: str) -> Stencil:
        return Stencil(
            inputs, [output], f"{output} = {formula}".replace("]", ", 0" * (ndim - 2) + "]"), boundary=boundary
        )

    def flux(step: str) -> Stencil:
        change = f"(lap[{step}] - lap[0, 0])"
        return stencil(["lap", "u"], "flux", f"0 if {change} * (u[{step}] - u[0, 0]) > 0 else {change}")

    laplacian = stencil(["u"], "lap", "4 * u[0, 0] - (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1])")
    flux_x, flux_y = flux("1, 0"), flux("0, 1")
    update = stencil(["u", "c", "x", "y"], "out", "u[0, 0] - c[0, 0] * (x[0, 0] - x[-1, 0] + y[0, 0] - y[0, -1])")

    def diffuse(u: Any, c: Any, out: Any) -> None:
        lap = laplacian(u)
        update(u, c, flux_x(lap, u), flux_y(lap, u), out)

    return diffuse


def in_slices(u: Any, c: Any, out: Any) -> None:
    """It leaves out a border of two points."""
    lap = 4 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    change = lap[1:, 1:-1] - lap[:-1, 1:-1]
    x = np.where(change * (u[2:-1, 2:-2] - u[1:-2, 2:-2]) > 0, 0, change)
    change = lap[1:-1, 1:] - lap[1:-1, :-1]
    y = np.where(change * (u[2:-2, 2:-1] - u[2:-2, 1:-2]) > 0, 0, change)
    out[2:-2, 2:-2] = u[2:-2, 2:-2] - c[2:-2, 2:-2] * (x[1:] - x[:-1] + y[:, 1:] - y[:, :-1])


def best_times(functions: list[Callable[..., None]], *arguments: Any) -> list[float]:
    """In turns, so that a busy machine slows all of them alike."""
    times = np.empty((_ROUNDS, len(functions)))
    for trip, position in np.ndindex(times.shape):
        start = time.perf_counter()
        functions[position](*arguments)
        times[trip, position] = time.perf_counter() - start
    return list(times.min(axis=0))


def main() -> None:
    print("| Shape | Boundary | Slices (ms) | Stencils (ms) | Ratio |\n|---|---|---|---|---|")
    for shape in _SHAPES:
        u, c = np.random.default_rng(0).random((2, *shape))
        expected = np.zeros(shape)
        in_slices(u, c, expected)
        for boundary in "shrink", 0.0, "copy", "periodic":
            functions: list[Any] = [sdfgjit.jit(f, strict=True) for f in (in_slices, chain(boundary, len(shape)))]
            for function in functions:
                function(u, c, out := np.zeros(shape))
                np.testing.assert_array_equal(out[2:-2, 2:-2], expected[2:-2, 2:-2])
            slices, stencils = best_times(functions, u, c, out)
            size = " x ".join(map(str, shape))
            print(f"| {size} | {boundary} | {slices * 1e3:.3f} | {stencils * 1e3:.3f} | {stencils / slices:.2f} |")


if __name__ == "__main__":
    main()
