"""KnownExtents: a size is replaced by its value where the guards allow only one. It refuses nothing.

    guard 2 <= n           ->    guard 2 <= n
    guard n <= 2                 guard n <= 2
    loop i in 0:n: ...           loop i in 0:2: ...

The tracer does this itself for a guard of equality. Here the two bounds may come from different statements.
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import Expr, Operation, index_of
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.nodes import Check
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext


def fix_known_extents(context: PassContext) -> SDFG:
    """The pass KnownExtents."""
    sdfg = context.sdfg
    lowest: dict[str, int] = {}
    highest: dict[str, int] = {}
    for fact in (fact for node in sdfg.prologue if isinstance(node, Check) for fact in _nonnegative(node.condition)):
        match fact.terms:
            case (((str(name),), 1),):
                lowest[name] = max(-fact.offset, lowest.get(name, -fact.offset))
            case (((str(name),), -1),):
                highest[name] = min(fact.offset, highest.get(name, fact.offset))
    known = (name for name, low in lowest.items() if low == highest.get(name) and name in sdfg.parameters)
    values = {name: as_index(lowest[name]) for name in known}
    arguments = {name: data.substitute(values) for name, data in sdfg.arguments.items()}
    sdfg = sdfg.with_body(substitute(sdfg.body, values))
    return sdfg if arguments == sdfg.arguments else replace(sdfg, arguments=arguments)


def _nonnegative(condition: Expr) -> Iterator[Index]:
    """Indices that are at least zero where the condition holds."""
    if isinstance(condition, Operation) and condition.name in ("less_equal", "equal"):
        left, right = map(index_of, condition.operands)
        if left and right:
            yield right - left
            if condition.name == "equal":
                yield left - right
