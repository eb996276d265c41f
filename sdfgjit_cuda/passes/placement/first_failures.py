"""Makes a map that can raise several classes of exception raise that of its lowest failing iteration, as Python would.

A kernel reports whichever failure comes first in time, which will do where all are of one class. Otherwise the map
only sets a flag, and a loop then finds the first failure:

    map i in 0:N:                         map i in 0:N:
      check ... else ValueError             if either check fails:  has_failed <logical_or>= True
      check ... else IndexError     ->      else:  y[i] = ...
      y[i] = ...                          if has_failed:
                                            loop i in 0:N:  both checks
"""

from sdfgjit.ir.bodies import as_loop, walk
from sdfgjit.ir.nodes import Body, Check, Map, Node, Outcome, Raise
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.deferred_checks import deferral
from sdfgjit_cuda.passes.rewriter import GpuRewriter


def order_failures(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def rewrite(node: Node) -> Body | None:
        if not isinstance(node, Map) or len(_exceptions(node)) < 2:
            return None
        if deferred := deferral(node, context.sdfg, lambda name: context.aliases.sharing((name,))):
            return deferred
        context.refuse(node, "it may raise several classes of exception, and its checks cannot be run again")
        return rewriter.rewrite_outermost((as_loop(node),), rewrite)

    return rewriter.apply(rewrite)


def _exceptions(node: Map) -> set[type[BaseException]]:
    failures = (each.failure for each in walk(node.body) if isinstance(each, (Check, Raise)))
    return {failure.exception for failure in failures if failure.outcome is Outcome.RAISE}
