"""LocalAccumulators: a map gets its own scalar for a reduction whose target it does not move.

The scalar can live in vector registers. A long sum is also split into blocks, and the partial sums at each level keep
its rounding error near that of pairwise summation.

    map i in 0:n:               ->    partial = 0.0
      total <add>= a[i]               map block in 0:ceil_div(n, 1024):
                                        partial1 = 0.0
                                        map i in the block:
                                          partial1 <add>= a[i]
                                        partial <add>= partial1
                                      total <add>= partial
"""

from dataclasses import replace

import numpy as np

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses_to
from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import find, replace_node
from sdfgjit.ir.expr import FLOAT64, TRUE, Operation, cast, compare
from sdfgjit.ir.nodes import Body, Map, Node, Tasklet
from sdfgjit.ir.resolution import neutral
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import split


def localize_accumulators(context: PassContext) -> SDFG:
    """The pass LocalAccumulators."""
    length = tuning.SUM_BLOCK_PER_VECTOR_BYTE * context.machine.vector_bytes

    def rewrite(scope: Map) -> Body:
        if scope.parallel:
            return (scope,)
        updates = _fixed_reductions(scope, context)
        if not scope.is_nest and not is_short(scope.extent, length) and any(map(_needs_blocks, updates)):
            blocks, block = split(scope, length, context.names.fresh("block"))
            scope = replace(blocks, body=_localized(block, updates, context))
            updates = _fixed_reductions(scope, context)
        return _localized(scope, updates, context)

    return context.rewrite_nodes(Map, rewrite)


def _fixed_reductions(scope: Map, context: PassContext) -> list[Tasklet]:
    """The tasklets that combine into one element throughout the map, which nothing else in it touches."""
    found = []
    for update in find(Tasklet, scope.body):
        if update.wcr and scope.defines.isdisjoint(update.output.symbols):
            others = accesses_to(update.output.container, [scope])
            if all(other.wcr == update.wcr and scope.defines.isdisjoint(other.memlet.symbols) for other in others):
                found.append(update)
            else:
                context.refuse(scope, f"it does more with `{update.output.container}` than reduce into one element")
    return found


def _needs_blocks(update: Tasklet) -> bool:
    """Whether a long run of the update would round too much. A double sum of products is as accurate as BLAS's."""
    term = update.value
    if update.wcr != "add" or term.dtype.kind not in "fc":
        return False
    return np.finfo(term.dtype).bits == 32 or not (isinstance(term, Operation) and term.name == "product")


def _localized(scope: Map, updates: list[Tasklet], context: PassContext) -> Body:
    """The map with a scalar for each of the updates, between the nodes that start and deliver those."""
    is_outer = scope.is_nest and not scope.extent.is_constant
    before: list[Node] = []
    after: list[Node] = []
    for update in updates:
        assert update.wcr
        own = update.value.dtype
        dtype = np.result_type(own, FLOAT64) if is_outer and update.wcr == "add" and own.kind in "fc" else own
        rewriter, identity = context.rewriter(update.line), neutral(update.wcr, dtype)
        partial = rewriter.read(rewriter.scalar("partial", dtype))
        before.append(rewriter.store(partial.memlet, identity))
        local = replace(update, output=partial.memlet, value=cast(update.value, dtype))
        scope = replace(scope, body=replace_node(scope.body, update, local))
        # An element is only known to exist if the map did update it.
        exists = compare("not_equal", partial, identity) if update.output.subset else TRUE
        after += rewriter.when(exists, replace(update, value=cast(partial, own)))
    return *before, scope, *after
