"""Simplifies control flow: jumps to the end of a block become plain branches, and known conditions vanish."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.bodies import rewrite_nodes, substitute
from sdfgjit.ir.expr import FALSE, TRUE, compare, negation
from sdfgjit.ir.nodes import Block, Body, Branch, Break, Check, Counted, Map, Node, Raise, Return, State
from sdfgjit.ir.sdfg import SDFG


def simplify_control_flow(sdfg: SDFG) -> SDFG:
    return sdfg.with_body(rewrite_nodes(sdfg.body, simplified))


def simplified(node: Node) -> Iterable[Node]:
    match node:
        case State():
            return node.body
        case Branch() if node.condition in (TRUE, FALSE):
            return node.then if node.condition is TRUE else node.otherwise
        case Branch(then=(Raise() as failing,), otherwise=()):
            return (Check(negation(node.condition), failing.failure, line=failing.line),)
        case Check() if node.condition is TRUE:
            return ()
        case Counted() if node.extent.is_constant and node.extent.offset <= 1:
            return substitute(node.body, {node.symbol: node.start}) if node.extent.offset == 1 else ()
        case Map() if node.symbol not in State(node.body).symbols and _is_at_most_one_trip(node):
            return (Branch(compare("less", node.start, node.stop), node.body, line=node.line),)
        case Block():
            body = _without_final_breaks(node.body, node.label)
            return (replace(node, body=body),) if any(node.label in each.open_labels for each in body) else body
    return (node,)


def _is_at_most_one_trip(node: Map) -> bool:
    return node.extent.interval(lambda _: (-(2**63), 2**63))[1] <= 1


def _without_final_breaks(body: Body, label: str) -> Body:
    for position, node in enumerate(body):
        if label not in node.open_labels:
            continue
        before, rest = body[:position], body[position + 1 :]
        if isinstance(node, Break):
            return before
        if isinstance(node, Branch) and (not rest or _always_leaves(node.then) or _always_leaves(node.otherwise)):
            then, otherwise = (arm if _always_leaves(arm) else arm + rest for arm in node.bodies)
            then, otherwise = _without_final_breaks(then, label), _without_final_breaks(otherwise, label)
            return (*before, replace(node, then=then, otherwise=otherwise))
    return body


def _always_leaves(body: Body) -> bool:
    last = body[-1] if body else None
    return isinstance(last, (Break, Return, Raise)) or (
        isinstance(last, Branch) and all(map(_always_leaves, last.bodies))
    )
