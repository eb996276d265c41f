"""Reductions, scans and softmax."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdfgjit.onnx.formulas.table import Flag, Ints, Tensor, as_dtype, axis_of, defines, lowest

Axes = tuple[int, ...]
_Reducer = Callable[[Tensor, Axes], Tensor]


def _reduction(name: str) -> Callable[[_Reducer], _Reducer]:
    """A decorator that defines a Reduce operator by a function that keeps the reduced axes."""

    def register(function: _Reducer) -> _Reducer:
        @defines(name)
        def reduce(x: Tensor, axes: Ints = None, *, keepdims: Flag, noop_with_empty_axes: Flag = 0) -> Tensor:
            if axes is None or len(axes) == 0:
                axes = () if noop_with_empty_axes else range(x.ndim)
            chosen = tuple([axis_of(axis, x.ndim) for axis in axes])
            y = as_dtype(function(x, chosen), x.dtype)
            return y if keepdims else np.squeeze(y, chosen)

        return function

    return register


@_reduction("ReduceSum")
def total(x: Tensor, axes: Axes) -> Tensor:
    return x.sum(axes, keepdims=True)


@_reduction("ReduceMean")
def mean(x: Tensor, axes: Axes) -> Tensor:
    return x.mean(axes, keepdims=True)


@_reduction("ReduceProd")
def product(x: Tensor, axes: Axes) -> Tensor:
    return x.prod(axes, keepdims=True)


@_reduction("ReduceMax")
def largest(x: Tensor, axes: Axes) -> Tensor:
    return x.max(axes, keepdims=True, initial=lowest(x.dtype))


@_reduction("ReduceMin")
def least(x: Tensor, axes: Axes) -> Tensor:
    highest = np.inf if x.dtype.kind == "f" else True if x.dtype.kind == "b" else np.iinfo(x.dtype).max
    return x.min(axes, keepdims=True, initial=highest)


@_reduction("ReduceSumSquare")
def sum_of_squares(x: Tensor, axes: Axes) -> Tensor:
    return (x * x).sum(axes, keepdims=True)


@_reduction("ReduceL1")
def norm1(x: Tensor, axes: Axes) -> Tensor:
    return np.abs(x).sum(axes, keepdims=True)


@_reduction("ReduceL2")
def norm2(x: Tensor, axes: Axes) -> Tensor:
    return np.sqrt(sum_of_squares(x, axes))


@_reduction("ReduceLogSum")
def log_sum(x: Tensor, axes: Axes) -> Tensor:
    return np.log(total(x, axes))


@_reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    x = x if x.dtype.kind == "f" else x.astype(np.float64)
    peak = largest(x, axes)
    peak = np.where(np.isfinite(peak), peak, 0)
    return log_sum(np.exp(x - peak), axes) + peak


def _search(function: Any) -> Callable[..., Tensor]:
    """The formula of ArgMax or ArgMin."""

    def search(x: Tensor, *, axis: int, keepdims: Flag, select_last_index: Flag = 0) -> Tensor:
        found = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found

    return search


defines("ArgMax")(_search(np.argmax))
defines("ArgMin")(_search(np.argmin))


@defines("CumSum")
def cumulative_sum(x: Tensor, axis: Ints, *, exclusive: Flag, reverse: Flag) -> Tensor:
    (k,) = axis
    line = np.moveaxis(np.flip(x, k) if reverse else x, k, 0)
    y = np.zeros(line.shape, x.dtype)
    y[exclusive:] = np.cumsum(line[:-1] if exclusive else line, 0, x.dtype)
    return np.moveaxis(y[::-1] if reverse else y, 0, k)


def _softmax(x: Tensor, axes: Axes) -> Tensor:
    powers = np.exp(x - largest(x, axes))
    return powers * (1 / total(powers, axes))


def _log_softmax(x: Tensor, axes: Axes) -> Tensor:
    shifted = x - largest(x, axes)
    # Without the 1 of the largest term, the sum keeps the others however small they are.
    is_peak = shifted == 0
    rest = total(np.where(is_peak, 0, np.exp(shifted)), axes) + (total(is_peak, axes) - 1).astype(x.dtype)
    return shifted - np.log1p(rest)


def trailing(x: Tensor, axis: int) -> Axes:
    """The axes from this one on."""
    return tuple(range(axis_of(axis, x.ndim), x.ndim))


def _define_softmax(name: str, function: _Reducer) -> None:
    """Define both versions of an operator. Before opset 13, it spans all the axes from `axis` on."""
    defines(name, stays_whole=True)(lambda x, *, axis: function(x, trailing(x, axis)))
    defines(name, since=13, stays_whole=True)(lambda x, *, axis: function(x, (axis,)))


_define_softmax("Softmax", _softmax)
_define_softmax("LogSoftmax", _log_softmax)
