"""Turns loops with independent iterations into maps. Updates that may be regrouped become WCRs."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.expr import Operation, Read
from sdfgjit.ir.index import symbols_of
from sdfgjit.ir.nodes import Bind, Body, Loop, Map, Node, Raise, Tasklet
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each
from sdfgjit.passes.target import Target


def loops_to_maps(sdfg: SDFG, target: Target) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        return ((isinstance(node, Loop) and as_map(node, outside, dependences, target.fastmath)) or node,)

    return rewrite_each(sdfg, rewrite)


def as_map(loop: Loop, outside: Outside, dependences: Dependences, may_regroup: bool) -> Map | None:
    """The loop as a map, or None if its order matters. An exception would show which stores had been done."""
    if loop.contains(Raise) or (loop.raises and dependences.aliases.are_exposed(loop.writes)):
        return None
    return as_map_but_for_checks(loop, outside, dependences, may_regroup)


def as_map_but_for_checks(loop: Loop, outside: Outside, dependences: Dependences, may_regroup: bool) -> Map | None:
    """The map that does the same as the loop as long as no check fails, or None."""
    if loop.jumps or loop.contains(Bind):
        return None
    private = loop.writes - outside
    carrying = {one.memlet.container for one, _ in dependences.conflicts(loop.body, loop.body, [(loop, "<")], private)}
    body = _with_resolutions(loop.body, carrying, loop.regroup or may_regroup) if carrying else loop.body
    if carrying and (body == loop.body or dependences.carries([loop], body, private)):
        return None
    return Map(loop.symbol, loop.start, loop.stop, body, line=loop.line) if is_worthwhile(loop, body, private) else None


def is_worthwhile(loop: Loop, body: Body, private: frozenset[str]) -> bool:
    """Trips that all store to the same place are only independent if there is at most one."""
    stores = (a for a in accesses_in(body) if a.is_write and not a.wcr and a.memlet.container not in private)
    ends = (symbols_of(end for each in a.ranges for end in (each.start, each.stop)) | a.memlet.symbols for a in stores)
    return is_short(loop.extent, 1) or all(loop.symbol in symbols for symbols in ends)


def _with_resolutions(body: Body, containers: set[str], may_regroup: bool) -> Body:
    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Tasklet) and not node.wcr and node.output.container in containers:
            value, old = node.value, Read(node.value.dtype, node.output)
            if isinstance(value, Operation) and old in value.operands and (may_regroup or value.dtype.kind in "biu"):
                other = value.operands[-1 if value.operands[0] is old else 0]
                if value.name in REDUCTIONS and other.dtype == value.dtype:
                    return (replace(node, value=other, wcr=value.name),)
                if value.name == "subtract" and value.operands[0] is old:
                    return (replace(node, value=Operation(value.dtype, "negative", (other,)), wcr="add"),)
        return (node,)

    return rewrite_nodes(body, rewrite)
