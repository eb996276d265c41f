"""Gives each map its own scalar for a reduction whose target it does not move, and sums long ranges in blocks.

The scalar can live in vector registers. Partial sums at each level keep the rounding error near pairwise summation's.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.expr import FLOAT64, Operation, Read, cast, compare
from sdfgjit.ir.index import ZERO, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.ir.resolution import neutral
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.target import Target

# A block grows with the vector width, so that each lane adds as many terms on any processor.
_TERMS_PER_VECTOR_BYTE = 32


def localize_accumulators(sdfg: SDFG, target: Target) -> SDFG:
    length = _TERMS_PER_VECTOR_BYTE * target.vector_bytes

    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, Map) or node.parallel:
            return (node,)
        if _needs_blocks(node, length):
            block, count = symbol(sdfg.names.fresh("block")), (node.extent + (length - 1)) // length
            start = node.start + block * length
            inner = replace(node, start=start, stop=minimum(start + length, node.stop))
            node = Map(str(block), ZERO, count, _localized(inner, sdfg.names), line=node.line)
        return _localized(node, sdfg.names)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def fixed_reductions(node: Map) -> list[Tasklet]:
    """The tasklets that combine into one element throughout the map, which nothing else in it touches."""
    updates = [each for each in walk(node.body) if isinstance(each, Tasklet) and each.wcr]
    return [
        update
        for update in updates
        if node.defines.isdisjoint(update.output.symbols)
        and all(
            access.wcr == update.wcr and node.defines.isdisjoint(access.memlet.symbols)
            for access in accesses(node)
            if access.memlet.container == update.output.container
        )
    ]


def _needs_blocks(node: Map, length: int) -> bool:
    if any(inner.contains(Counted) for inner in node.body) or is_short(node.extent, length):
        return False
    sums = [each.value for each in fixed_reductions(node) if each.wcr == "add" and each.value.dtype.kind in "fc"]
    # In double precision, a sum of products is as accurate as BLAS's without them.
    return any(np.finfo(x.dtype).bits == 32 or not (isinstance(x, Operation) and x.name == "product") for x in sums)


def _localized(node: Map, names: Names) -> Body:
    is_outer = any(inner.contains(Counted) for inner in node.body) and not node.extent.is_constant
    changes: dict[Node, Node] = {}
    before: list[Node] = []
    after: list[Node] = []
    for update in fixed_reductions(node):
        assert update.wcr
        own = update.value.dtype
        dtype = np.result_type(own, FLOAT64) if is_outer and update.wcr == "add" and own.kind in "fc" else own
        partial = Memlet.element(names.fresh("partial"))
        identity = neutral(update.wcr, dtype)
        before.append(Tasklet(partial, identity, line=update.line))
        changes[update] = replace(update, output=partial, value=cast(update.value, dtype))
        merge: Node = replace(update, value=cast(Read(dtype, partial), own))
        if update.output.subset:
            # The element is only known to exist if the map did update it.
            merge = Branch(compare("not_equal", Read(dtype, partial), identity), (merge,), line=update.line)
        after.append(merge)
    if not changes:
        return (node,)
    return (*before, replace(node, body=rewrite_nodes(node.body, lambda each: (changes.get(each, each),))), *after)
