"""DeadCode: removes what no result, argument, check, callback or jump depends on. It refuses nothing.

alloc unused: float64[n]       ->    map i in 0:n:
map i in 0:n:                          a[i] = a[i] + 1.0
  unused[i] = a[i] * a[i]
map i in 0:n:
  a[i] = a[i] + 1.0
"""

from sdfgjit.analysis.slicing import live_nodes, restricted
from sdfgjit.ir.bodies import outermost_maps
from sdfgjit.ir.nodes import PYTHON
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext


def remove_dead_code(context: PassContext) -> SDFG:
    """The pass DeadCode."""
    sdfg = context.sdfg
    live = live_nodes(sdfg.body, context.aliases, sdfg.external | context.aliases.roots(PYTHON))
    for node in outermost_maps(sdfg.body):
        if node not in live:
            context.note(node, "removed, since nothing uses its result")
    return sdfg.with_body(restricted(sdfg.body, live))
