"""Convolution and pooling. They work, and leave their results, with the channels last in memory."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdfgjit.onnx.formulas.reductions import Axes, largest, mean, trailing
from sdfgjit.onnx.formulas.table import Flag, Tensor, defines, lowest, padded
from sdfgjit.ops.definition import require
from sdfgjit.ops.products import sum_of_products

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Option = tuple[int, ...] | None


class Sweep(NamedTuple):
    """How a window moves along one axis. The last window may need a `reach` beyond the padding."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    reach: int
    trips: int
    # Told by the attributes alone, so that the layout does not depend on the sizes.
    is_padded: bool


def checked_window(
    rank: int, kernel: Axes, strides: Option, dilations: Option, pads: Option, auto_pad: str
) -> tuple[Axes, Axes, Axes]:
    """The strides, dilations and pads, with their defaults."""
    strides, dilations = (1,) * rank if strides is None else strides, (1,) * rank if dilations is None else dilations
    pads = (0,) * 2 * rank if pads is None else pads
    require(rank > 0 and len(kernel) == len(strides) == len(dilations) == rank, "a window has the wrong rank")
    require(len(pads) == 2 * rank and min(pads) >= 0, "pads needs two widths for each axis, none negative")
    require(auto_pad == "NOTSET" or max(pads) == 0, "pads and auto_pad exclude each other")
    require(min(strides + dilations) > 0, "strides and dilations must be positive")
    return strides, dilations, pads


def share_before(padding: int, auto_pad: str) -> int:
    """The part of the padding that goes before the data. An odd place goes to the end only with SAME_UPPER."""
    return padding // 2 if auto_pad == "SAME_UPPER" else (padding + 1) // 2


