"""Moves a sequential loop inside the maps that are its body, so that each thread runs it without launch or barrier."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.loops.loop_order import is_legal
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import only_map


def lift_maps(sdfg: SDFG) -> SDFG:
    context = Context(sdfg)

    def lifted(loop: Loop, private: frozenset[str]) -> Node | None:
        """All of the maps or none, since one that stayed inside would get only a block."""
        if not loop.contains(Map):
            return loop
        inner = only_map(loop.body, context)
        if not inner or not is_legal(loop, inner, inner.body, private, context.dependences):
            return None
        rest = lifted(replace(loop, body=inner.body), private)
        return rest and replace(inner, body=(rest,))

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Loop) and not node.contains(LibraryNode):
            return (lifted(node, node.writes - outside) or node,)
        return (node,)

    return rewrite_each(sdfg, rewrite)
