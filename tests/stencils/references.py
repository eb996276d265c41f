"""Stencils by np.pad, and random chains of them. Nothing here shares code with the product."""

import numpy as np

from sdfgjit.stencils import Stencil
from sdfgjit.transformations import Extension, walk

BOUNDARIES = ["shrink", "copy", "periodic", 1.5]
_MARGIN = 3


def stencils_in(sdfg):
    return [node.definition for node in walk(sdfg.body) if isinstance(node, Extension)]


def shifted(field, offsets, boundary):
    """Points that "shrink" skips are NaN."""
    if not field.size:
        return field
    options = {"copy": {"mode": "edge"}, "periodic": {"mode": "wrap"}, "shrink": {"constant_values": np.nan}}
    padded = np.pad(field, _MARGIN, **options.get(boundary, {"constant_values": boundary}))
    return padded[tuple(slice(_MARGIN + by, _MARGIN + by + n) for by, n in zip(offsets, field.shape, strict=True))]


def stored(values, old=0):
    return np.where(np.isnan(values), old, values)


def diffusion(u, c, old, boundary):
    def at(field, i, j):
        return shifted(field, (i, j, 0)[: u.ndim], boundary)

    def flux(i, j):
        change = at(lap, i, j) - lap
        return stored(np.where(change * (at(u, i, j) - u) > 0, 0, change))

    lap = stored(4 * u - (at(u, 1, 0) + at(u, -1, 0) + at(u, 0, 1) + at(u, 0, -1)))
    x, y = flux(1, 0), flux(0, 1)
    return stored(u - c * (x - at(x, -1, 0) + y - at(y, 0, -1)), old)


def random_stage(rng, ndim, available):
    """A stencil, the positions of its two inputs among the earlier fields, and its reference."""
    boundary = {name: BOUNDARIES[rng.integers(4)] for name in "ab"}
    terms = [(name, tuple(rng.choice([-2, -1, 0, 0, 1, 3], ndim).tolist())) for name in "aab"]
    code = "r = {} - 2 * {} + {} / 4".format(*(f"{name}{list(offsets)}" for name, offsets in terms))

    def reference(**fields):
        first, second, third = (shifted(fields[name], offsets, boundary[name]) for name, offsets in terms)
        return first - 2 * second + third / 4

    return Stencil(["a", "b"], ["r"], code, boundary=boundary), (available - 1, rng.integers(available)), reference
