"""Turns a loop that takes Python's `max` or `min` of integers into a reduction.

    loop i in 0:N:                                              map i in 0:N:
      best[0] = select(x[i] > best[0], x[i], best[0])     ->      best[0] <maximum>= x[i]

The core leaves such a loop alone, since a CPU runs it fast enough. One thread of a GPU does not.
"""

from dataclasses import replace

from sdfgjit.ir.bodies import rewrite_kind
from sdfgjit.ir.expr import Operation, operation
from sdfgjit.ir.nodes import Body, Loop, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.scopes import Outside

_EXTREMA = {"greater": "maximum", "greater_equal": "maximum", "less": "minimum", "less_equal": "minimum"}


def reduce_extrema(context: PassContext) -> SDFG:
    def rewrite(loop: Loop, outside: Outside) -> Body:
        new = loop.with_bodies(with_extrema)
        return (loop if new is loop else as_map(new, outside, context.dependences, may_regroup=False),)

    return context.rewrite_scopes(Loop, rewrite)


def with_extrema(body: Body) -> Body:
    """Return the body with `maximum` or `minimum` for each choice of the greater or lesser of two integers.

    Python's `max` and `min` are traced as such choices, since they differ from NumPy's for NaN.
    """

    def rewrite(node: Tasklet) -> Body:
        match node:
            case Tasklet(value=Operation(name="select", operands=(Operation() as test, *sides), dtype=dtype)):
                if dtype.kind in "iu" and test.name in _EXTREMA and list(test.operands) == sides:
                    return (replace(node, value=operation(_EXTREMA[test.name], dtype, *sides)),)
        return (node,)

    return rewrite_kind(body, Tasklet, rewrite)
