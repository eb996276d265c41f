"""Makes a map that can raise several kinds of exception raise that of its lowest failing iteration, as Python would.

A kernel reports whichever failure comes first in time. That will do where all are of one kind.
"""

from collections.abc import Iterable

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Body, Check, Map, Node, Outcome, Raise
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.deferred_checks import deferral
from sdfgjit_cuda.passes.schedules.lanes import as_loop


def order_failures(sdfg: SDFG) -> SDFG:
    aliases = Aliases(sdfg)

    def visit(body: Body) -> Iterable[Node]:
        for node in body:
            if not isinstance(node, Map) or len(_exceptions(node)) < 2:
                yield node.with_bodies(visit)
            else:
                yield from deferral(node, sdfg, lambda name: aliases.sharing((name,))) or visit((as_loop(node),))

    return sdfg.with_body(tuple(visit(sdfg.body)))


def _exceptions(node: Map) -> set[type[BaseException]]:
    failures = (each.failure for each in walk(node.body) if isinstance(each, (Check, Raise)))
    return {failure.exception for failure in failures if failure.outcome is Outcome.RAISE}
