"""The primitive that simplifies one node of control flow. It drops what is known, and turns jumps into branches."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import FALSE, TRUE, compare, negation
from sdfgjit.ir.index import never_exceeds
from sdfgjit.ir.nodes import Block, Body, Branch, Break, Check, Counted, Map, Node, Raise, Return, State


def simplified(node: Node) -> Iterable[Node]:
    """The simpler nodes that can stand for one, whose own bodies are simplified already."""
    match node:
        case State():
            return node.body
        case Branch() if node.condition in (TRUE, FALSE):
            return node.then if node.condition is TRUE else node.otherwise
        case Branch(then=(Raise() as failing,), otherwise=()):
            return (Check(negation(node.condition), failing.failure, line=failing.line),)
        case Check() if node.condition is TRUE:
            return ()
        case Counted() if is_short(node.extent, 1):
            return substitute(node.body, {node.symbol: node.start}) if node.extent.offset == 1 else ()
        case Map() if never_exceeds(node.extent, 1) and node.symbol not in State(node.body).symbols:
            return (Branch(compare("less", node.start, node.stop), node.body, line=node.line),)
        case Block():
            body = _without_final_breaks(node.body, node.label)
            return (node.with_bodies(lambda _: body),) if node.label in State(body).open_labels else body
    return (node,)


def _without_final_breaks(body: Body, label: str) -> Body:
    """The body of the block `label`, with what follows a break moved into the arm that does not break."""
    for position, node in enumerate(body):
        if label not in node.open_labels:
            continue
        before, rest = body[:position], body[position + 1 :]
        if isinstance(node, Break):
            return before
        if isinstance(node, Branch) and (not rest or _always_leaves(node.then) or _always_leaves(node.otherwise)):
            arms = (arm if _always_leaves(arm) else arm + rest for arm in node.bodies)
            then, otherwise = (_without_final_breaks(arm, label) for arm in arms)
            is_same = (then, otherwise) == node.bodies
            return *before, node if is_same else replace(node, then=then, otherwise=otherwise)
    return body


def _always_leaves(body: Body) -> bool:
    """Whether control never reaches the end of the body."""
    last = body[-1] if body else None
    if isinstance(last, Branch):
        return all(map(_always_leaves, last.bodies))
    return isinstance(last, (Break, Return, Raise))
