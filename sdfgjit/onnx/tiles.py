"""The product of an image's windows with packed weights, a tile of registers at a time.

All the packed operators of a model call one function for it, which takes the sizes as arguments. So the loops that do
nearly all of the work are optimized and compiled once, however many layers and shapes there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdfgjit.extension.shared_nodes import SharedNode
from sdfgjit.ir.data import Array, Data, DType, Reference, Scalar, dense_strides
from sdfgjit.ir.expr import INT64, Expr, index_value, operation
from sdfgjit.ir.index import ONE, Index, as_index, ceil_div, flattened, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Bind, Body, NestedSDFG, Node, Return
from sdfgjit.ir.sdfg import SDFG, Parameter
from sdfgjit.onnx.formulas.table import Tensor
from sdfgjit.passes.primitives.rewriter import Rewriter, element, whole

# A tile of five rows by two vectors hides the latency of the multipliers, and fits in 16 registers.
_TILE_ROWS = 5
# The rows of so many tiles stay in the cache while all the panels pass.
_TILES_A_BLOCK = 32
# The function's integer arguments. The windows have an axis for the image, two for the place, and two for the terms:
# they consist of `runs` runs of `length` adjacent elements. The steps are the strides of their first four axes.
_EXTENTS = "images", "height", "width", "runs", "length"
_STEPS = "image_step", "row_step", "column_step", "run_step"
_PANELS = "panel_count"


class TiledProduct(SharedNode):
    """`sums[n, i, j, width * p + l]` is the sum over a window of `pixels`, times `panels[p, :, :, l]`.

    The pixels have their channels last. A panel has a run for each row of the window, with its columns and channels.
    """

    inputs: ClassVar = ("pixels", "panels")
    outputs: ClassVar = ("sums",)

    kernel: tuple[int, ...]
    strides: tuple[int, ...]

    def as_call(self, operands: Sequence[Memlet], rewriter: Rewriter) -> tuple[Body, SDFG]:
        pixels, panels, sums = operands
        pixels, panels = _dense_from(2 if self.kernel[1] > 1 else 3, pixels, rewriter), _dense_from(0, panels, rewriter)
        dtype, (count, runs, length, lanes) = rewriter.data[sums.container].dtype, panels.shape
        if not lanes.is_constant:
            raise TypeError("the width of a panel must be known")
        image, row, column, _ = pixels.strides(rewriter.data[pixels.container].strides)
        numbers = *sums.shape[:3], runs, length, image, row * self.strides[0], column * self.strides[1], row, count
        function, name = _function(dtype, lanes.offset), rewriter.names.fresh("sums")
        carrier, line = rewriter.names.fresh("first"), rewriter.line
        result = Reference(dtype, sums.shape, dense_strides(sums.shape, range(4)))
        arguments: tuple[Expr | Memlet, ...] = (pixels, panels, *map(index_value, numbers))
        call = NestedSDFG(arguments, ((carrier, Reference(dtype)),), frozenset(), function.name, False, line=line)
        bind, rewriter.data[name] = Bind(name, result, Memlet.element(carrier), line=line), result
        return (*rewriter.preamble, call, bind, rewriter.fill(sums, Memlet.whole(name, sums.shape))), function


@TiledProduct.expansion("numpy")
def _multiply(node: TiledProduct, pixels: Tensor, panels: Tensor, sums: Tensor) -> None:
    if sums.size:
        windows = sliding_window_view(pixels, node.kernel, (1, 2))[:, :: node.strides[0], :: node.strides[1]]
        weights = panels.reshape((len(panels), *node.kernel, pixels.shape[3], panels.shape[3]))
        sums[...] = np.tensordot(windows, weights, ((4, 5, 3), (1, 2, 3))).reshape(sums.shape)


def _dense_from(axis: int, operand: Memlet, rewriter: Rewriter) -> Memlet:
    """The operand if it has no gaps from an axis on, or else a copy that the rewriter's preamble makes."""
    data, shape = rewriter.data[operand.container], operand.shape
    strides, wanted = operand.strides(data.strides), dense_strides(shape, range(len(shape)))
    if all(shape[k] is ONE or strides[k] is wanted[k] for k in range(axis, len(shape))):
        return operand
    copy = rewriter.array("dense", data.dtype, shape)
    rewriter.preamble += copy, rewriter.fill(whole(copy), operand)
    return whole(copy)


