"""Functions defined in NumPy itself. They are traced like the user's code, so they fuse with it."""

from typing import Any, NoReturn

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.registry import replaces, traces
from sdfgjit.frontend.values import MOVE_IT_OUT


def unsupported(form: str) -> NoReturn:
    raise UnsupportedError(form, MOVE_IT_OUT)


@replaces(unsupported)
def _unsupported(b: Builder, form: str) -> NoReturn:
    unsupported(form)


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


@traces(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    if isinstance(axis, tuple) and len(axis) not in (1, 2):
        raise ValueError("Improper number of dimensions to norm.")
    of_vectors = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or (of_vectors and ord == 2) or (ord == "fro" and x.ndim == 2 and axis is None):
        return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))
    if of_vectors and ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    unsupported("this kind of norm")


@traces(np.trace, "trace")
def trace(a: Any, offset: Any = 0) -> Any:
    return np.diagonal(a, offset).sum()


@traces(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return np.dot(np.ravel(a).conj(), np.ravel(b))


@traces(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    a = np.asarray(a)
    if n < 0 or a.ndim == 0:
        raise ValueError("diff needs a non-negative order and an array with axes")
    for _ in range(n):
        line = a.swapaxes(axis, -1)
        later, earlier = line[..., 1:], line[..., :-1]
        a = (later != earlier if a.dtype == np.bool_ else later - earlier).swapaxes(axis, -1)
    return a


@traces(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@traces(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@traces(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(a))[0]


@traces(np.argwhere)
def argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        unsupported("np.argwhere of a scalar")
    return np.array(np.nonzero(a)).T


@traces(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not isinstance(ary, np.ndarray):
        unsupported("splitting anything but an array")
    line = ary.swapaxes(axis, 0)
    if np.ndim(indices_or_sections) == 1:
        cuts = (0, *indices_or_sections, len(line))
    elif indices_or_sections <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        least, spare = divmod(len(line), indices_or_sections)
        cuts = tuple([k * least + min(k, spare) for k in range(indices_or_sections + 1)])
    return [line[cuts[k] : cuts[k + 1]].swapaxes(axis, 0) for k in range(len(cuts) - 1)]


@traces(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


def _operand(x: Any) -> Any:
    """An array, except that a Python number goes on taking the dtype of what it meets."""
    return x if np.isscalar(x) else np.asarray(x)


@traces(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    a, b = _operand(a), _operand(b)
    if not np.iscomplexobj(b):
        b = b * 1.0
    is_near = np.less_equal(abs(a - b), _operand(atol) + _operand(rtol) * abs(b))
    is_close = is_near & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@traces(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@traces(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.asarray(a1) == np.asarray(a2)))


@traces(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != 3 or b.shape[-1] != 3:
        unsupported("np.cross of anything but vectors of three elements")
    result = np.empty((a + b).shape, np.result_type(a, b))
    for k, i, j in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., k] = a[..., i] * b[..., j] - a[..., j] * b[..., i]
    return result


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


@traces(np.divmod)
def quotient_and_remainder(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)
