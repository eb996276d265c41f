"""Lets the lanes of a group share a running total, one element for each lane at a time."""

from sdfgjit.ir.bodies import renamed
from sdfgjit.ir.expr import Expr, Operation, Read, at_most, index_value
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.nodes import Assign, Body, Branch, Loop, Node, Tasklet
from sdfgjit_cuda.nodes import LANE, LANES, Prefix, Scan
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import is_value
from sdfgjit_cuda.passes.schedules.updates import identity


def term_of(prefix: Prefix, context: Context) -> tuple[Body, Expr] | None:
    """What a trip combines the carry with, after the values for that, if it is known before the loop has run."""
    stored, late, values = context.memory(prefix.writes), {prefix.carry.container}, list[Node]()

    def is_early(node: Node) -> bool:
        return late.isdisjoint(node.reads | node.symbols) and stored.isdisjoint(context.memory(node.reads))

    for node in prefix.body:
        if isinstance(node, Tasklet) and node.output is prefix.carry and isinstance(node.value, Operation):
            first, second = node.value.operands
            term = second if first is Read(first.dtype, prefix.carry) else first
            return (tuple(values), term) if is_early(Tasklet(prefix.carry, term)) else None
        if is_value(node, context) and is_early(node):
            values.append(node)
        else:
            late |= node.writes | node.defines
    return None


def across_lanes(prefix: Prefix, context: Context) -> Node | None:
    if not (found := term_of(prefix, context)):
        return None
    (values, term), line, tile = found, prefix.line, context.symbol("tile")
    own, is_inside = context.scalar("own", term.dtype), at_most(symbol(prefix.symbol) + 1, prefix.stop)
    body = (
        Assign(prefix.symbol, index_value(prefix.start + tile * LANES + LANE), line=line),
        Tasklet(own, identity(prefix.wcr, term.dtype), line=line),
        Branch(is_inside, (*values, Tasklet(own, term, line=line)), line=line),
        Scan(own, prefix.wcr, prefix.carry, line=line),
        Branch(is_inside, renamed(prefix.body, prefix.carry.container, own.container), line=line),
    )
    return Loop(str(tile), ZERO, (prefix.extent + LANES - 1) // LANES, body, line=line)
