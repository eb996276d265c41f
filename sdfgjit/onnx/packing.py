"""Products with constant weights on the CPU. The weights are packed once, into panels that fit vector registers.

BLAS would pack them in every call, need a copy of each window, and bring threads of its own.
"""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdfgjit.extension import vector_bytes
from sdfgjit.extension.replacements import replaces
from sdfgjit.onnx.formulas.spreading import Spread, overlaid, spread_order, spreads_of
from sdfgjit.onnx.formulas.table import Tensor
from sdfgjit.onnx.formulas.windows import AutoPad, Option, Sweep, framed, sweeps_of
from sdfgjit.onnx.reading import Graph, Step
from sdfgjit.ops.definition import LibraryNode, require
from sdfgjit.ops.products import sum_of_products

# A tile of five rows by two vectors hides the latency of the multipliers, and fits in 16 registers.
_TILE_ROWS = (0, 1, 2, 3, 4)
_LEAST_PANEL_BYTES = 64
# The rows of so many tiles stay in the cache while all the panels pass.
_TILES_A_BLOCK = 32
# More than memory holds. With a bound, arithmetic on the rows needs no check for overflow, and stays symbolic.
_MOST_ROWS = 2**40


class _Packed(LibraryNode):
    """An operator whose weights come as panels, each a few vectors of output channels wide."""

    inputs: ClassVar = ("x", "panels", "bias")
    outputs: ClassVar = ("y",)


class PackedMatMul(_Packed):
    """`y = x @ w + bias`, with `w[k, width * p + j]` at `panels[p, 0, k, j]`."""

    def allocate(self, x: Tensor, panels: Tensor, bias: Tensor) -> Tensor:
        require(x.ndim > 0 and x.shape[-1] == panels.shape[2], "the inner extents of a product differ")
        require(x.dtype == panels.dtype, "the dtypes of a product's operands differ")
        return np.empty((*x.shape[:-1], len(bias)), x.dtype)


@PackedMatMul.expansion("tiles")
def _multiply(node: PackedMatMul, x: Tensor, panels: Tensor, bias: Tensor, y: Tensor) -> None:
    starts = np.arange(min(x[..., 0].size, _MOST_ROWS)) * x.shape[-1]
    y[...] = _biased(_contract(x.reshape(x.size), starts, 1, panels), y.shape[:-1], bias)


class PackedConv(_Packed):
    """A convolution of images, with `w[width * p + j, c, a, b]` at `panels[p, a, channels * b + c, j]`."""

    kernel: tuple[int, ...]
    strides: Option
    pads: Option
    auto_pad: AutoPad

    def sweeps(self, x: Tensor) -> list[Sweep]:
        return sweeps_of(x, self.kernel, self.strides, self.pads, self.auto_pad)

    def allocate(self, x: Tensor, panels: Tensor, bias: Tensor) -> Tensor:
        down, across = self.sweeps(x)
        require(x.shape[1] * across.kernel == panels.shape[2] and x.dtype == panels.dtype, "Conv's weights do not fit")
        require(down.trips > 0 and across.trips > 0, "Conv's window is larger than its padded input")
        return np.moveaxis(np.empty((len(x), down.trips, across.trips, len(bias)), x.dtype), -1, 1)


@PackedConv.expansion("tiles")
def _convolve(node: PackedConv, x: Tensor, panels: Tensor, bias: Tensor, y: Tensor) -> None:
    down, across = sweeps = node.sweeps(x)
    images = framed(x, sweeps, 0)
    count, height, width, depth = images.shape
    # With the channels last, each row of a window is one run in memory.
    tops = np.arange(count)[:, None, None] * height + np.arange(down.trips)[:, None] * down.stride
    starts = (tops * width + np.arange(across.trips) * across.stride) * depth
    sums = _contract(images.reshape(images.size), starts.reshape(min(starts.size, _MOST_ROWS)), width * depth, panels)
    np.moveaxis(y, 1, -1)[...] = _biased(sums, starts.shape, bias)


class PackedConvTranspose(_Packed):
    """A transposed convolution. Its panels are those of a matrix from each input channel to the places in a patch."""

    kernel: tuple[int, ...]
    strides: Option
    dilations: Option
    pads: Option
    auto_pad: AutoPad
    output_padding: Option
    output_shape: Option

    def spreads(self, x: Tensor) -> list[Spread]:
        window = self.kernel, self.strides, self.dilations, self.pads, self.auto_pad
        return spreads_of(x, *window, self.output_padding, self.output_shape)

    def allocate(self, x: Tensor, panels: Tensor, bias: Tensor) -> Tensor:
        lengths = [s.length for s in self.spreads(x)]
        require(x.shape[1] == panels.shape[2] and x.dtype == panels.dtype, "ConvTranspose's weights do not fit")
        return np.moveaxis(np.empty((len(x), *lengths, len(bias)), x.dtype), -1, 1)


@PackedConvTranspose.expansion("tiles")
def _convolve_transposed(node: PackedConvTranspose, x: Tensor, panels: Tensor, bias: Tensor, y: Tensor) -> None:
    pixels, patch = np.moveaxis(x, 1, -1), (*node.kernel, len(bias))
    starts = np.arange(min(pixels[..., 0].size, _MOST_ROWS)) * x.shape[1]
    products = _contract(pixels.reshape(x.size), starts, 1, panels)[:, : math.prod(patch)]
    y[...] = overlaid(products.reshape((*pixels.shape[:-1], *patch)), node.spreads(x), bias)


