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


def _squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


@traces(np.var, "var")
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    total = np.sum(_squared_magnitude(a - np.mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return (total / np.maximum(np.size(a, axis) - ddof, 0)).astype(total.dtype)


@traces(np.std, "std")
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


def _without_nan(a: Any, filler: int) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), filler, a) if a.dtype.kind in "fc" else a


@traces(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


@traces(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.prod(_without_nan(a, 1), axis, dtype, keepdims=keepdims)


@traces(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, keepdims=keepdims)
    return (np.nansum(a, axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis, keepdims=keepdims)).astype(a.dtype)


@traces(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.asarray(a) != 0, axis, keepdims=keepdims)


@traces(np.cov)
def cov(m: Any, *, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    variables = np.atleast_2d(m if rowvar or m.ndim < 2 else m.T).astype(np.result_type(m, np.float64), copy=False)
    centred = variables - variables.mean(axis=1, keepdims=True)
    freedom = variables.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return (centred @ centred.T.conj() * np.true_divide(1, np.maximum(freedom, 0))).squeeze()


@traces(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    of_vectors = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or (of_vectors and ord == 2):
        return np.sqrt(np.sum(_squared_magnitude(x), axis, keepdims=keepdims))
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
        a = (line[..., 1:] != line[..., :-1] if a.dtype == np.bool_ else line[..., 1:] - line[..., :-1]).swapaxes(
            axis, -1
        )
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


@traces(sum)
def builtin_sum(iterable: Any, /, start: Any = 0) -> Any:
    for member in iterable:
        start = start + member
    return start


@traces(any)
def builtin_any(iterable: Any, /) -> Any:
    for member in iterable:  # noqa: SIM110
        if member:
            return True
    return False


@traces(all)
def builtin_all(iterable: Any, /) -> Any:
    for member in iterable:  # noqa: SIM110
        if not member:
            return False
    return True
