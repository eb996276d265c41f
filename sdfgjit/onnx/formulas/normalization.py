"""Normalization over batches, layers, instances and groups."""

from typing import Any, Literal

import numpy as np

from sdfgjit.onnx.formulas.reductions import Axes, mean, norm1, norm2, trailing
from sdfgjit.onnx.formulas.table import DTYPES, Flag, Tensor, as_dtype, defines, padded, stretched
from sdfgjit.ops.definition import require

Precision = Literal[1, 11]


def by_channel(values: Tensor, x: Tensor) -> Tensor:
    """A vector of parameters, shaped to broadcast along the channels of x."""
    require(values.shape == (x.shape[1],), "a parameter needs one value for each channel")
    return values[(slice(None),) + (None,) * (x.ndim - 2)]


def _widened(x: Tensor, stash_type: int) -> Tensor:
    """The input in the precision of the statistics.

    Exporters leave `stash_type` at float32 even in a model of float64, which must not lose its precision.
    """
    return x if x.dtype == np.float64 else as_dtype(x, DTYPES[stash_type])


def _standardized(x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """x with mean 0 and variance 1 along the axes; its mean; and the factor that scaled it."""
    centre = mean(x, axes)
    deviation = x - centre
    factor = 1 / np.sqrt(mean(deviation * deviation, axes) + epsilon)
    return deviation * factor, centre, factor


@defines("BatchNormalization", stays_whole=True, most_outputs=1)
@defines("BatchNormalization", since=14, stays_whole=True)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    centre: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    spatial: Literal[1] = 1,
    training_mode: Flag = 0,
) -> Any:
    data, running = (x if x.ndim > 1 else x[:, None]), []
    if training_mode:
        axes = (0, *range(2, data.ndim))
        old, centre, variance = (centre, variance), data.mean(axes), data.var(axes)
        for before, now in zip(old, (centre, variance), strict=True):
            running.append(as_dtype(before * momentum + now * (1 - momentum), before.dtype))
    factor = scale / np.sqrt(variance + epsilon)
    y = as_dtype((data - by_channel(centre, data)) * by_channel(factor, data) + by_channel(bias, data), x.dtype)
    return (y if x.ndim > 1 else y[:, 0], *running)


@defines("LayerNormalization", stays_whole=True)
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor = None, *, axis: int, epsilon: float, stash_type: Precision
) -> Any:
    y, centre, factor = _standardized(_widened(x, stash_type), trailing(x, axis), epsilon)
    y = as_dtype(y, x.dtype) * stretched(scale, x)
    y = y if bias is None else y + stretched(bias, x)
    return y, as_dtype(centre, DTYPES[stash_type]), as_dtype(factor, DTYPES[stash_type])


@defines("RMSNormalization", stays_whole=True)
def rms_normalization(x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: Precision) -> Tensor:
    y = _widened(x, stash_type)
    return as_dtype(y / np.sqrt(mean(y * y, trailing(x, axis)) + epsilon), scale.dtype) * stretched(scale, x)


@defines("InstanceNormalization", stays_whole=True)
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return _standardized(x, trailing(x, 2), epsilon)[0] * by_channel(scale, x) + by_channel(bias, x)


@defines("GroupNormalization", since=21, stays_whole=True)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: Precision
) -> Tensor:
    groups = _widened(x, stash_type).reshape((len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    y = _standardized(groups, trailing(groups, 2), epsilon)[0].reshape(x.shape)
    return as_dtype(y, x.dtype) * by_channel(scale, x) + by_channel(bias, x)


@defines("LpNormalization")
def unit_norm(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    norm = norm1(x, (axis,)) if p == 1 else norm2(x, (axis,))
    return np.where(norm == 0, 0, x / norm)


@defines("LRN", stays_whole=True)
def local_response(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    squares = padded(x * x, [(0, 0), ((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2), 0)
    return x / (bias + alpha / size * np.lib.stride_tricks.sliding_window_view(squares, size, 1).sum(-1)) ** beta
