"""LoopToMap: a loop with independent trips becomes a map, and an update that may be regrouped becomes a WCR.

    loop i in 0:n:                  ->    map i in 0:n:
      b[i] = a[i] + 1                       b[i] = a[i] + 1
      total = total + a[i]                  total <add>= a[i]

Integer updates may always be regrouped, and floating-point ones under `prange` or `fastmath`.
"""

from sdfgjit.ir.nodes import Body, Loop
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.scopes import Outside


def loops_to_maps(context: PassContext) -> SDFG:
    """The pass LoopToMap."""

    def rewrite(loop: Loop, outside: Outside) -> Body:
        independent = as_map(loop, outside, context.dependences, context.fastmath)
        context.note(loop, "its trips are independent, so it is a map")
        return (independent,)

    return context.rewrite_scopes(Loop, rewrite)