def _biased(sums: Tensor, places: tuple[int, ...], bias: Tensor) -> Tensor:
    """The sums in the output's shape, plus the bias, without the columns that fill up the last panel."""
    return sums.reshape((*places, sums.shape[1]))[..., : len(bias)] + bias


def _patches(line: Tensor, step: int, panels: Tensor) -> Tensor:
    """A view, by where it starts, of each set of runs that are `step` apart and meet one panel."""
    runs = sliding_window_view(line, panels.shape[2])
    return sliding_window_view(runs, (panels.shape[1] - 1) * step + 1, 0)[..., ::step].mT


def _contract(line: Tensor, starts: Tensor, step: int, panels: Tensor) -> Tensor:
    """A row of products for each of `starts`."""
    shape = (len(starts), panels.shape[0] * panels.shape[3])
    if not starts.size:
        return np.empty(shape, line.dtype)
    return np.tensordot(_patches(line, step, panels)[starts], panels, ((-2, -1), (1, 2))).reshape(shape)


@replaces(_contract)
def _contract_in_tiles(line: Tensor, starts: Tensor, step: int, panels: Tensor) -> Tensor:
    """`_contract` as compiled code does it: a task for each block of rows and each panel."""
    rows, height, count, width = len(starts), len(_TILE_ROWS), len(panels), panels.shape[3]
    tiles, blocks = (rows + height - 1) // height, (rows + height * _TILES_A_BLOCK - 1) // (height * _TILES_A_BLOCK)
    table = np.zeros(blocks * _TILES_A_BLOCK * height, np.int64)  # The last tile is filled up with the first row.
    table[:rows] = starts
    y = np.empty((blocks, _TILES_A_BLOCK, height, count, width), line.dtype)
    if rows:
        patches, tiled = _patches(line, step, panels), table.reshape(y.shape[:3])
        for task in range(blocks * count):
            _multiply_block(patches, tiled, panels, y, tiles, task // count, task % count)
    return y.reshape(len(table), count * width)[:rows]


def _multiply_block(patches: Tensor, starts: Tensor, panels: Tensor, y: Tensor, tiles: int, block: int, p: int) -> None:
    """Store one block's products with one panel.

    Loops that bind no variables are traced only once, hence these helpers.
    """
    for tile in range(min(tiles - block * _TILES_A_BLOCK, _TILES_A_BLOCK)):
        _multiply_tile([patches[starts[block, tile, k]] for k in _TILE_ROWS], panels[p], y[block, tile, :, p])


def _multiply_tile(patches: list[Tensor], panel: Tensor, y: Tensor) -> None:
    """Store one tile's products. The optimizer fuses these sums, which then share their loads."""
    sums = [sum_of_products(patch[..., None] * panel, (0, 1)) for patch in patches]
    for k in _TILE_ROWS:
        y[k] = sums[k]


def packed(graph: Graph) -> Graph:
    """The graph with these nodes in place of the operators that they can stand for."""
    graph = replace(graph, constants=dict(graph.constants))
    return replace(graph, steps=[_packed(step, graph) or step for step in graph.steps])


def _packed(step: Step, graph: Graph) -> Step | None:
    """The step with packed weights, or None if it is no product with constant float32 weights that fill a panel."""
    node, name, (x, *others) = step.node, step.node.schema.name, step.inputs
    operands = [graph.constants[each] for each in others if each in graph.constants]
    if not operands or len(operands) != len(list(filter(None, others))) or any(w.dtype != np.float32 for w in operands):
        return None
    w = operands[0]
    replacement: LibraryNode
    is_plain_gemm = name == "Gemm" and node.alpha == node.beta == 1 and not node.transA
    if w.ndim == 2 and (name == "MatMul" or is_plain_gemm):
        replacement, matrices = PackedMatMul(), (w.T if is_plain_gemm and node.transB else w)[None]
    elif w.ndim == 4 and name == "Conv" and node.group == 1 and node.dilations in (None, (1, 1)):
        if node.kernel_shape not in (None, w.shape[2:]):
            return None
        replacement = PackedConv(w.shape[2:], node.strides, node.pads, node.auto_pad)
        matrices = w.transpose(2, 3, 1, 0).reshape(w.shape[2], w.shape[3] * w.shape[1], len(w))
    elif w.ndim > 2 and name == "ConvTranspose" and node.group == 1 and node.kernel_shape in (None, w.shape[2:]):
        replacement = PackedConvTranspose(
            w.shape[2:], node.strides, node.dilations, node.pads, node.auto_pad, node.output_padding, node.output_shape
        )
        matrices = w.transpose(spread_order(w.ndim)).reshape(1, len(w), math.prod(w.shape[1:]))
    else:
        return None
    columns, width = matrices.shape[2], max(2 * vector_bytes(), _LEAST_PANEL_BYTES) // w.itemsize
    channels = w.shape[1] if name == "ConvTranspose" else columns
    bias = operands[1] if operands[1:] else np.zeros(channels, w.dtype)
    if columns < width or not w.size or bias.shape != (channels,):
        return None
    whole = np.pad(matrices, ((0, 0), (0, 0), (0, -columns % width)))
    panels = np.moveaxis(whole.reshape(*whole.shape[:2], -1, width), 2, 0).copy()
    return Step(replacement, (x, graph.add_constant(panels), graph.add_constant(bias)), step.outputs)
