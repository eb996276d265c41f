"""The accesses inside a node, each with the scopes between it and that node."""

from collections.abc import Iterable
from typing import NamedTuple

from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.interning import derived_function
from sdfgjit.ir.memlet import Memlet, axis_name
from sdfgjit.ir.nodes import Alloc, Bind, Branch, Counted, Free, Node, Tasklet, While
from sdfgjit.ir.resolution import Resolution


class Range(NamedTuple):
    """The values of a scope's symbol, from `start` up to, but without, `stop`."""

    symbol: str
    start: Index
    stop: Index


class Access(NamedTuple):
    """A read or a write, with the ranges of the scopes around it, outermost first."""

    memlet: Memlet
    is_write: bool
    wcr: Resolution | None = None
    ranges: tuple[Range, ...] = ()
    dynamic: bool = False  # It may happen fewer or more times than its ranges say.

    @property
    def symbols(self) -> frozenset[str]:
        """The symbols that decide which elements are touched: those of the memlet and of the ranges around it."""
        return self.memlet.symbols.union(*(each.start.symbols | each.stop.symbols for each in self.ranges))

    @property
    def domain(self) -> tuple[Range, ...]:
        """The `ranges`, and then those of the memlet's own axes."""
        if not self.memlet.shape:
            return self.ranges
        return (*self.ranges, *(Range(axis_name(k), ZERO, extent) for k, extent in enumerate(self.memlet.shape)))


@derived_function
def accesses(node: Node) -> tuple[Access, ...]:
    """The distinct data accesses in a node, in program order. Allocating, binding and freeing move no data."""
    own = _own_accesses(node)
    return tuple(dict.fromkeys(own + _seen_from(node, accesses_in(node.children)) if node.bodies else own))


def accesses_in(body: Iterable[Node]) -> list[Access]:
    """The accesses of each node in turn."""
    return [access for node in body for access in accesses(node)]


def accesses_to(container: str, body: Iterable[Node]) -> list[Access]:
    """The accesses of a body to one container, by its own name."""
    found: list[Access] = []
    for node in body:
        if container not in node.touches:
            continue
        if node.contains(Branch, While):  # Control flow can be large, and most of it does not touch the container.
            own = [access for access in _own_accesses(node) if access.memlet.container == container]
            found += dict.fromkeys(own + _seen_from(node, accesses_to(container, node.children)))
        else:
            found += [access for access in accesses(node) if access.memlet.container == container]
    return found


def stores_in(body: Iterable[Node]) -> list[Access]:
    """The accesses of a body that write."""
    return [access for access in accesses_in(body) if access.is_write]


def _own_accesses(node: Node) -> list[Access]:
    """The accesses of the node itself, without those in its bodies."""
    if isinstance(node, (Alloc, Bind, Free)):
        return []
    wcr = node.wcr if isinstance(node, Tasklet) else None
    return [Access(memlet, False) for memlet in node.inputs] + [Access(memlet, True, wcr) for memlet in node.outputs]


def _seen_from(scope: Node, inner: list[Access]) -> list[Access]:
    """Accesses in a scope's bodies, as they are seen from outside it."""
    ranges = (Range(scope.symbol, scope.start, scope.stop),) if isinstance(scope, Counted) else ()
    if isinstance(scope, (Branch, While)) or any(node.jumps for node in scope.bodies[0]):
        return [a if a.dynamic and not ranges else Access(*a[:3], ranges + a.ranges, True) for a in inner]
    return [Access(memlet, is_write, wcr, ranges + own, dynamic) for memlet, is_write, wcr, own, dynamic in inner]
