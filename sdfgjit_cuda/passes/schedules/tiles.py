"""What the kernels with tiles in shared memory have in common. A block takes one tile of rows and columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sdfgjit.analysis.cost import step_cost
from sdfgjit.analysis.extents import trip_count
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import Expr, at_most
from sdfgjit.ir.index import Index, as_index, ceil_div, minimum
from sdfgjit.ir.nodes import Alloc, Body, Counted, Node
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import BLOCK_THREADS, GROUP, GROUPS, LANE, SHARED, Kernel, Spread, Unrolled
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import unravelled
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.kernels import launched


class Side(NamedTuple):
    """Scopes that count as one axis, which is cut into tiles of `size`. `tile` is the symbol for the present one."""

    scopes: Sequence[Counted]
    size: int
    tile: Index

    @property
    def extent(self) -> Index:
        return trip_count(self.scopes)

    @property
    def tiles(self) -> Index:
        return ceil_div(self.extent, self.size)

    def at(self, offset: Index, body: Body, rewriter: GpuRewriter) -> Body:
        """Return what runs the body for one place in the tile, if the axis is that long."""
        place = self.tile * self.size + offset
        before, body = unravelled(self.scopes, place, body, rewriter)
        return *before, rewriter.branch(at_most(place + 1, self.extent), *body)


def sweep(slow: Side, fast: Side, visit: Callable[[Index, Index], Body], rewriter: GpuRewriter) -> Node:
    """Return the loop in which a block's threads visit each place of a tile once, neighbours along `fast`."""
    turn, rows_per_turn = rewriter.symbol("turn"), BLOCK_THREADS // fast.size
    body = visit(turn * rows_per_turn + LANE // fast.size, LANE % fast.size)
    return rewriter.loop(turn, slow.size // rows_per_turn, *body, kind=Unrolled)


def staged(value: Expr, down: Side, across: Side, rewriter: GpuRewriter) -> tuple[Alloc, Node]:
    """Return a tile of a value, and what fills it in the order of the value's memory. Where there is none, it has 0."""
    own = rewriter.scalar("staged", value.dtype)
    # With the extra column, a warp can read a column from 32 different banks.
    tile = rewriter.array("tile", value.dtype, [down.size, across.size + 1], storage=Storage.STACK, location=SHARED)
    load = rewriter.branch(rewriter.in_bounds(*value.reads), rewriter.store(own, value))

    def fill(row: Index, column: Index) -> Body:
        if_real = down.at(row, across.at(column, (load,), rewriter), rewriter)
        return rewriter.store(own, 0), *if_real, rewriter.store(element(tile, row, column), own)

    def cost(side: Side) -> tuple[bool, int]:
        steps = [step_cost(each, side.scopes[-1].symbol, rewriter.data) for each in value.reads]
        return not any(steps), sum(steps)

    if cost(down) < cost(across):
        return tile, sweep(across, down, lambda column, row: fill(row, column), rewriter)
    return tile, sweep(down, across, fill, rewriter)


def tiled_kernel(maps: Sequence[Counted], down: Side, across: Side, body: Body, rewriter: GpuRewriter) -> Body:
    """Return a kernel in which a block runs the body for each tile, and for each iteration of the other `maps`."""
    rewriter, item = rewriter.at(down.scopes[0].line).with_own_preamble(), rewriter.symbol("item")
    batch = [each for each in maps if each not in (*down.scopes, *across.scopes)]
    grid = [*batch, rewriter.map(down.tile, down.tiles), rewriter.map(across.tile, across.tiles)]
    tiles = rewriter.define("tiles", trip_count(grid))
    before, body = unravelled(grid, item, body, rewriter)
    body = (*before, Spread(str(item), GROUP, tiles, body, GROUPS, line=rewriter.line))
    groups = minimum(tiles, tuning.MAX_GROUPS)
    return launched(Kernel(groups, as_index(BLOCK_THREADS), BLOCK_THREADS, body, line=rewriter.line), rewriter)
