"""What the kernels with tiles in shared memory have in common. A block takes one tile of rows and columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sdfgjit.analysis.cost import step_cost
from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import DType, Storage
from sdfgjit.ir.expr import Expr, Read, at_most, constant
from sdfgjit.ir.index import ZERO, Index, as_index, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import BLOCK_THREADS, GROUP, GROUPS, LANE, SHARED, Kernel, Spread, Unrolled
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.nests import unravelled
from sdfgjit_cuda.passes.schedules.kernels import MOST_GROUPS, launched

# Tiles of about a thousand elements with items this large in all stay under the 48 KiB that a block may declare.
MOST_ITEM_BYTES = 32


@dataclass(frozen=True)
class Side:
    """Scopes that count as one axis, which is cut into tiles. `tile` is the symbol for the present one."""

    scopes: Sequence[Counted]
    size: int
    tile: Index

    @property
    def extent(self) -> Index:
        return volume(each.extent for each in self.scopes)

    @property
    def tiles(self) -> Index:
        return (self.extent + (self.size - 1)) // self.size

    def at(self, offset: Index, body: Body, context: Context) -> Body:
        """Runs the body for a place in the tile, if the axis is that long."""
        place = self.tile * self.size + offset
        before, body = unravelled(self.scopes, place, body, context)
        return (*before, Branch(at_most(place + 1, self.extent), body, line=self.scopes[0].line))


def sweep(slow: Side, fast: Side, visit: Callable[[Index, Index], Body], context: Context) -> Node:
    """The block's threads visit each place of a tile once, neighbours along `fast`."""
    turn, rows = context.symbol("turn"), BLOCK_THREADS // fast.size
    body = visit(turn * rows + LANE // fast.size, LANE - LANE // fast.size * fast.size)
    return Unrolled(str(turn), ZERO, as_index(slow.size // rows), body, line=slow.scopes[0].line)


def staged(value: Expr, down: Side, across: Side, context: Context) -> tuple[Alloc, Node]:
    """A tile of a value, and what fills it in the order of the value's memory. Where there is none, it has 0."""
    line, own = down.scopes[0].line, context.scalar("staged", value.dtype)
    # With the extra column, a warp can read a column from 32 different banks.
    tile = local_array("tile", value.dtype, down.size, across.size + 1, context, line, SHARED)
    load = Branch(context.exist(value.reads), (Tasklet(own, value, line=line),), line=line)

    def fill(row: Index, column: Index) -> Body:
        return (
            Tasklet(own, constant(0, value.dtype), line=line),
            *down.at(row, across.at(column, (load,), context), context),
            Tasklet(Memlet.element(tile.container, [row, column]), Read(value.dtype, own), line=line),
        )

    def cost(side: Side) -> tuple[bool, int]:
        steps = [step_cost(each, side.scopes[-1].symbol, context.data) for each in value.reads]
        return not any(steps), sum(steps)

    if cost(down) < cost(across):
        return tile, sweep(across, down, lambda column, row: fill(row, column), context)
    return tile, sweep(down, across, fill, context)


def local_array(
    hint: str,
    dtype: DType,
    rows: int,
    columns: int,
    context: Context,
    line: SourceLine | None,
    location: tuple[tuple[str, str], ...] = (),
) -> Alloc:
    node = context.allocate(hint, dtype, [as_index(rows), as_index(columns)], line, location=location)
    return replace(node, data=replace(node.data, storage=Storage.STACK))


def tiled_kernel(batch: Sequence[Counted], sides: Sequence[Side], body: Body, context: Context) -> Body:
    line = sides[0].scopes[0].line
    host, flat = Definitions(context.names, line), context.symbol("item")
    maps = [*batch, *(Map(str(side.tile), ZERO, side.tiles, ()) for side in sides)]
    total = host.define("tiles", volume(each.extent for each in maps))
    before, body = unravelled(maps, flat, body, context)
    body = (*before, Spread(str(flat), GROUP, total, body, GROUPS, line=line))
    return launched(Kernel(minimum(total, MOST_GROUPS), as_index(BLOCK_THREADS), BLOCK_THREADS, body, line=line), host)
