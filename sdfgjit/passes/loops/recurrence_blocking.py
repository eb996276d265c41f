"""RecurrenceBlocking: blocks a loop in which each trip sums over the results of all earlier ones, as in a solve.

The terms from before a block are known when it starts. For the whole block they are a product of a matrix and a vector,
which can be reordered, tiled and run on threads. Only the few terms from within the block stay in the recurrence.

    loop i in 0:n:                          ->    loop block in 0:ceil_div(n, 32):
      total = 0.0                                   map i in the block:
      map k in 0:i:                                   map k in 0:32*block:
        total <add>= a[i, k] * x[k]                     ahead[i - 32*block] <add>= a[i, k] * x[k]
      x[i] = x[i] - total                           loop i in the block:
                                                      total = 0.0
                                                      total <add>= ahead[i - 32*block]
                                                      map k in 32*block:i: ...
"""

from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.bodies import replace_node
from sdfgjit.ir.index import ONE, maximum, symbol
from sdfgjit.ir.nodes import Bind, Body, Loop, Map, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, summand_of, unmarked
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.rewriter import element


def block_recurrences(context: PassContext) -> SDFG:
    """The pass RecurrenceBlocking."""

    def rewrite(loop: Loop) -> Body:
        for terms in loop.body:
            match terms:
                case Map(body=(Tasklet(wcr="add") as update,)) if not update.output.subset:
                    with context.attempt(terms):
                        grows = loop.symbol not in terms.start.symbols and terms.stop.coefficient(loop.symbol) is ONE
                        require(grows, "the sum does not grow by one term on each trip")
                        is_shared = (terms.symbol in x.symbols and loop.symbol not in x.symbols for x in update.inputs)
                        require(any(is_shared), "the trips share no factor")
                        require(not is_short(loop.extent, tuning.RECURRENCE_BLOCK), "the loop is one block at most")
                        return (_blocked(loop, terms, update, context),)
        return (loop,)

    return context.rewrite_nodes(Loop, rewrite)


def _blocked(loop: Loop, terms: Map, update: Tasklet, context: PassContext) -> Loop:
    """The loop over the blocks. Nothing in a block may change, or be needed to find, the terms summed ahead of it."""
    require_plain(loop, Bind)
    require(terms.symbols & loop.defines <= {loop.symbol, terms.symbol}, "the terms are found through data")
    require(terms.reads.isdisjoint(allocated_in(loop.body)), "the terms come from a trip's own array")
    rewriter, dtype, size = context.rewriter(update.line), update.value.dtype, tuning.RECURRENCE_BLOCK
    blocks, trips = split(loop, size, context.names.fresh("block"))
    known = terms.stop.substitute({loop.symbol: trips.start})
    if summand_of(update.value):
        known -= MOST_ORDERED_TERMS  # A short sum has to stay in one piece.

    allocation = rewriter.array("ahead", dtype, [size])
    partial = element(allocation, symbol(loop.symbol) - trips.start)
    clear = Map(loop.symbol, trips.start, trips.stop, (rewriter.store(partial, 0),), line=update.line)
    earlier = replace(terms, stop=known, body=(replace(update, output=partial, value=unmarked(update.value)),))
    ahead = replace(clear, body=(earlier,))
    later = rewriter.store(update.output, partial, "add"), replace(terms, start=maximum(terms.start, known))
    rest = replace(trips, body=replace_node(loop.body, terms, *later))
    is_changed = context.dependences.conflict((ahead,), (rest,), [(blocks, "=")], ahead.writes)
    require(not is_changed, "a block may change the terms from before it")
    return replace(blocks, body=(allocation, clear, ahead, rest))
