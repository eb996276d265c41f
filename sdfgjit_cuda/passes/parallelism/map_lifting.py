"""Moves a sequential loop inside the maps that are its body, so that each thread runs it without launch or barrier.

    loop k in 1:K:                       map j in 0:N:
      w = weights[k] / 2.0                 loop k in 1:K:
      map j in 0:N:                ->        w = weights[k] / 2.0
        a[k, j] = a[k - 1, j] * w            a[k, j] = a[k - 1, j] * w

The core swaps a perfect nest by itself. This pass also takes the cheap values before the map along.
"""

from dataclasses import replace

from sdfgjit.errors import Refused
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.reordering import interchange
from sdfgjit.passes.primitives.scopes import Outside
from sdfgjit_cuda.passes.nests import only_map
from sdfgjit_cuda.passes.rewriter import GpuRewriter


def lift_maps(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def lifted(loop: Loop, private: frozenset[str]) -> Node:
        """Return the loop inside all of its maps. A map that stayed inside it would get only one block."""
        if not loop.contains(Map):
            return loop
        inner = only_map(loop.body, rewriter)
        if not inner or loop.symbol in inner.range_symbols:
            raise Refused("its body is not one map over a fixed range")
        swapped = interchange(loop, inner, private, context.dependences)
        return replace(swapped, body=(lifted(replace(loop, body=inner.body), private),))

    def rewrite(loop: Loop, outside: Outside) -> Body:
        return (loop if loop.contains(LibraryCall) else lifted(loop, loop.writes - outside),)

    return context.rewrite_scopes(Loop, rewrite)
