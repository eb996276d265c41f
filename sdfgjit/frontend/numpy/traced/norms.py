"""Norms that need no singular values, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import several_axes, unsupported
from sdfgjit.ops.products import sum_of_products


def squared_magnitude(x: Any) -> Any:
    """`abs(x) ** 2`, without a square root."""
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


def _euclidean(x: Any, axis: Any, keepdims: Any) -> Any:
    return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))


def _vector_norm(x: Any, ord: Any, axis: Any, keepdims: Any) -> Any:
    if isinstance(ord, str):
        raise ValueError("a vector has no such norm")
    if ord == 2:
        return _euclidean(x, axis, keepdims)
    if ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    real = x.real.dtype
    if ord == 0:
        return np.sum(x != 0, axis, real, keepdims=keepdims)
    return np.sum((np.abs(x) ** ord).astype(real), axis, keepdims=keepdims) ** (1 / real.type(ord))


def _matrix_norm(x: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    if isinstance(ord, str) or not (abs(ord) == 1 or abs(ord) == np.inf):
        unsupported("this norm of a matrix")
    rows, columns = axes
    sums = np.sum(np.abs(x), rows, keepdims=True) if abs(ord) == 1 else np.sum(np.abs(x), columns, keepdims=True)
    return np.max(sums, axes, keepdims=keepdims, initial=0) if ord > 0 else np.min(sums, axes, keepdims=keepdims)


@traces(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    if isinstance(axis, list) or (x.ndim == 0 and keepdims):
        unsupported("this form of a norm")
    if ord is None and axis is None:
        return np.sqrt(sum_of_products(squared_magnitude(x), None, keepdims))  # NumPy calls BLAS.
    count = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if count not in (1, 2):
        raise ValueError("Improper number of dimensions to norm.")
    axes = several_axes(axis, x.ndim)
    if ord is None or (count == 2 and isinstance(ord, str) and ord in ("fro", "f")):
        return _euclidean(x, axes, keepdims)
    return _vector_norm(x, ord, axes, keepdims) if count == 1 else _matrix_norm(x, ord, axes, keepdims)


@traces(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = np.asarray(x)
    if isinstance(axis, (tuple, list)) or (axis is None and keepdims):
        unsupported("this form of a norm")
    return np.linalg.norm(x.ravel(), ord) if axis is None else np.linalg.norm(x, ord, axis, keepdims)


@traces(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)
