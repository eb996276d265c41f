"""Splits a loop in two where that frees one part from the other's recurrence, so that it can become a map."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.dependence import Dependences, touched
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Bind, Body, Loop, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each

_LONGEST_BODY = 12


def distribute_loops(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if not isinstance(node, Loop) or len(node.body) > _LONGEST_BODY:
            return (node,)
        private = node.writes - outside
        for cut in range(1, len(node.body)):
            parts = node.body[:cut], node.body[cut:]
            if any(is_worthwhile(node, part, private, dependences) for part in parts):
                if is_legal(node, *parts, private, dependences):
                    loops = (replace(node, body=part) for part in parts)
                    return [new for loop in loops for new in rewrite(loop, outside)]
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_legal(loop: Loop, first: Body, second: Body, private: frozenset[str], dependences: Dependences) -> bool:
    """Nothing private may pass from the first part to the second, and nothing at all back to a later trip's first."""
    if loop.raises or loop.jumps or loop.contains(Bind, LibraryNode):
        return False
    if not (
        State(first).defines.isdisjoint(State(second).symbols) and private.isdisjoint(touched(first) & touched(second))
    ):
        return False
    return not dependences.conflict(second, first, [(loop, "<")], private)


def is_worthwhile(loop: Loop, part: Body, private: frozenset[str], dependences: Dependences) -> bool:
    """The part fills an array by itself, in a loop that as a whole is sequential."""
    stores = [a.memlet for a in accesses_in(part) if a.is_write and a.memlet.container not in private]
    if not stores or not all(loop.symbol in memlet.symbols for memlet in stores):
        return False
    return not dependences.carries([loop], part, private) and dependences.carries([loop], loop.body, private)
