"""Runs several rows of a two-dimensional recurrence as a diagonal front, each one column behind the row above.

Their chains of dependent operations then overlap in the processor.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import body_cost
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, walk
from sdfgjit.ir.expr import Operation, all_of, at_most
from sdfgjit.ir.index import ZERO, maximum, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Body, Branch, Loop, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, private_copy, rewrite_each

_ROWS = 4
# A shorter chain of floating-point operations is over before the next row could start.
_LEAST_CHAIN = 4
_DEAREST_BODY = 100


def form_wavefronts(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        match node:
            case Loop(body=(Loop() as inner,)) if is_worthwhile(node, inner):
                if is_legal(node, inner, private := node.writes - outside, dependences):
                    return _skewed(node, inner, private, sdfg)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_legal(rows: Loop, columns: Loop, private: frozenset[str], dependences: Dependences) -> bool:
    """No row may depend on an earlier one further than one column away."""
    if rows.raises or rows.jumps or rows.contains(LibraryNode, nodes.Bind, nodes.Alloc):
        return False
    if rows.symbol in columns.range_symbols:
        return False
    return not dependences.conflict(columns.body, columns.body, [(rows, "<"), (columns, 1)], private)


def is_worthwhile(rows: Loop, columns: Loop) -> bool:
    if leaves((columns,)) != [columns] or any(loop.extent.is_constant for loop in (rows, columns)):
        return False
    values = (node.value for node in walk(columns.body) if isinstance(node, Tasklet))
    chain = sum(isinstance(part, Operation) and part.dtype.kind in "fc" for value in values for part in value.walk())
    return chain >= _LEAST_CHAIN and body_cost(columns.body) <= _DEAREST_BODY


def _skewed(rows: Loop, columns: Loop, private: frozenset[str], sdfg: SDFG) -> Body:
    group, front = symbol(sdfg.names.fresh("rows")), symbol(sdfg.names.fresh("front"))
    groups, steps = maximum(rows.extent, 0) // _ROWS, []
    for k in range(_ROWS):
        values = {rows.symbol: rows.start + group * _ROWS + k, columns.symbol: front - k}
        is_inside = all_of(at_most(columns.start, front - k), at_most(front - k + 1, columns.stop))
        steps.append(Branch(is_inside, private_copy(columns.body, values, private, sdfg.names), line=columns.line))
    sweep = Loop(str(front), columns.start, columns.stop + (_ROWS - 1), tuple(steps), line=columns.line)
    return Loop(str(group), ZERO, groups, (sweep,), line=rows.line), replace(rows, start=rows.start + groups * _ROWS)
