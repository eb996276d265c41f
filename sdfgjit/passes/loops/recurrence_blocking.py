"""Blocks a loop in which each trip sums over the results of all earlier ones, as in a triangular solve.

The terms from before a block are known when it starts. For the whole block they are a product of a matrix and a vector,
which can be reordered, tiled and run on threads. Only the few terms from within the block stay in the recurrence.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences, allocated_in
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Read, constant
from sdfgjit.ir.index import ONE, ZERO, as_index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Bind, Loop, Map, Node, Tasklet
from sdfgjit.ir.operations import identity
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, summand_of, unmarked

_BLOCK = 32


def block_recurrences(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Loop):
            for inner in node.body:
                match inner:
                    case Map(body=(Tasklet(wcr="add") as update,)) if is_worthwhile(node, inner, update):
                        blocks = _blocked(node, inner, update, sdfg.names)
                        if is_legal(node, inner, blocks, dependences):
                            return (blocks,)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def is_worthwhile(loop: Loop, terms: Map, update: Tasklet) -> bool:
    """A sum into a scalar that grows by a term on each trip, and has a factor that all trips share."""
    grows = loop.symbol not in terms.start.symbols and terms.stop.coefficient(loop.symbol) is ONE
    is_shared = any(terms.symbol in each.symbols and loop.symbol not in each.symbols for each in update.inputs)
    return grows and is_shared and not update.output.subset and not is_short(loop.extent, _BLOCK)


def is_legal(loop: Loop, terms: Map, blocks: Loop, dependences: Dependences) -> bool:
    """Nothing in a block may change, or be needed to find, the terms that are summed ahead of it."""
    if loop.raises or loop.jumps or loop.contains(Bind) or terms.symbols & loop.defines - {loop.symbol, terms.symbol}:
        return False
    *_, ahead, rest = blocks.body
    pairs = dependences.conflicts((ahead,), (rest,), [(blocks, "=")], ahead.writes)
    return not any(pairs) and terms.reads.isdisjoint(allocated_in(loop.body))


def _blocked(loop: Loop, terms: Map, update: Tasklet, names: Names) -> Loop:
    line, dtype, block = update.line, update.value.dtype, symbol(names.fresh("block"))
    first = loop.start + block * _BLOCK
    trips = Map(loop.symbol, first, minimum(first + _BLOCK, loop.stop), (), line=line)
    known = terms.stop.substitute({loop.symbol: first})
    if summand_of(update.value):
        known -= MOST_ORDERED_TERMS  # A short sum has to stay in one piece.
    partial = Memlet.element(names.fresh("ahead"), [symbol(loop.symbol) - first])
    later = (replace(update, value=Read(dtype, partial)), replace(terms, start=maximum(terms.start, known)))
    body = tuple(new for node in loop.body for new in (later if node is terms else (node,)))
    steps = (
        Alloc(partial.container, Array.dense(dtype, [as_index(_BLOCK)]), line=line),
        replace(trips, body=(Tasklet(partial, constant(identity("add", dtype), dtype), line=line),)),
        replace(
            trips,
            body=(replace(terms, stop=known, body=(replace(update, output=partial, value=unmarked(update.value)),)),),
        ),
        replace(loop, start=trips.start, stop=trips.stop, body=body),
    )
    return Loop(str(block), ZERO, (loop.extent + (_BLOCK - 1)) // _BLOCK, steps, line=loop.line)
