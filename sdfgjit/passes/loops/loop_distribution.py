"""LoopDistribution: splits a loop where that frees one part from the other's recurrence, so that it can become a map.

loop i in 1:n:                  ->    loop i in 1:n:
  b[i] = c[i] * c[i]                    b[i] = c[i] * c[i]
  a[i] = a[i] + a[i - 1]              loop i in 1:n:
                                        a[i] = a[i] + a[i - 1]
"""

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import stores_in
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Loop
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require_plain
from sdfgjit.passes.primitives.reordering import distribute
from sdfgjit.passes.primitives.scopes import Outside


def distribute_loops(context: PassContext) -> SDFG:
    """The pass LoopDistribution."""

    def rewrite(loop: Loop, outside: Outside) -> Body:
        if len(loop.body) > tuning.DISTRIBUTION_MAX_NODES:
            context.refuse(loop, "its body is too long")
            return (loop,)
        private = loop.writes - outside
        for cut in range(1, len(loop.body)):
            parts = loop.body[:cut], loop.body[cut:]
            if any(_is_held_back(part, loop, private, context.dependences) for part in parts):
                with context.attempt(loop):
                    require_plain(loop, LibraryCall)
                    copies = sum(distribute(loop, parts, private, context.dependences), ())
                    return tuple(new for each in copies if isinstance(each, Loop) for new in rewrite(each, outside))
        return (loop,)

    return context.rewrite_scopes(Loop, rewrite)


def _is_held_back(part: Body, loop: Loop, private: frozenset[str], dependences: Dependences) -> bool:
    """Whether a part fills an array by independent trips, in a loop that as a whole has to stay in order."""
    stores = [store.memlet for store in stores_in(part) if store.memlet.container not in private]
    if not stores or not all(loop.symbol in memlet.symbols for memlet in stores):
        return False
    return not dependences.carries([loop], part, private) and dependences.carries([loop], loop.body, private)
