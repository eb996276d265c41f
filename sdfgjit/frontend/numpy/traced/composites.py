"""Products, comparisons and other formulas, written as traced NumPy code so that they fuse with the user's."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.algebra.products import laid_out_by_batch
from sdfgjit.frontend.numpy.tracing_aids import one_axis, unsupported, weak_or_array
from sdfgjit.ops.products import sum_of_products


@traces(np.trace, "trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@traces(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return np.dot(np.ravel(a).conj(), np.ravel(b))


def _core_axis_last(x: Any, axis: Any) -> Any:
    """The array with the axis of its vectors moved to the end."""
    if np.ndim(x) == 0:
        raise ValueError("an operand does not have enough dimensions")
    return np.moveaxis(x, axis, -1)


@traces(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    x1, x2 = _core_axis_last(np.asarray(x1), axis), _core_axis_last(np.asarray(x2), axis)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError("the vectors of np.vecdot differ in length")
    return laid_out_by_batch(sum_of_products(x1.conj() * x2, -1), x1, x2)


@traces(np.matvec)
def matvec(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) < 2 or np.ndim(x2) < 1:
        raise ValueError("np.matvec needs a matrix and a vector")
    return np.matmul(x1, x2) if np.ndim(x2) == 1 else np.matmul(x1, np.asarray(x2)[..., None])[..., 0]


@traces(np.vecmat)
def vecmat(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) < 1 or np.ndim(x2) < 2:
        raise ValueError("np.vecmat needs a vector and a matrix")
    return np.matvec(np.matrix_transpose(x2), np.asarray(x1).conj())


@traces(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    a, b = weak_or_array(a), weak_or_array(b)
    if not np.iscomplexobj(b):
        b = b * 1.0
    is_near = np.less_equal(abs(a - b), weak_or_array(atol) + weak_or_array(rtol) * abs(b))
    is_close = is_near & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@traces(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@traces(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (a1 != a1) & (a2 != a2) if equal_nan else a1 == a2))


@traces(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _core_axis_last(np.asarray(a), axisa), _core_axis_last(np.asarray(b), axisb)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        unsupported("np.cross of anything but vectors of three elements")
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a, b))
    for k, i, j in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., k] = a[..., i] * b[..., j] - a[..., j] * b[..., i]
    return np.moveaxis(result, -1, one_axis(axisc, result.ndim))


@traces(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    value = np.zeros_like(x)
    # Unrolled, Horner's rule is one pass over x.
    for coefficient in tuple(np.asarray(p)):
        value = value * x + coefficient
    return value


@traces(np.sinc)
def sinc(x: Any) -> Any:
    phase = np.asarray(x) * np.pi
    ratio = np.where(phase == 0, 1, np.sin(phase) / phase)
    return ratio if ratio.ndim else ratio[()]


@traces(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if np.iscomplexobj(z) else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@traces(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.array(x) if copy else np.asarray(x)
    if x.dtype.kind in "fc":
        largest = np.finfo(x.dtype).max
        for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            finite = np.where(part == np.inf, largest if posinf is None else posinf, part)
            finite = np.where(part == -np.inf, -largest if neginf is None else neginf, finite)
            part[...] = np.where(np.isnan(part), nan, finite)
    return x if x.ndim else x[()]


def _is_infinity(x: Any, infinity: float) -> Any:
    if np.iscomplexobj(x):
        raise TypeError("a complex infinity has no sign")
    return np.equal(x, infinity)


@traces(np.isposinf)
def isposinf(x: Any) -> Any:
    return _is_infinity(x, np.inf)


@traces(np.isneginf)
def isneginf(x: Any) -> Any:
    return _is_infinity(x, -np.inf)


@traces(np.isrealobj)
def isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)


@traces(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out=out)


@traces(np.isreal)
def isreal(x: Any) -> Any:
    return np.imag(x) == 0


@traces(np.linalg.cross)
def vector_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("np.linalg.cross needs vectors of three elements")
    return np.cross(x1, x2, axis=axis)


@traces(np.linalg.outer)
def vector_outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer needs vectors")
    return np.outer(x1, x2)


@traces(np.linalg.trace)
def matrix_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)
