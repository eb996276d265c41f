"""Time horizontal diffusion as a chain of stencil nodes, against the same code in slices."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import sdfgjit
from benchmarks.harness.timing import best_times
from benchmarks.report.tables import print_header, print_row
from sdfgjit.stencils import Stencil

_SHAPES = [(64, 64, 60), (256, 256, 160), (1024, 1024)]
_ROUNDS = 50


def chain(boundary: Any, ndim: int) -> Callable[..., None]:
    """The diffusion as four stencil nodes, which act on the first two of `ndim` dimensions."""

    def stencil(inputs: list[str], output: str, formula: str) -> Stencil:
        other_offsets = ", 0" * (ndim - 2)
        code = f"{output} = {formula}".replace("]", f"{other_offsets}]")
        return Stencil(inputs, [output], code, boundary=boundary)

    def flux(step: str) -> Stencil:
        change = f"(lap[{step}] - lap[0, 0])"
        return stencil(["lap", "u"], "flux", f"0 if {change} * (u[{step}] - u[0, 0]) > 0 else {change}")

    first = stencil(["u"], "lap", "4 * u[0, 0] - (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1])")
    flux_x, flux_y = flux("1, 0"), flux("0, 1")
    update = stencil(["u", "c", "x", "y"], "out", "u[0, 0] - c[0, 0] * (x[0, 0] - x[-1, 0] + y[0, 0] - y[0, -1])")

    def diffuse(u: Any, c: Any, out: Any) -> None:
        lap = first(u)
        update(u, c, flux_x(lap, u), flux_y(lap, u), out)

    return diffuse


def laplacian(u: Any) -> Any:
    return 4 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def limited(change: Any, slope: Any) -> Any:
    return np.where(change * slope > 0, 0, change)


def in_slices(boundary: Any, ndim: int) -> Callable[..., None]:
    """The diffusion in slices, with the same results as the chain's on the border too."""
    mode = {"copy": "edge", "periodic": "wrap"}.get(boundary, "constant")
    levels = ((0, 0),) * (ndim - 2)

    def pad(field: Any, rows: Any = (0, 0), columns: Any = (0, 0)) -> Any:
        return np.pad(field, (rows, columns, *levels), mode)

    def padded(u: Any, c: Any, out: Any) -> None:
        wide = pad(u, (1, 1), (1, 1))
        lap = pad(laplacian(wide), (0, 1), (0, 1))
        x = pad(limited(lap[1:, :-1] - lap[:-1, :-1], wide[2:, 1:-1] - u), rows=(1, 0))
        y = pad(limited(lap[:-1, 1:] - lap[:-1, :-1], wide[1:-1, 2:] - u), columns=(1, 0))
        out[...] = u - c * (x[1:] - x[:-1] + y[:, 1:] - y[:, :-1])

    def shrunk(u: Any, c: Any, out: Any) -> None:
        lap = pad(laplacian(u), (1, 1), (1, 1))
        x = pad(limited(lap[1:] - lap[:-1], u[1:] - u[:-1]), rows=(0, 1))
        y = pad(limited(lap[:, 1:] - lap[:, :-1], u[:, 1:] - u[:, :-1]), columns=(0, 1))
        out[1:, 1:] = u[1:, 1:] - c[1:, 1:] * (x[1:, 1:] - x[:-1, 1:] + y[1:, 1:] - y[1:, :-1])

    return shrunk if boundary == "shrink" else padded


def interior_only(u: Any, c: Any, out: Any) -> None:
    """The diffusion in slices, without a border of two points, so that there is no boundary to handle."""
    lap = laplacian(u)
    x = limited(lap[1:, 1:-1] - lap[:-1, 1:-1], u[2:-1, 2:-2] - u[1:-2, 2:-2])
    y = limited(lap[1:-1, 1:] - lap[1:-1, :-1], u[2:-2, 2:-1] - u[2:-2, 1:-2])
    out[2:-2, 2:-2] = u[2:-2, 2:-2] - c[2:-2, 2:-2] * (x[1:] - x[:-1] + y[:, 1:] - y[:, :-1])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds nothing: this subcommand has no options."""


def run(options: argparse.Namespace) -> None:
    print_header("Shape", "Boundary", "Stencils (ms)", "Over slices", "Over the interior alone")
    for shape, boundary in product(_SHAPES, ("shrink", 0.0, "copy", "periodic")):
        u, c = np.random.default_rng(0).random((2, *shape))
        sliced, expected = in_slices(boundary, len(shape)), np.zeros(shape)
        sliced(u, c, expected)
        versions = chain(boundary, len(shape)), sliced, interior_only
        functions = [sdfgjit.jit(each, strict=True, threads=1) for each in versions]
        for function, part in zip(functions, (..., ..., np.s_[2:-2, 2:-2]), strict=True):
            out = np.zeros(shape)
            function(u, c, out)
            np.testing.assert_array_equal(out[part], expected[part])
        own, slices, interior = best_times([partial(function, u, c, out) for function in functions], _ROUNDS)
        size = " x ".join(map(str, shape))
        print_row(size, boundary, f"{own * 1e3:.2f}", f"{own / slices:.2f}", f"{own / interior:.2f}")
