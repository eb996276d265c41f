"""Variances, covariances and averages, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.traced.norms import squared_magnitude
from sdfgjit.frontend.numpy.tracing_aids import laid_along, one_axis, unsupported


def divided_like(total: Any, count: Any) -> Any:
    """The quotient in the total's dtype and layout."""
    quotient = np.empty_like(total)
    quotient[...] = total / count
    return quotient if quotient.ndim else quotient[()]


@traces(np.var, "var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
) -> Any:
    a = np.asarray(a)
    if out is not None or (dtype is not None and (np.dtype(dtype).kind != "f" or a.dtype.kind == "c")):
        unsupported("a variance in this dtype, or with `out`")
    if mean is not None and np.result_type(a, mean).kind not in "fc":
        unsupported("a variance about an integer")
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    total = np.sum(squared_magnitude(a - centre), axis, dtype, keepdims=keepdims, where=where)
    count = np.size(a, axis) if where is True else np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return divided_like(total, np.maximum(count - ddof, 0))


@traces(np.std, "std")
def std(a: Any, *arguments: Any, **options: Any) -> Any:
    return np.sqrt(np.var(a, *arguments, **options))


@traces(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.asarray(a).astype(np.bool_, copy=False), axis, keepdims=keepdims)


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
    if len(variables) == 0 or not (ddof is None or isinstance(ddof, int)):
        unsupported("np.cov of no variables, or with this `ddof`")
    centred = variables - variables.mean(axis=1, keepdims=True)
    freedom = variables.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return (centred @ centred.T.conj() * np.true_divide(1, np.maximum(freedom, 0))).squeeze()


@traces(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    covariance = np.cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance).real)
    ratios = covariance / spread[:, None] / spread
    for part in (ratios.real, ratios.imag) if np.iscomplexobj(ratios) else (ratios,):
        np.clip(part, -1, 1, out=part)
    return ratios


@traces(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@traces(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        return _with_total(mean, np.size(a) / mean.size) if returned else mean
    a, weights = np.asarray(a), np.asarray(weights)
    dtype = np.result_type(a, weights) if a.dtype.kind in "fc" else np.result_type(a, weights, np.float64)
    if weights.ndim == a.ndim and axis is None:
        if weights.shape != a.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
    elif weights.ndim == 1 and axis is not None and not isinstance(axis, tuple):
        if len(weights) != np.size(a, axis):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = laid_along(weights, one_axis(axis, a.ndim), a.ndim)
    elif weights.shape != a.shape:
        unsupported("np.average with weights of this shape")
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    mean = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    return _with_total(mean, total) if returned else mean


def _with_total(mean: Any, total: Any) -> Any:
    """The result of `np.average` with `returned`: the mean, and the sum of the weights in the mean's shape."""
    if mean.ndim == 0:
        return mean, mean.dtype.type(total)
    return mean, total if np.shape(total) == mean.shape else np.full(mean.shape, total, mean.dtype)
