"""Replaces a size by its value where the guards allow only one, as after `for i in range(9): f[i] += w[i]`."""

from collections.abc import Iterator
from dataclasses import replace

from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import Expr, Operation, index_of
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.nodes import Check
from sdfgjit.ir.sdfg import SDFG


def fix_known_extents(sdfg: SDFG) -> SDFG:
    lowest: dict[str, int] = {}
    highest: dict[str, int] = {}
    for fact in (fact for node in sdfg.prologue if isinstance(node, Check) for fact in _nonnegative(node.condition)):
        match fact.terms:
            case (((str(name),), 1),):
                lowest[name] = max(-fact.offset, lowest.get(name, -fact.offset))
            case (((str(name),), -1),):
                highest[name] = min(fact.offset, highest.get(name, fact.offset))
    values = {
        name: as_index(low) for name, low in lowest.items() if low == highest.get(name) and name in sdfg.parameters
    }
    if not values:
        return sdfg
    arguments = {name: data.substitute(values) for name, data in sdfg.arguments.items()}
    return replace(sdfg, arguments=arguments, body=substitute(sdfg.body, values))


def _nonnegative(condition: Expr) -> Iterator[Index]:
    """Indices that are at least zero where the condition holds."""
    if isinstance(condition, Operation) and condition.name in ("less_equal", "equal"):
        left, right = map(index_of, condition.operands)
        if left and right:
            yield right - left
            if condition.name == "equal":
                yield left - right
