"""The tests with which passes and primitives refuse a rewrite. The pass's context records the reason."""

from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Block, Counted, Invocation, Map, Node, Tasklet, While

_OBSTACLES: dict[type[Node], str] = {
    Alloc: "it allocates an array",
    Assign: "it computes an index from data",
    Bind: "it binds an array anew",
    Block: "it holds a block that may be left early",
    LibraryCall: "it holds a library call",
    While: "it holds a `while` loop",
}


def require(condition: object, reason: str) -> None:
    """Raise `Refused` unless the condition is true. The reason says what is the case if it is not."""
    if not condition:
        raise Refused(reason)


def require_plain(node: Node, *kinds: type[Node], may_raise: bool = False) -> None:
    """Refuse a node that may be left by a jump, a call or an exception, or that holds a node of one of the kinds."""
    if node.jumps:
        is_calling = node.contains(Invocation)
        raise Refused("its calls and stream accesses keep their order" if is_calling else "it may be left early")
    require(may_raise or not node.raises, "it may raise")
    for kind in kinds:
        require(not node.contains(kind), _OBSTACLES[kind])


def plain_store(node: Node, reason: str) -> tuple[list[Counted], Tasklet]:
    """The maps of a perfect nest, and its one tasklet, which has no WCR. Refuses any other node with the reason."""
    match perfect_nest(node, Map):
        case maps, (Tasklet(wcr=None) as store,):
            return maps, store
    raise Refused(reason)
