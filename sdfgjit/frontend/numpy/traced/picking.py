"""Picking and placing elements by index or by condition, written as traced NumPy code."""

import math
from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import laid_along, one_axis, unsupported


@traces(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(a if np.ndim(a) == 1 else np.ravel(a))[0]


@traces(np.argwhere)
def argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        unsupported("np.argwhere of a scalar")
    return np.array(np.nonzero(a)).T


@traces(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    condition, a = np.asarray(condition), np.asarray(a)
    if condition.ndim != 1:
        raise ValueError("the condition must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


@traces("compress")
def compress_method(a: Any, condition: Any, axis: Any = None) -> Any:
    return np.compress(condition, a, axis)


@traces(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.compress(np.ravel(condition), arr)


def _key_along(arr: Any, indices: Any, axis: Any) -> Any:
    """The subscript that takes `indices` along one axis, and every position along the others."""
    if indices.dtype.kind not in "iu":
        raise IndexError("the indices must be integers")
    if indices.ndim != arr.ndim:
        raise ValueError("the indices must have as many axes as the array")
    return tuple([indices if k == axis else laid_along(np.arange(arr.shape[k]), k, arr.ndim) for k in range(arr.ndim)])


@traces(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    return arr[_key_along(arr, indices, one_axis(axis, arr.ndim))]


@traces(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        unsupported("np.put_along_axis without an axis")
    arr[_key_along(arr, indices, one_axis(axis, arr.ndim))] = values


def _extents(shape: Any, order: Any) -> Any:
    """A `shape` argument as a tuple of Python's integers."""
    if order not in ("C", "F") or np.ndim(shape) > 1 or np.asarray(shape).dtype.kind not in "iu":
        unsupported("this shape or order of a flat index")
    return tuple([int(extent) for extent in shape]) if np.ndim(shape) else (int(shape),)


def _positions(value: Any) -> Any:
    """Indices as int64."""
    value = np.asarray(value)
    if value.dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return np.add(value, 0, dtype=np.int64, casting="unsafe")


@traces(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    extents, rest = _extents(shape, order), _positions(indices)
    if min(extents) < 0 or np.any((rest < 0) | (rest >= math.prod(extents))):
        raise ValueError("an index is out of bounds for the shape")
    found: Any = ()
    for extent in extents[:0:-1] if order == "C" else extents[:-1]:
        quotient = rest // extent
        rest, found = quotient, (*found, rest - quotient * extent)
    found = (*found, rest + 0)
    return found[::-1] if order == "C" else found


def _confined(position: Any, extent: Any, mode: Any, is_used: Any) -> Any:
    """Indices wrapped, clipped or checked, as `mode` says. Those that are not used never raise."""
    if extent <= 0 and is_used:
        raise ValueError("an axis without elements has no index")
    if mode == "wrap":
        return position % extent
    if mode == "clip":
        return np.clip(position, 0, extent - 1)
    if is_used and np.any((position < 0) | (position >= extent)):
        raise ValueError("invalid entry in coordinates array")
    return position


@traces(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    extents = _extents(dims, order)
    if mode not in ("raise", "wrap", "clip"):
        unsupported("this mode of np.ravel_multi_index")
    if len(multi_index) != len(extents):
        raise ValueError("there must be one index for each axis")
    positions = tuple([_positions(multi_index[k]) for k in range(len(extents))])
    # Only its shape and layout are used, which are those of a ufunc of the indices as they were given.
    like, flat = np.asarray(multi_index[0]), 0
    for k in tuple(range(len(extents)))[1:]:
        like = np.equal(like, multi_index[k])
    for k in tuple(range(len(extents)))[:: 1 if order == "C" else -1]:
        flat = flat * extents[k] + _confined(positions[k], extents[k], mode, like.size > 0)
    result = np.empty_like(like, np.int64)
    result[...] = flat
    return result if result.ndim else result[()]
