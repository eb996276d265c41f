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

from collections.abc import Iterator
from itertools import groupby

from sdfgjit.analysis.validation import DATAFLOW
from sdfgjit.ir.bodies import find, rewrite_kind, rewrite_nodes
from sdfgjit.ir.data import Reference
from sdfgjit.ir.nodes import Bind, Body, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.simplification import simplified


def simplify_control_flow(context: PassContext) -> SDFG:
    """The pass ControlFlow."""
    body = rewrite_nodes(context.sdfg.body, simplified)
    return context.sdfg.with_body(body if body == context.sdfg.body else _with_carriers(body, context))


def _with_carriers(body: Body, context: PassContext) -> Body:
    """The body, in which a reference that only a removed branch has bound is still declared, and points nowhere."""
    sources = {node.source.container for node in find(Bind, body)}
    carriers = {node.container for node in find(Bind, context.sdfg.body)} & sources
    lost = carriers - {node.container for node in find(Bind, body)}

    def declared(node: Bind) -> Iterator[Node]:
        if node.source.container in lost and isinstance(data := context.data[node.source.container], Reference):
            yield Bind(node.source.container, data, node.source, line=node.line)
        yield node

    return rewrite_kind(body, Bind, declared) if lost else body


def fuse_states(context: PassContext) -> SDFG:
    """The pass StateFusion."""
    return context.sdfg.with_body(tuple(_in_states(context.sdfg.body)))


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
