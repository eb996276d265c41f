"""Wavefronts: several rows of a two-dimensional recurrence run as a diagonal front, each a column behind the last.

Their chains of dependent operations then overlap in the processor. The rows are unrolled, and the copies of the inner
loop are shifted and overlaid. With two rows:

    loop i in 0:n:            ->    loop rows in 0:n // 2:
      loop j in 0:m:                  loop front in 0:m + 1:
        update(i, j)                    if front < m:   update(2*rows, front)
                                        if 1 <= front:  update(2*rows + 1, front - 1)
                                    loop i in 2*(n // 2):n: ...
"""

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import body_cost
from sdfgjit.ir.bodies import as_loop, find
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Bind, Body, Loop, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import overlay, shift, unroll
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside


def form_wavefronts(context: PassContext) -> SDFG:
    """The pass Wavefronts."""

    def as_front(copies: list[Body]) -> Body:
        front = context.names.fresh("front")
        sweeps = [shift(columns, lag, front) for lag, (columns,) in enumerate(copies) if isinstance(columns, Loop)]
        return (as_loop(overlay(sweeps)[0]),)

    def rewrite(rows: Loop, outside: Outside) -> Body:
        match rows.body:
            case (Loop() as columns,) if columns.is_innermost:
                require(not (rows.extent.is_constant or columns.extent.is_constant), "an extent is constant")
            case _:
                return (rows,)
        require(_float_operations(columns.body) >= tuning.WAVEFRONT_MIN_CHAIN, "a trip has too little latency to hide")
        require(body_cost(columns.body) <= tuning.WAVEFRONT_MAX_WORK, "a trip keeps the processor busy by itself")
        require_plain(rows, LibraryCall, Bind, Alloc)
        require(rows.symbol not in columns.range_symbols, "its rows differ in length")
        private = rows.writes - outside
        is_far = context.dependences.conflict(columns.body, columns.body, [(rows, "<"), (columns, 1)], private)
        require(not is_far, "a row may depend on an earlier one more than a column away")
        return unroll(rows, tuning.WAVEFRONT_ROWS, context.names.fresh("rows"), private, context.names, as_front)

    return context.rewrite_scopes(Loop, rewrite)


def _float_operations(body: Body) -> int:
    return sum(part.dtype.kind in "fc" for node in find(Tasklet, body) for part in node.value.operations)
