"""Makes maps of the loops that one thread would take too long over, and that need not keep their order."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.expr import Operation, operation
from sdfgjit.ir.nodes import Loop, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.loops.loop_to_map import as_map
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each

_EXTREMES = {"greater": "maximum", "greater_equal": "maximum", "less": "minimum", "less_equal": "minimum"}


def regroup_loops(sdfg: SDFG) -> SDFG:
    """The SDFG with loops that take Python's `max` or `min` of integers turned into maps, where that is legal."""
    dependences = Dependences(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Loop):
            loop = node.with_bodies(lambda body: rewrite_nodes(body, with_extreme))
            if loop is not node:
                return (as_map(loop, outside, dependences, may_regroup=False) or node,)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def with_extreme(node: Node) -> Iterable[Node]:
    """Python's `max` and `min` are traced as choices, which for integers are the same as NumPy's."""
    match node:
        case Tasklet(value=Operation(name="select", operands=(Operation() as test, *sides), dtype=dtype)):
            if dtype.kind in "iu" and test.name in _EXTREMES and list(test.operands) == sides:
                return (replace(node, value=operation(_EXTREMES[test.name], dtype, *sides)),)
    return (node,)
