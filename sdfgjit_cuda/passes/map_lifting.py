"""Moves a sequential loop inside the maps that are its body, so that each thread runs it without launch or barrier."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.errors import Refused
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Counted, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.reordering import interchange
from sdfgjit.passes.primitives.scopes import Outside
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import only_map


def lift_maps(given: PassContext) -> SDFG:
    context = Context(given.sdfg)

    def lifted(loop: Counted, private: frozenset[str]) -> Node:
        """All of the maps or none, since one that stayed inside would get only a block."""
        if not loop.contains(Map):
            return loop
        inner = only_map(loop.body, context)
        if not inner or loop.symbol in inner.range_symbols:
            raise Refused("its body is not one map of a fixed range")
        swapped = interchange(loop, inner, private, context.dependences)
        return replace(swapped, body=(lifted(replace(loop, body=inner.body), private),))

    def rewrite(loop: Loop, outside: Outside) -> Iterable[Node]:
        return (loop if loop.contains(LibraryNode) else lifted(loop, loop.writes - outside),)

    return given.rewrite_scopes(Loop, rewrite)
