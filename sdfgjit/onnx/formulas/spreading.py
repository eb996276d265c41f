"""ConvTranspose: a matrix product gives each pixel's patch, and the patches are added up, with the channels last."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.onnx.formulas.reductions import Axes
from sdfgjit.onnx.formulas.table import Tensor, defines
from sdfgjit.onnx.formulas.windows import AutoPad, Option, checked_window, share_before
from sdfgjit.ops.definition import require


class Spread(NamedTuple):
    """How the patches lie along one axis.

    They cover `covered` places, and the output is the `length` after `before`.
    """

    stride: int
    dilation: int
    covered: int
    before: int
    length: int


def spreads_of(
    x: Tensor,
    kernel: Axes,
    strides: Option,
    dilations: Option,
    pads: Option,
    auto_pad: AutoPad,
    output_padding: Option,
    output_shape: Option,
) -> list[Spread]:
    """The `Spread` along each spatial axis, from the checked attributes."""
    rank = x.ndim - 2
    strides, dilations, pads = checked_window(rank, kernel, strides, dilations, pads, auto_pad)
    extras = (0,) * rank if output_padding is None else output_padding
    require(len(extras) == rank and min(extras) >= 0, "output_padding needs a width for each axis, none negative")
    require(output_shape is None or len(output_shape) == rank, "output_shape needs an extent for each spatial axis")
    spreads = []
    for k in tuple(range(rank)):
        extent, stride, before = x.shape[2 + k], strides[k], pads[k]
        covered = (extent - 1) * stride + (kernel[k] - 1) * dilations[k] + 1
        length = covered + extras[k] - before - pads[rank + k]
        if output_shape is not None or auto_pad.startswith("SAME"):
            length = extent * stride if output_shape is None else output_shape[k]
            before = share_before(max(covered + extras[k] - length, 0), auto_pad)
        require(extent > 0 and kernel[k] > 0 and length > 0, "ConvTranspose's image, kernel or output is empty")
        spreads.append(Spread(stride, dilations[k], covered, before, length))
    return spreads


def overlaid(patches: Tensor, spreads: list[Spread], bias: Tensor) -> Tensor:
    """The output, from an array by image, position, offset in the kernel and channel."""
    rank, count, channels = len(spreads), len(patches), patches.shape[-1]
    kernel, extents = patches.shape[1 + rank : -1], patches.shape[1 : 1 + rank]
    if all(_is_tiled(s, n) for s, n in zip(spreads, kernel, strict=True)):
        order = [axis for k in range(1, rank + 1) for axis in (k, rank + k)]
        tiles = patches.transpose((0, *order, 2 * rank + 1)).copy()
        y = tiles.reshape((count, *[s.covered for s in spreads], channels))
    else:
        y = np.zeros((count, *[max(s.covered, s.before + s.length) for s in spreads], channels), patches.dtype)
        for offset in np.ndindex(kernel):
            _add_offset(y, patches, spreads, extents, offset)
    y = y[(slice(None), *[slice(s.before, s.before + s.length) for s in spreads])]
    return np.moveaxis(y if bias is None else y + bias, -1, 1)


def _is_tiled(s: Spread, kernel: int) -> bool:
    """Whether each place of the output is in exactly one patch."""
    return kernel == s.stride and s.dilation == 1 and s.before + s.length <= s.covered


def _add_offset(y: Tensor, patches: Tensor, spreads: list[Spread], extents: Axes, offset: Axes) -> None:
    """Add each patch's element at one offset in the kernel to its place in the output."""
    places = [
        slice(k * s.dilation, k * s.dilation + (n - 1) * s.stride + 1, s.stride)
        for s, n, k in zip(spreads, extents, offset, strict=True)
    ]
    y[(slice(None), *places)] += patches[(..., *offset, slice(None))]


def spread_order(rank: int) -> Axes:
    """The axes of ConvTranspose's weights, slowest first, in the layout that needs no copy."""
    return (0, *range(2, rank), 1)


@defines("ConvTranspose", stays_whole=True, passes_to=spreads_of)
def convolve_transposed(
    x: Tensor, w: Tensor, bias: Tensor = None, *, group: int, kernel_shape: Option, **window: Any
) -> Tensor:
    fits = w.ndim == x.ndim > 2 and x.shape[1] == len(w) and group > 0 and len(w) % group == 0
    require(fits, "ConvTranspose's weights do not fit")
    kernel, depth, width = w.shape[2:], len(w) // group, w.shape[1]
    require(kernel_shape is None or kernel_shape == kernel, "ConvTranspose's kernel_shape is not that of its weights")
    require(bias is None or bias.shape == (group * width,), "ConvTranspose needs one bias for each output channel")
    spreads = spreads_of(x, kernel, **window)
    places, offsets = (len(x), *x.shape[2:]), math.prod(kernel)
    rows = math.prod(places)
    pixels = np.moveaxis(x, 1, -1).copy().reshape(rows, len(w))
    matrix = w.transpose(spread_order(w.ndim)).copy().reshape(len(w), offsets * width)
    if group == 1:
        patches = pixels @ matrix
    elif w.shape[:2] == (group, 1):
        patches = pixels[:, None] * matrix.T.copy()
    else:
        patches = np.empty((rows, offsets, group, width), x.dtype)
        for g in range(group):
            part = pixels[:, g * depth : (g + 1) * depth] @ matrix[g * depth : (g + 1) * depth]
            patches[:, :, g] = part.reshape(rows, offsets, width)
    return overlaid(patches.reshape((*places, *kernel, group * width)), spreads, bias)
