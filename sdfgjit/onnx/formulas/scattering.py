"""ScatterND, which writes or reduces updates into a copy."""

from typing import Any, Literal

import numpy as np

from sdfgjit.onnx.formulas.table import Tensor, defines
from sdfgjit.ops.definition import require

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@defines("ScatterND")
def scatter_points(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    require(x.ndim > 0 and indices.ndim > 0 and indices.shape[-1] <= x.ndim, "ScatterND's indices do not fit")
    depth = tuple(range(x.ndim + 1))[indices.shape[-1]]
    require(updates.shape == indices.shape[:-1] + x.shape[depth:], "ScatterND's updates do not fit")
    if depth == 0:
        first = np.zeros((*indices.shape[:-1], 1), np.int64)
        return scatter_points(x[None], first, updates, reduction=reduction)[0]
    key = tuple([indices[..., k] for k in tuple(range(depth))])
    if reduction == "mean":
        return _means(x, key, updates)
    y = x.copy()
    if reduction == "none":
        y[key] = updates
    else:
        _REDUCTIONS[reduction].at(y, key, updates)
    return y


def _means(x: Tensor, key: tuple[Any, ...], updates: Tensor) -> Tensor:
    """The mean of each element and its updates.

    A sum may overflow where the mean does not, so terms are divided before they are added.
    """
    if x.dtype.kind == "b":
        raise TypeError("ScatterND takes no mean of bool")
    wide = np.float64 if x.dtype.kind == "f" else np.uint64 if x.dtype.kind == "u" else np.int64
    own, terms, counts = x.astype(wide), updates.astype(wide), np.ones(x.shape, wide)
    np.add.at(counts, key, wide(1))
    if x.dtype.kind == "f":
        shares, sums = _sums(own / counts, key, terms / counts[key]), _sums(own, key, terms)
        return np.where(np.isfinite(sums), sums / counts, shares).astype(x.dtype)
    wholes, rests = _sums(own // counts, key, terms // counts[key]), _sums(own % counts, key, terms % counts[key])
    return (wholes + rests // counts).astype(x.dtype)


def _sums(x: Tensor, key: tuple[Any, ...], terms: Tensor) -> Tensor:
    """A copy of x with the terms added at their keys."""
    y = x.copy()
    np.add.at(y, key, terms)
    return y
