"""StackStorage and AllocationHoisting: where and when transients live.

StackStorage puts small arrays of constant size on the stack:

    alloc tmp: float64[4]           ->    alloc tmp: float64[4] on the stack

AllocationHoisting makes one buffer serve all the iterations of a scope. A map then becomes a loop:

    loop t in 0:steps:              ->    alloc tmp: float64[n]
      alloc tmp: float64[n]               loop t in 0:steps:
      ...                                   ...
"""

from collections.abc import Iterator

from sdfgjit.analysis import tuning
from sdfgjit.ir.bodies import as_loop, find, rewrite_bodies
from sdfgjit.ir.data import Storage
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Map, Node, Return, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require

_ESCAPES = "it is returned, or a reference may point into it"


def place_on_stack(context: PassContext) -> SDFG:
    """The pass StackStorage."""
    escaping = _escaping(context)

    def rewrite(allocation: Alloc) -> Body:
        size = allocation.data.size_in_bytes
        require(size.is_constant and 0 <= size.offset <= tuning.STACK_MAX_BYTES, "it is not known to be small")
        require(allocation.container not in escaping, _ESCAPES)
        return (allocation.in_storage(Storage.STACK),)

    return context.rewrite_nodes(Alloc, rewrite)


def hoist_allocations(context: PassContext) -> SDFG:
    """The pass AllocationHoisting."""
    escaping = _escaping(context)

    def rewrite(scope: Node) -> Body:
        if not isinstance(scope, (Counted, While)) or (isinstance(scope, Map) and scope.parallel):
            return (scope,)
        hoisted = []
        for allocation in (x for x in scope.body if isinstance(x, Alloc) and x.data.storage is Storage.HEAP):
            with context.attempt(allocation):
                require(allocation.container not in escaping, _ESCAPES)
                require(allocation.symbols.isdisjoint(scope.defines), "its size differs between iterations")
                hoisted.append(allocation)
        rest = scope.with_bodies(lambda body: [node for node in body if node not in hoisted])
        # Iterations that share a buffer are no longer independent.
        return (*hoisted, as_loop(rest) if hoisted and isinstance(rest, Map) else rest)

    def rewrite_body(body: Body) -> Iterator[Node]:
        for node in body:
            yield from rewrite(node) if node.contains(Alloc) else (node,)

    return context.sdfg.with_body(rewrite_bodies(context.sdfg.body, rewrite_body, holding=Alloc))


def _escaping(context: PassContext) -> frozenset[str]:
    """The containers whose buffer may be needed after the iteration that has allocated it."""
    returned = (value for node in find(Return, context.sdfg.body) for value in node.values)
    return context.aliases.bound | {value.container for value in returned if isinstance(value, Memlet)}
