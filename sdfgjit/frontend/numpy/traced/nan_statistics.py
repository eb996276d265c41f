"""Reductions that pass over NaN, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.traced.norms import squared_magnitude
from sdfgjit.frontend.numpy.traced.statistics import divided_like
from sdfgjit.frontend.numpy.tracing_aids import unsupported


def _without_nan(a: Any, filler: float) -> Any:
    """A copy in the same layout, with a filler in place of each NaN."""
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return a
    clean = np.empty_like(a)
    clean[...] = np.where(np.isnan(a), filler, a)
    return clean


@traces(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, **others: Any) -> Any:
    return np.sum(_without_nan(a, 0), axis, dtype, out, keepdims, **others)


@traces(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, **others: Any) -> Any:
    return np.prod(_without_nan(a, 1), axis, dtype, out, keepdims, **others)


@traces(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_without_nan(a, 0), axis, dtype, out)


@traces(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_without_nan(a, 1), axis, dtype, out)


@traces(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, keepdims=keepdims, where=where)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        unsupported("np.nanmean in an integer dtype")
    total = np.nansum(a, axis, dtype, keepdims=keepdims, where=where)
    return divided_like(total, np.sum(~np.isnan(a), axis, keepdims=keepdims, where=where))


@traces(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    squares = np.empty_like(a, a.real.dtype)
    squares[...] = np.where(np.isnan(a), 0, squared_magnitude(a - np.nanmean(a, axis, keepdims=True)))
    freedom = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    return divided_like(np.sum(squares, axis, keepdims=keepdims), np.where(freedom > 0, freedom, np.nan))


@traces(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _with_a_number(a: Any, axis: Any, filler: float) -> Any:
    """`_without_nan`, for a search. Raises if a slice holds nothing but NaN."""
    a = np.asarray(a)
    if a.dtype.kind in "fc" and a.size and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return _without_nan(a, filler)


@traces(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(_with_a_number(a, axis, -np.inf), axis, keepdims=keepdims)


@traces(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(_with_a_number(a, axis, np.inf), axis, keepdims=keepdims)
