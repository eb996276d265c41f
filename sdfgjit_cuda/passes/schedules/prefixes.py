"""Lets the lanes of a group share a running total, one trip for each lane at a time.

    prefix i in 0:N:               loop tile in 0:ceil(N / #lanes):
      carry = carry + x[i]           i := tile*#lanes + #lane
      out[i] = carry         ->      own = x[i], or 0 beyond N
                                     scan own across lanes with add, from carry
                                     if i < N:
                                       own = own + x[i]
                                       out[i] = own

The scan gives each lane the total before its own trip, which the lane then runs as it was written.
"""

from sdfgjit.ir.bodies import renamed
from sdfgjit.ir.expr import Expr, Operation, Read, at_most
from sdfgjit.ir.index import ceil_div, symbol
from sdfgjit.ir.nodes import Body, Node, Tasklet
from sdfgjit_cuda.nodes import LANE, LANES, Prefix, Scan
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.updates import identity


def term_of(prefix: Prefix, rewriter: GpuRewriter) -> tuple[Body, Expr] | None:
    """Return the definitions that a trip's term needs, and that term; or None if it depends on earlier trips."""
    stored, definitions = rewriter.memory(prefix.writes), list[Node]()
    late = {prefix.carry.container}  # The scalars and symbols that are known only once the earlier trips have run.

    def is_early(node: Node) -> bool:
        return late.isdisjoint(node.reads | node.symbols) and stored.isdisjoint(rewriter.memory(node.reads))

    for node in prefix.body:
        if isinstance(node, Tasklet) and node.output is prefix.carry and isinstance(node.value, Operation):
            first, second = node.value.operands
            term = second if first is Read(first.dtype, prefix.carry) else first
            return (tuple(definitions), term) if is_early(Tasklet(prefix.carry, term)) else None
        if rewriter.is_value(node) and is_early(node):
            definitions.append(node)
        else:
            late |= node.writes | node.defines
    return None


def across_lanes(prefix: Prefix, rewriter: GpuRewriter) -> Node | None:
    """Return the loop that each lane runs, or None if the terms are not known beforehand."""
    found = term_of(prefix, rewriter)
    if not found:
        return None
    definitions, term = found
    tile, own = rewriter.symbol("tile"), rewriter.scalar("own", term.dtype)
    trip = symbol(prefix.symbol)
    is_inside = at_most(trip + 1, prefix.stop)
    return rewriter.loop(
        tile,
        ceil_div(prefix.extent, LANES),
        rewriter.assign(trip, prefix.start + tile * LANES + LANE),
        rewriter.store(own, identity(prefix.wcr, term.dtype)),
        rewriter.branch(is_inside, *definitions, rewriter.store(own, term)),
        Scan(own, prefix.wcr, prefix.carry, line=prefix.line),
        rewriter.branch(is_inside, *renamed(prefix.body, prefix.carry.container, own.container)),
    )
