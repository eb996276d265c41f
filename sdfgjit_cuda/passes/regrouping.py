"""Makes maps of the loops that one thread would take too long over, and that need not keep their order."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.expr import Operation, operation
from sdfgjit.ir.nodes import Loop, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.scopes import Outside

_EXTREMES = {"greater": "maximum", "greater_equal": "maximum", "less": "minimum", "less_equal": "minimum"}


def regroup_loops(context: PassContext) -> SDFG:
    """The SDFG with loops that take Python's `max` or `min` of integers turned into maps, where that is legal."""

    def rewrite(loop: Loop, outside: Outside) -> Iterable[Node]:
        new = loop.with_bodies(lambda body: rewrite_nodes(body, with_extreme))
        return (loop if new is loop else as_map(new, outside, context.dependences, may_regroup=False),)

    return context.rewrite_scopes(Loop, rewrite)


def with_extreme(node: Node) -> Iterable[Node]:
    """Python's `max` and `min` are traced as choices, which for integers are the same as NumPy's."""
    match node:
        case Tasklet(value=Operation(name="select", operands=(Operation() as test, *sides), dtype=dtype)):
            if dtype.kind in "iu" and test.name in _EXTREMES and list(test.operands) == sides:
                return (replace(node, value=operation(_EXTREMES[test.name], dtype, *sides)),)
    return (node,)