def _function(dtype: DType, lanes: int) -> SDFG:
    """The function for panels that are `lanes` wide. It returns a new array of the sums."""
    numbers, count = (*_EXTENTS, *_STEPS, _PANELS), symbol(_PANELS)
    terms = tuple(map(symbol, _EXTENTS[3:]))
    arguments: dict[str, Data] = {
        "pixels": Reference(dtype, transient=False),
        "panels": replace(Array.dense(dtype, (count, *terms, as_index(lanes))), transient=False),
        **dict.fromkeys(numbers, Scalar(INT64, transient=False)),
    }
    rewriter = Rewriter(Names(arguments), arguments)
    body = _Tiling(rewriter, dtype, lanes).body()
    parameters = {name: Parameter(name) for name in numbers}
    return SDFG(f"tiled_product.{dtype}x{lanes}", arguments, parameters, body, names=rewriter.names)


class _Tiling:
    """Builds the body of the function. Each window is one row of the product."""

    def __init__(self, rewriter: Rewriter, dtype: DType, lanes: int) -> None:
        self._rewriter, self._dtype, self._lanes = rewriter, dtype, lanes
        extents, self._windows = tuple(map(symbol, _EXTENTS)), rewriter.names.fresh("windows")
        windows = rewriter.data[self._windows] = Reference(dtype, extents, (*map(symbol, _STEPS), ONE))
        rewriter.preamble.append(Bind(self._windows, windows, Memlet.element("pixels")))
        self._grid, self._terms = extents[:3], extents[3:]
        self._rows = rewriter.define("rows", product(self._grid))
        self._tiles = rewriter.define("tiles", ceil_div(self._rows, _TILE_ROWS))
        self._places = rewriter.array("places", INT64, (self._rows, len(self._grid)))
        self._sums = rewriter.array("sums", dtype, (self._tiles * _TILE_ROWS, symbol(_PANELS) * lanes))

    def body(self) -> Body:
        work = self._places, self._table(), self._sums, self._tasks()
        return *self._rewriter.preamble, *work, Return(0, (whole(self._sums),))

    def _table(self) -> Node:
        """The loops that list the position of each window, which would otherwise take divisions to find."""
        rewriter = self._rewriter
        position = [rewriter.symbol("i") for _ in self._grid]
        row = flattened(position, self._grid)
        body: Body = tuple(rewriter.store(element(self._places, row, k), index) for k, index in enumerate(position))
        for counter, extent in reversed(list(zip(position, self._grid, strict=True))):
            body = (rewriter.map(counter, extent, *body),)
        return body[0]

    def _tasks(self) -> Node:
        """The map with a task for each block of rows and each panel."""
        rewriter, inside = self._rewriter, self._rewriter.with_own_preamble()
        task, tile, count = rewriter.symbol("task"), rewriter.symbol("tile"), symbol(_PANELS)
        height = rewriter.define("block_height", minimum(self._tiles, _TILES_A_BLOCK))
        block = inside.define("block", task // count)
        panel, first = inside.define("panel", task - block * count), block * _TILES_A_BLOCK
        work = self._tile((first + tile) * _TILE_ROWS, panel)
        tiles = rewriter.map(tile, minimum(height, self._tiles - first), *work)
        return rewriter.map(task, ceil_div(self._tiles, _TILES_A_BLOCK) * count, *inside.preamble, tiles)

    def _tile(self, first_row: Index, panel: Index) -> Body:
        """The nodes that multiply a few windows with one panel. They share its loads."""
        rewriter = self._rewriter.with_own_preamble()
        run, term, lane, column = map(rewriter.symbol, ("run", "term", "lane", "column"))
        weight = rewriter.read(Memlet.element("panels", [panel, run, term, lane]))
        clears, updates, stores = list[Node](), list[Node](), list[Node]()
        for row in (first_row + k for k in range(_TILE_ROWS)):
            # The last tile is filled up with the last window.
            listed = (element(self._places, minimum(row, self._rows - 1), k) for k in range(len(self._grid)))
            place = [rewriter.define("place", rewriter.read(each)) for each in listed]
            pixel = rewriter.read(Memlet.element(self._windows, [*place, run, term]))
            totals = rewriter.array("totals", self._dtype, [self._lanes])
            clears += totals, rewriter.fill(whole(totals), 0)
            updates.append(
                rewriter.store(element(totals, lane), operation("product", self._dtype, pixel, weight), "add")
            )
            stores.append(
                rewriter.store(element(self._sums, row, panel * self._lanes + column), element(totals, column))
            )
        sweep = rewriter.map(
            run, self._terms[0], rewriter.map(term, self._terms[1], rewriter.map(lane, self._lanes, *updates))
        )
        return *rewriter.preamble, *clears, sweep, rewriter.map(column, self._lanes, *stores)
