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
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.nodes import Body, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.simplification import simplified


def simplify_control_flow(context: PassContext) -> SDFG:
    """The pass ControlFlow."""
    return context.sdfg.with_body(rewrite_nodes(context.sdfg.body, simplified))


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