def sweeps_of(
    x: Tensor,
    kernel_shape: Axes,
    strides: Option,
    pads: Option,
    auto_pad: AutoPad,
    dilations: Option = None,
    ceil_mode: Flag = 0,
) -> list[Sweep]:
    """The `Sweep` along each spatial axis, from the checked attributes."""
    kernel, rank = kernel_shape, x.ndim - 2
    strides, dilations, pads = checked_window(rank, kernel, strides, dilations, pads, auto_pad)
    sweeps, is_padded = [], max(pads) > 0 or ceil_mode == 1 or auto_pad.startswith("SAME")
    for k in tuple(range(rank)):
        extent, stride, before, after = x.shape[2 + k], strides[k], pads[k], pads[rank + k]
        span = (kernel[k] - 1) * dilations[k] + 1
        if auto_pad.startswith("SAME"):
            missing = max((extent - 1) // stride * stride + span - extent, 0)
            before = share_before(missing, auto_pad)
            after = missing - before
        room, reach = before + extent + after - span, 0
        trips = room // stride + 1
        if ceil_mode and auto_pad == "NOTSET":
            # No window starts in the padding at the end.
            trips = min((room + stride - 1) // stride, (before + extent - 1) // stride) + 1
            reach = max((trips - 1) * stride - room, 0)
        sweeps.append(Sweep(kernel[k], stride, dilations[k], before, after, reach, trips, is_padded))
    return sweeps


def _framed(x: Tensor, sweeps: list[Sweep], filler: Any) -> Tensor:
    """The input with the channels last, and padded."""
    x, widths = np.moveaxis(x, 1, -1), [(s.before, s.after + s.reach) for s in sweeps]
    return padded(x, [(0, 0), *widths, (0, 0)], filler) if sweeps[0].is_padded else x


def _windows(x: Tensor, sweeps: list[Sweep], filler: Any) -> Tensor:
    """A view by image, position, offset in the window and channel."""
    x, rank = _framed(x, sweeps, filler), len(sweeps)
    spans = tuple([(s.kernel - 1) * s.dilation + 1 for s in sweeps])
    every = np.moveaxis(sliding_window_view(x, spans, tuple(range(1, rank + 1))), rank + 1, -1)
    positions = [slice(0, (s.trips - 1) * s.stride + 1, s.stride) for s in sweeps]
    return every[(slice(None), *positions, *[slice(None, None, s.dilation) for s in sweeps])]


def _offsets(x: Tensor) -> Axes:
    """The axes of `_windows(x)` that run over one window."""
    return tuple(range(x.ndim - 1, 2 * x.ndim - 3))


def filter_order(rank: int) -> Axes:
    """The axes of Conv's weights, slowest first, in the layout that needs no copy."""
    return (*range(2, rank), 1, 0)


@defines("Conv", stays_whole=True, passes_to=sweeps_of)
def convolve(x: Tensor, w: Tensor, bias: Tensor = None, *, group: int, kernel_shape: Option, **window: Any) -> Tensor:
    require(w.ndim == x.ndim and x.shape[1] == w.shape[1] * group and len(w) % group == 0, "Conv's weights do not fit")
    require(kernel_shape is None or kernel_shape == w.shape[2:], "Conv's kernel_shape is not that of its weights")
    windows = _windows(x, sweeps_of(x, w.shape[2:], **window), 0)
    filters, places = w.transpose(filter_order(w.ndim)), windows.shape[: x.ndim - 1]
    rows, terms = math.prod(places), math.prod(w.shape[1:])
    if group == 1:
        y = windows.copy().reshape(rows, terms) @ filters.reshape(terms, len(w))
    elif w.shape[:2] == (group, 1):
        y = sum_of_products(windows * filters[..., 0, :], _offsets(x))
    else:
        depth, width = w.shape[1], len(w) // group
        matrix, y = filters.copy().reshape(terms, len(w)), np.empty((rows, len(w)), x.dtype)
        for g in range(group):
            patches = windows[..., g * depth : (g + 1) * depth].copy().reshape(rows, terms)
            y[:, g * width : (g + 1) * width] = patches @ matrix[:, g * width : (g + 1) * width]
    y = y.reshape((*places, len(w)))
    if bias is not None:
        require(bias.shape == (len(w),), "Conv needs one bias for each filter")
        y = y + bias
    return np.moveaxis(y, -1, 1)


@defines("MaxPool", stays_whole=True, passes_to=sweeps_of)
def max_pool(x: Tensor, *, storage_order: Flag = 0, count: int, **window: Any) -> Any:
    sweeps = sweeps_of(x, **window)
    windows = _windows(x, sweeps, lowest(x.dtype))
    y = windows.max(_offsets(x))
    if count == 1:
        return np.moveaxis(y, -1, 1)
    numbers = np.arange(x.size).reshape(x.shape)
    is_peak = (windows == np.expand_dims(y, _offsets(x))) | (windows != windows)
    first = np.where(is_peak, _windows(numbers, sweeps, x.size), x.size).min(_offsets(x))
    if storage_order:
        by_columns = numbers.reshape(x.shape[:2] + x.shape[:1:-1]).transpose((0, 1, *range(x.ndim - 1, 1, -1)))
        first = by_columns.flatten()[first]
    return np.moveaxis(y, -1, 1), np.moveaxis(first, -1, 1)


@defines("AveragePool", stays_whole=True, passes_to=sweeps_of)
def average_pool(x: Tensor, *, count_include_pad: Flag, **window: Any) -> Tensor:
    sweeps = sweeps_of(x, **window)
    terms: Tensor = np.ones(1, x.dtype)
    for s, extent in zip(sweeps[::-1], x.shape[:1:-1], strict=True):
        places = np.arange(s.trips)[:, None] * s.stride + np.arange(s.kernel) * s.dilation - s.before
        counts = places < extent + s.after if count_include_pad else (places >= 0) & (places < extent)
        terms = np.multiply.outer(counts.sum(1).astype(x.dtype), terms)
    return np.moveaxis(_windows(x, sweeps, 0).sum(_offsets(x)) / terms, -1, 1)


@defines("LpPool", stays_whole=True, passes_to=sweeps_of)
def norm_pool(x: Tensor, *, p: int, **window: Any) -> Tensor:
    windows = _windows(np.abs(x) ** p, sweeps_of(x, **window), 0)
    return np.moveaxis(windows.sum(_offsets(x)) ** (1 / p), -1, 1)


@defines("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return mean(x, trailing(x, 2))


@defines("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return largest(x, trailing(x, 2))
