"""Where a nest reads along one axis and stores along another, the reads pass through shared memory."""

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import FAR, step_cost
from sdfgjit.ir.bodies import redirect
from sdfgjit.ir.expr import FALSE, Expr, Read, all_of, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, State, While
from sdfgjit_cuda.nodes import WARP, Barrier
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import Nest
from sdfgjit_cuda.passes.schedules.lanes import native_lanes
from sdfgjit_cuda.passes.schedules.tiles import MOST_ITEM_BYTES, Side, staged, sweep, tiled_kernel


def transposition(nest: Nest, context: Context) -> tuple[Expr, Body] | None:
    """When tiles pay, and the kernel. The nest has no conflicts."""
    whole = State(nest.body)
    if whole.contains(Counted, While, Alloc) or whole.raises or native_lanes(nest.body):
        return None
    found = [access for access in accesses_in(nest.body) if not context.is_scalar(access.memlet.container)]
    stores, changed = [each.memlet for each in found if each.is_write], context.memory(whole.writes)
    reads = [each.memlet for each in found if changed.isdisjoint(context.memory([each.memlet.container]))]
    reads = [each for each in dict.fromkeys(reads) if each.symbols.isdisjoint(whole.defines) and not each.shape]

    def step(memlet: Memlet, scope: Counted) -> int:
        return step_cost(memlet, scope.symbol, context.data)

    for columns in (each for each in nest.maps if stores and all(step(store, each) == 1 for store in stores)):
        for rows in reversed(nest.maps):
            crossing = [each for each in reads if step(each, columns) == FAR and step(each, rows) == 1]
            is_wide = all_of(*(at_most(WARP // 2, each.extent) for each in (rows, columns)))
            size = sum(context.data[each.container].dtype.itemsize for each in crossing)
            if 0 < size <= MOST_ITEM_BYTES and is_wide is not FALSE:
                return is_wide, _kernel(nest, rows, columns, crossing, context)
    return None


def _kernel(nest: Nest, rows: Counted, columns: Counted, crossing: list[Memlet], context: Context) -> Body:
    down, across = (Side([each], WARP, context.symbol("tile")) for each in (rows, columns))
    tiles = {each: staged(Read(context.data[each.container].dtype, each), down, across, context) for each in crossing}

    def compute(row: Index, column: Index) -> Body:
        body, places = (
            nest.guarded,
            {old: Memlet.element(new.container, [row, column]) for old, (new, _) in tiles.items()},
        )
        for name in dict.fromkeys(each.container for each in crossing):
            body = redirect(body, name, lambda memlet: places.get(memlet, memlet))
        return down.at(row, across.at(column, body, context), context)

    body = (
        *(node for pair in tiles.values() for node in pair),
        Barrier(),
        sweep(down, across, compute, context),
        Barrier(),
    )
    return tiled_kernel([each for each in nest.maps if each not in (rows, columns)], (down, across), body, context)
