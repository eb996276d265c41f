"""Lets a target spread a map whose iterations may raise, and still raise the lowest one's exception.

An iteration that fails only sets a flag and ends. The flag is a reduction like any other. If it is set, all the checks
run again in order, without the stores.
"""

from collections.abc import Callable, Collection, Iterable, Set
from typing import NamedTuple

from sdfgjit.analysis.dependence import private_to
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_nodes, walk
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read, negation
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Bind, Block, Body, Branch, Break, Check, Loop, Map, Node, Raise, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import private_copy


class Deferral(NamedTuple):
    """The nodes that take a map's place."""

    clear: Node
    work: Node
    replay: Branch


def deferral(node: Map, sdfg: SDFG, sharing: Callable[[str], Set[str]]) -> Deferral | None:
    """None if the checks cannot be run again. `sharing` gives the containers that may have a container's memory."""
    names, scalars = sdfg.names, [name for name in node.writes if isinstance(sdfg.data[name], (Scalar, Object))]
    private = private_to(node.body, scalars)
    stored, deciding = node.writes - private, _deciding(node)
    # The second pass has to see what the first one saw.
    if not stored or node.jumps or node.contains(LibraryNode, Bind) or any(sharing(name) & deciding for name in stored):
        return None
    flag, line = Memlet.element(names.fresh("has_failed")), node.line
    replay = private_copy(_checks_alone(node, deciding), {}, private, names)
    work = _flagging(node, flag, names.fresh("iteration"))
    return Deferral(Tasklet(flag, FALSE, line=line), work, Branch(Read(BOOL, flag), replay, line=line))


def _deciding(node: Map) -> set[str]:
    """The containers that the checks, the indices and the control flow depend on."""
    found = set[str]()
    while True:
        kept = (each for each in walk((node,)) if not isinstance(each, Tasklet) or each.writes & found)
        if (wider := {memlet.container for each in kept for memlet in each.inputs}) == found:
            return found
        found = wider


def _checks_alone(node: Map, deciding: Collection[str]) -> Body:
    def rewrite(inner: Node) -> Iterable[Node]:
        if isinstance(inner, Tasklet) and inner.writes.isdisjoint(deciding):
            return ()
        return (_in_order(inner) if isinstance(inner, Map) else inner,)

    return rewrite_nodes((node,), rewrite)


def _flagging(node: Map, flag: Memlet, label: str) -> Node:
    def rewrite(inner: Node) -> Iterable[Node]:
        give_up = Tasklet(flag, TRUE, "logical_or", line=inner.line), Break(label, line=inner.line)
        if isinstance(inner, Check):
            return (Branch(negation(inner.condition), give_up, line=inner.line),)
        if isinstance(inner, Raise):
            return give_up
        return (_in_order(inner) if isinstance(inner, Map) and inner.jumps else inner,)

    maps, body = perfect_nest(node, Map)
    return nested_in(maps, (Block(label, rewrite_nodes(body, rewrite), line=node.line),))[0]


def _in_order(node: Map) -> Loop:
    return Loop(node.symbol, node.start, node.stop, node.body, regroup=True, line=node.line)
