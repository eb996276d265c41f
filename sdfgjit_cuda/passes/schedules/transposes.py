"""Schedules a nest that reads along one axis and stores along another. The reads pass through shared memory.

    map i in 0:M:                   kernel, a block for each tile of 32 x 32:
      map j in 0:N:                   tile[r, c] = a[j, i], with neighbouring threads along i
        out[i, j] = a[j, i]   ->      barrier
                                      out[i, j] = tile[r, c], with neighbouring threads along j
                                      barrier

Both the loads and the stores of a warp are then adjacent in memory.
"""

from collections.abc import Callable
from functools import partial

from sdfgjit.analysis.cost import FAR, step_cost
from sdfgjit.ir.bodies import redirect
from sdfgjit.ir.expr import FALSE, Expr, all_of, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, State, While
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import WARP, Barrier
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Nest
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.tiles import Side, staged, sweep, tiled_kernel
from sdfgjit_cuda.passes.widths import native_lanes


def transposition(nest: Nest, rewriter: GpuRewriter) -> tuple[Expr, Callable[[], Body]] | None:
    """Return the condition that tiles pay for a nest without conflicts, and what makes their kernel; or None."""
    whole = State(nest.body)
    if whole.contains(Counted, While, Alloc) or whole.raises or native_lanes(nest.body):
        return None
    found, changed = rewriter.array_accesses(nest.body), rewriter.memory(whole.writes)
    stores = [each.memlet for each in found if each.is_write]
    unchanged = dict.fromkeys(each.memlet for each in found if not changed & rewriter.memory([each.memlet.container]))
    reads = [each for each in unchanged if each.symbols.isdisjoint(whole.defines) and not each.shape]

    def step(memlet: Memlet, scope: Counted) -> int:
        return step_cost(memlet, scope.symbol, rewriter.data)

    for columns in nest.maps:
        if {step(store, columns) for store in stores} != {1}:
            continue
        for rows in reversed(nest.maps):
            crossing = [each for each in reads if step(each, columns) == FAR and step(each, rows) == 1]
            is_wide = all_of(at_most(WARP // 2, rows.extent), at_most(WARP // 2, columns.extent))
            item_bytes = sum(rewriter.read(each).dtype.itemsize for each in crossing)
            if crossing and item_bytes <= tuning.MAX_TILE_ITEM_BYTES and is_wide is not FALSE:
                return is_wide, partial(_kernel, nest, rows, columns, crossing, rewriter.at(rows.line))
    return None


def _kernel(nest: Nest, rows: Counted, columns: Counted, crossing: list[Memlet], rewriter: GpuRewriter) -> Body:
    """Return the kernel, with a tile for each of the `crossing` reads."""
    down, across = (Side([each], WARP, rewriter.symbol("tile")) for each in (rows, columns))
    tiles = {each: staged(rewriter.read(each), down, across, rewriter) for each in crossing}

    def compute(row: Index, column: Index) -> Body:
        body, places = nest.guarded, {old: element(tile, row, column) for old, (tile, _) in tiles.items()}
        for name in {each.container for each in crossing}:
            body = redirect(body, name, lambda memlet: places.get(memlet, memlet))
        return down.at(row, across.at(column, body, rewriter), rewriter)

    filling = (node for pair in tiles.values() for node in pair)
    body = *filling, Barrier(), sweep(down, across, compute, rewriter), Barrier()
    return tiled_kernel(nest.maps, down, across, body, rewriter)
