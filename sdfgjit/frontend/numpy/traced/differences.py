"""Finite differences and quadrature, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import along, laid_along, one_axis, several_axes, unsupported, weak_or_array


def _step(a: Any, axis: int) -> Any:
    """The first differences along an axis. Booleans differ or do not."""
    later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
    return later != earlier if a.dtype == np.bool_ else later - earlier


def _border(value: Any, a: Any, axis: int) -> Any:
    """A tuple of no array or one, to join to `a` along the axis."""
    if value is None:
        return ()
    value = np.asarray(value)
    return (value if value.ndim else np.broadcast_to(value, a.shape[:axis] + (1,) + a.shape[axis + 1 :]),)


@traces(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs a non-negative order and an array with axes")
    axis = one_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate((*_border(prepend, a, axis), a, *_border(append, a, axis)), axis)
    for _ in tuple(range(n)):
        a = _step(a, axis)
    return a


def _end(value: Any, dtype: Any) -> Any:
    """A tuple of no vector or one, for an end of `np.ediff1d`'s result."""
    if value is None:
        return ()
    line = np.ravel(value)
    if not np.can_cast(line.dtype, dtype, "same_kind"):
        raise TypeError("what ediff1d adds at an end must be of the array's kind")
    return (line.astype(dtype),)


@traces(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    line = np.ravel(ary)
    steps = line[1:] - line[:-1]
    if to_begin is None and to_end is None:
        return steps
    return np.concatenate((*_end(to_begin, line.dtype), steps, *_end(to_end, line.dtype)))


@traces(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    if y.ndim == 0 or not -y.ndim <= axis < y.ndim:
        raise IndexError("np.trapezoid has no such axis")
    own = one_axis(axis, y.ndim)
    if x is None:
        widths = weak_or_array(dx)
    else:
        widths = laid_along(np.diff(x), own, y.ndim) if np.ndim(x) == 1 else np.diff(x, axis=axis)
    return np.sum(widths * (y[along(own, slice(1, None))] + y[along(own, slice(-1))]) / 2.0, axis)


def _weighted(f: Any, axis: int, weights: Any, items: Any) -> Any:
    """The weighted sum of three slices along an axis."""
    first, second, third = [f[along(axis, item)] for item in items]
    return weights[0] * first + weights[1] * second + weights[2] * third


def _first_order_edges(out: Any, f: Any, axis: int, first: Any, last: Any) -> None:
    """Store one-sided slopes at both ends, whose spacings are `first` and `last`."""
    out[along(axis, 0)] = (f[along(axis, 1)] - f[along(axis, 0)]) / first
    out[along(axis, -1)] = (f[along(axis, -1)] - f[along(axis, -2)]) / last


def _even_slopes(out: Any, f: Any, axis: int, h: Any, edge_order: Any) -> None:
    """Store the slopes along an axis whose points are `h` apart."""
    out[along(axis, slice(1, -1))] = (f[along(axis, slice(2, None))] - f[along(axis, slice(-2))]) / (2.0 * h)
    if edge_order == 1:
        _first_order_edges(out, f, axis, h, h)
    else:
        out[along(axis, 0)] = _weighted(f, axis, (-1.5 / h, 2.0 / h, -0.5 / h), (0, 1, 2))
        out[along(axis, -1)] = _weighted(f, axis, (0.5 / h, -2.0 / h, 1.5 / h), (-3, -2, -1))


def _uneven_slopes(out: Any, f: Any, axis: int, gaps: Any, edge_order: Any) -> None:
    """Store the slopes of the parabolas through each three points, which are `p` and `q` apart."""
    p, q = laid_along(gaps[:-1], axis, f.ndim), laid_along(gaps[1:], axis, f.ndim)
    weights = -q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q))
    out[along(axis, slice(1, -1))] = _weighted(f, axis, weights, (slice(-2), slice(1, -1), slice(2, None)))
    if edge_order == 1:
        _first_order_edges(out, f, axis, gaps[0], gaps[-1])
        return
    p, q = gaps[0], gaps[1]
    weights = -(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))
    out[along(axis, 0)] = _weighted(f, axis, weights, (0, 1, 2))
    p, q = gaps[-2], gaps[-1]
    weights = q / (p * (p + q)), -(q + p) / (p * q), (2.0 * q + p) / (q * (p + q))
    out[along(axis, -1)] = _weighted(f, axis, weights, (-3, -2, -1))


def _slopes(f: Any, axis: int, spacing: Any, edge_order: Any) -> Any:
    """The gradient along one axis. The spacing is a number, or the coordinates."""
    if np.ndim(spacing) > 1 or (np.ndim(spacing) == 1 and len(spacing) != f.shape[axis]):
        raise ValueError("a spacing must be a number, or one coordinate for each element of the axis")
    if np.ndim(spacing) == 1 and len(spacing) < 2:
        raise IndexError("a gradient needs at least two coordinates")
    if f.shape[axis] <= edge_order:
        raise ValueError("an axis is too short for a gradient of this order")
    out = np.empty_like(f)
    if np.ndim(spacing) == 0:
        _even_slopes(out, f, axis, spacing, edge_order)
        return out
    points = np.asarray(spacing)
    gaps = np.diff(points.astype(np.float64) if points.dtype.kind in "iu" else points)
    if np.all(gaps == gaps[0]):
        _even_slopes(out, f, axis, gaps[0], edge_order)
    else:
        _uneven_slopes(out, f, axis, gaps, edge_order)
    return out


@traces(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f)
    if f.dtype.kind == "b" or (edge_order != 1 and edge_order != 2):
        unsupported("this form of np.gradient")
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    axes = several_axes(axis, f.ndim)
    if len(spacings) == 0 or (len(spacings) == 1 and np.ndim(spacings[0]) == 0):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("np.gradient takes one spacing, or one for each axis")
    slopes = tuple([_slopes(f, axes[k], spacings[k], edge_order) for k in range(len(axes))])
    return slopes[0] if len(axes) == 1 else slopes


@traces(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    jumps, half = np.diff(p, axis=axis), period / 2
    dtype = np.result_type(jumps, period)
    if dtype.kind != "f" or p.dtype.kind == "b":
        unsupported("np.unwrap of anything but angles in floating point")
    folded = (jumps + half) % period - half
    folded = np.where((folded == -half) & (jumps > 0), half, folded)
    corrections = np.where(abs(jumps) < (half if discont is None else discont), 0, folded - jumps)
    result, rest = p.astype(dtype), along(one_axis(axis, p.ndim), slice(1, None))
    result[rest] = p[rest] + corrections.cumsum(axis)
    return result
