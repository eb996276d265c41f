"""ControlFlow and StateFusion: the first pass on the tree's shape, and the last.

ControlFlow opens up states, drops what is known, and turns a jump to the end of a block into a plain branch:

    block trip:              ->    if a[i] < 0.0:
      if a[i] < 0.0:               else:
        break trip                   a[i] = a[i] * 0.5
      a[i] = a[i] * 0.5

StateFusion groups each run of dataflow nodes into one state again, which only changes the text:

    a[0] = 1.0    ->    state:
    a[1] = 2.0            a[0] = 1.0
                          a[1] = 2.0

Both are always legal, so they refuse nothing.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.validation import DATAFLOW
from sdfgjit.ir.bodies import rewrite_nodes, substitute
from sdfgjit.ir.expr import FALSE, TRUE, compare, negation
from sdfgjit.ir.nodes import Block, Body, Branch, Break, Check, Counted, Map, Node, Raise, Return, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext


def simplify_control_flow(context: PassContext) -> SDFG:
    """The pass ControlFlow."""
    return context.sdfg.with_body(rewrite_nodes(context.sdfg.body, simplified))


def fuse_states(context: PassContext) -> SDFG:
    """The pass StateFusion."""
    return context.sdfg.with_body(tuple(_in_states(context.sdfg.body)))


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
        case Map() if node.symbol not in State(node.body).symbols and _is_at_most_one_trip(node):
            return (Branch(compare("less", node.start, node.stop), node.body, line=node.line),)
        case Block():
            body = _without_final_breaks(node.body, node.label)
            return (node.with_bodies(lambda _: body),) if node.label in State(body).open_labels else body
    return (node,)


def _is_at_most_one_trip(node: Map) -> bool:
    _, most = node.extent.interval(lambda _: (-(2**63), 2**63))
    return most <= 1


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
            return (
                *before,
                node if (then, otherwise) == node.bodies else replace(node, then=then, otherwise=otherwise),
            )
    return body


def _always_leaves(body: Body) -> bool:
    """Whether control never reaches the end of the body."""
    last = body[-1] if body else None
    if isinstance(last, Branch):
        return all(map(_always_leaves, last.bodies))
    return isinstance(last, (Break, Return, Raise))


def _in_states(body: Body) -> Iterator[Node]:
    """The body with each run of dataflow nodes in one state."""
    for is_dataflow, group in groupby(body, lambda node: isinstance(node, (State, *DATAFLOW))):
        run = list(group)
        if not is_dataflow:
            yield from (node.with_bodies(_in_states) for node in run)
        elif len(run) == 1 and isinstance(run[0], State):
            yield run[0]
        else:
            members = tuple(member for node in run for member in (node.body if isinstance(node, State) else (node,)))
            yield State(members, line=members[0].line)
