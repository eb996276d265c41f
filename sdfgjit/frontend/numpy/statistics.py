"""Statistics, written as NumPy code that is traced like the user's."""

from typing import Any

import numpy as np

from sdfgjit.frontend.numpy.composites import squared_magnitude, unsupported
from sdfgjit.frontend.registry import traces


@traces(np.var, "var")
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    total = np.sum(squared_magnitude(a - np.mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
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


def _variables(m: Any, rowvar: Any) -> Any:
    """The observations of each variable in a row, in at least double precision."""
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    return np.atleast_2d(m if rowvar or m.ndim < 2 else m.T).astype(np.result_type(m, np.float64), copy=False)


@traces(np.cov)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    variables = _variables(m, rowvar)
    if y is not None:
        if not rowvar and np.ndim(y) == 2:
            unsupported("np.cov of a second matrix with `rowvar=False`")
        variables = np.concatenate((variables, _variables(y, rowvar)))
    centred = variables - variables.mean(axis=1, keepdims=True)
    freedom = variables.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return (centred @ centred.T.conj() * np.true_divide(1, np.maximum(freedom, 0))).squeeze()


@traces(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@traces(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = np.asarray(a), np.asarray(weights)
    dtype = np.result_type(a, weights) if a.dtype.kind in "fc" else np.result_type(a, weights, np.float64)
    if weights.ndim == a.ndim and axis is None:
        if weights.shape != a.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
    elif weights.ndim == 1 and axis is not None and not isinstance(axis, tuple):
        if len(weights) != np.size(a, axis):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = weights[(None,) * (a.ndim - 1)].swapaxes(axis, -1)
    elif weights.shape != a.shape:
        unsupported("np.average with weights of this shape")
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
