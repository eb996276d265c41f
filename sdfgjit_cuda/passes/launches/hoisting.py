"""Takes out of the host's loops the definitions that are the same on every trip, such as a launch's shape.

    loop t in 0:T:                           items := M*N
      items := M*N                     ->    loop t in 0:T:
      kernel of items threads: ...             kernel of items threads: ...

The core's hoisting of allocations follows, and can then move the buffers whose sizes these define.
"""

from collections.abc import Iterable

from sdfgjit.ir.nodes import Assign, Body, Loop, Node, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit_cuda.nodes import Kernel


def hoist_definitions(context: PassContext) -> SDFG:
    return context.sdfg.with_body(tuple(_hoisted(context.sdfg.body)))


def _hoisted(body: Body) -> Iterable[Node]:
    for node in body:
        if not isinstance(node, Kernel):
            node = node.with_bodies(_hoisted)
        yield from _with_invariants_first(node) if isinstance(node, (Loop, While)) else (node,)


def _with_invariants_first(loop: Loop | While) -> Body:
    varying, hoisted = set(loop.defines), []
    for node in loop.body:
        is_invariant = isinstance(node, Assign) and not node.reads and node.symbols.isdisjoint(varying)
        # Copies of one statement, as in the arms of a branch, may define the same symbol.
        if is_invariant and sum(node.defines <= other.defines for other in loop.body) == 1:
            varying -= node.defines
            hoisted.append(node)
    return *hoisted, loop.with_bodies(lambda body: (node for node in body if node not in hoisted))
