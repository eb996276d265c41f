"""CacheTiling: square tiles for two maps that walk one array along its rows and another down its columns.

Each cache line is then used whole.

    map i in 0:n:              ->    map i.tile in 0:ceil_div(n, 32):
      map j in 0:m:                    map j.tile in 0:ceil_div(m, 32):
        b[i, j] = a[j, i]                map i in 32*i.tile:min(32*i.tile + 32, n):
                                           map j in 32*j.tile:min(32*j.tile + 32, m):
                                             b[i, j] = a[j, i]
"""

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import FAR, is_short, step_cost
from sdfgjit.ir.nodes import Body, Map
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.reordering import tile


def tile_for_cache(context: PassContext) -> SDFG:
    """The pass CacheTiling."""
    lines = context.machine.l1_bytes // tuning.CACHE_LINE_BYTES
    size = max(lines // tuning.CACHE_TILE_L1_DIVISOR, tuning.CACHE_TILE_MIN)

    def rewrite(outer: Map) -> Body:
        match outer.body:
            case (Map() as inner,) if inner.is_innermost and not outer.uses_threads:
                steps = ([step_cost(a.memlet, x.symbol, context.data) for x in (outer, inner)] for a in accesses(inner))
                require([1, FAR] in steps, "it walks no array down its columns")
                require(not any(is_short(scope.extent, size) for scope in (outer, inner)), "a side fits one tile")
                return tile(outer, [size, size], context.names)
        return (outer,)

    return context.rewrite_nodes(Map, rewrite)
