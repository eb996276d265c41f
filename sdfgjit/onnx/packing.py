"""Products with constant weights on the CPU. The weights are packed once, into panels that fit vector registers.

BLAS would pack them in every call, need a copy of each window, and bring threads of its own.
"""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from sdfgjit.extension import vector_bytes
from sdfgjit.onnx.formulas.spreading import Spread, overlaid, spread_order, spreads_of
from sdfgjit.onnx.formulas.table import Tensor, padded
from sdfgjit.onnx.formulas.windows import AutoPad, Option, checked_window, sweeps_of
from sdfgjit.onnx.reading import Graph, Step
from sdfgjit.onnx.tiles import TiledProduct
from sdfgjit.ops.definition import LibraryNode, require

_LEAST_PANEL_BYTES = 64
_ROW_BY_ROW = TiledProduct((1, 1), (1, 1))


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
    y[...] = _times_matrix(x, panels)[..., : len(bias)] + bias


class PackedConv(_Packed):
    """A convolution of images, with `w[width * p + j, c, a, b]` at `panels[p, a, channels * b + c, j]`."""

    kernel: tuple[int, ...]
    strides: Option
    pads: Option
    auto_pad: AutoPad

    _product: ClassVar[TiledProduct]
    _pads: ClassVar[tuple[int, ...]]

    def __post_init__(self) -> None:
        # What the attributes alone decide is settled here, so that it is not traced for each layer.
        strides, _, pads = checked_window(2, self.kernel, self.strides, None, self.pads, self.auto_pad)
        vars(self).update(_product=TiledProduct(self.kernel, strides), _pads=pads)

    def borders(self, x: Tensor) -> tuple[int, ...]:
        """The widths of the padding at the top, the left, the bottom and the right."""
        if self.auto_pad in ("NOTSET", "VALID"):
            return self._pads
        down, across = sweeps_of(x, self.kernel, self.strides, self.pads, self.auto_pad)
        return down.before, across.before, down.after, across.after

    def allocate(self, x: Tensor, panels: Tensor, bias: Tensor) -> Tensor:
        require(x.ndim == 4, "a window has the wrong rank")
        (images, channels, height, width), (top, left, bottom, right) = x.shape, self.borders(x)
        (rows, columns), (down, across) = self.kernel, self._product.strides
        require(channels * columns == panels.shape[2] and x.dtype == panels.dtype, "Conv's weights do not fit")
        below, beside = top + height + bottom - rows, left + width + right - columns
        require(below >= 0 and beside >= 0, "Conv's window is larger than its padded input")
        return np.moveaxis(np.empty((images, below // down + 1, beside // across + 1, len(bias)), x.dtype), -1, 1)


@PackedConv.expansion("tiles")
def _convolve(node: PackedConv, x: Tensor, panels: Tensor, bias: Tensor, y: Tensor) -> None:
    pixels, results = np.moveaxis(x, 1, -1), np.moveaxis(y, 1, -1)
    if any(node._pads) or node.auto_pad.startswith("SAME"):
        top, left, bottom, right = node.borders(x)
        pixels = padded(pixels, [(0, 0), (top, bottom), (left, right), (0, 0)], 0)
    sums = np.empty((*results.shape[:3], len(panels) * panels.shape[3]), x.dtype)
    node._product.run(pixels, panels, sums)
    results[...] = sums[..., : len(bias)] + bias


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
    products = _times_matrix(pixels, panels)[..., : math.prod(patch)]
    y[...] = overlaid(products.reshape((*pixels.shape[:-1], *patch)), node.spreads(x), bias)


def _times_matrix(x: Tensor, panels: Tensor) -> Tensor:
    """The product of each row with a packed matrix, including the columns that fill up the last panel."""
    columns = len(panels) * panels.shape[3]
    rows = x.reshape((math.prod(x.shape[:-3]), *x.shape[-3:])) if x.ndim > 4 else x[(None,) * (4 - x.ndim)]
    sums = np.empty((*rows.shape[:3], columns), x.dtype)
    _ROW_BY_ROW.run(rows, panels, sums)
    return sums.reshape((*x.shape[:-1], columns)) if x.ndim > 4 else sums[(0,) * (4 - x.ndim)]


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
        try:
            replacement = PackedConv(w.shape[2:], node.strides, node.pads, node.auto_pad)
        except ValueError:  # The operator itself refuses these attributes.
            return None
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
    whole = np.pad(matrices, ((0, 0), (0, 0), (0, -columns % width))) if columns % width else matrices
    panels = np.moveaxis(whole.reshape(*whole.shape[:2], -1, width), 2, 0).copy()
    return Step(replacement, (x, graph.add_constant(panels), graph.add_constant(bias)), step.outputs)
