"""Matrices with a pattern, and the positions in them, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import unsupported


@traces(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    columns = N if M is None else M
    if not all(isinstance(each, (int, np.signedinteger)) for each in (N, columns, k)):
        unsupported("np.tri of anything but signed integers")
    return np.tril(np.ones((max(int(N), 0), max(int(columns), 0)), dtype), k)


@traces(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@traces(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


def _matrix_shape(arr: Any) -> Any:
    if arr.ndim != 2:
        raise ValueError("a triangle needs a matrix")
    return arr.shape


@traces(np.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.tril_indices(rows, k, columns)


@traces(np.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.triu_indices(rows, k, columns)


@traces(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@traces(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or arr.shape[1:] != arr.shape[:-1]:
        raise ValueError("a diagonal needs at least two axes, all of one length")
    return np.diag_indices(len(arr), arr.ndim)


@traces(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)


@traces(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("np.vander needs a vector")
    out = np.empty((len(x), len(x) if N is None else N), np.promote_types(x.dtype, np.int64))
    last = out.shape[1] - 1
    for i in range(len(x)):
        power = out.dtype.type(1)
        for k in range(last + 1):
            out[i, k if increasing else last - k] = power
            power = power * out.dtype.type(x[i]) if k else out.dtype.type(x[i])
    return out


@traces(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if b.ndim == 0:
        return np.multiply(a, b)
    ndim = max(a.ndim, b.ndim)
    a, b = a[(None,) * (ndim - a.ndim) + (...,)], b[(None,) * (ndim - b.ndim)]
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return blocks.reshape([a.shape[k] * b.shape[k] for k in range(ndim)])
