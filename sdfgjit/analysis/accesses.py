"""The accesses inside a node, each with the scopes between it and that node."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sdfgjit.ir.index import ZERO, Index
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
    def domain(self) -> list[Range]:
        """The `ranges`, and then those of the memlet's own axes."""
        return [*self.ranges, *(Range(axis_name(k), ZERO, extent) for k, extent in enumerate(self.memlet.shape))]


_found: WeakKeyDictionary[Node, tuple[Access, ...]] = WeakKeyDictionary()


def accesses(node: Node) -> tuple[Access, ...]:
    """The distinct data accesses in a node, in program order. Allocating, binding and freeing move no data."""
    if (known := _found.get(node)) is not None:
        return known
    found: list[Access] = []
    if not isinstance(node, (Alloc, Bind, Free)):
        wcr = node.wcr if isinstance(node, Tasklet) else None
        found += [Access(memlet, False) for memlet in node.inputs]
        found += [Access(memlet, True, wcr) for memlet in node.outputs]
    ranges = (Range(node.symbol, node.start, node.stop),) if isinstance(node, Counted) else ()
    dynamic = bool(node.bodies) and (isinstance(node, (Branch, While)) or any(n.jumps for n in node.bodies[0]))
    inner = accesses_in(sum(node.bodies, ()))
    found += [Access(a.memlet, a.is_write, a.wcr, ranges + a.ranges, a.dynamic or dynamic) for a in inner]
    return _found.setdefault(node, tuple(dict.fromkeys(found)))


def accesses_in(body: Iterable[Node]) -> list[Access]:
    """The accesses of each node in turn."""
    return [access for node in body for access in accesses(node)]


def accesses_to(container: str, body: Iterable[Node]) -> list[Access]:
    """The accesses of a body to one container, by its own name."""
    users = [node for node in body if container in node.touches]
    return [access for access in accesses_in(users) if access.memlet.container == container]


def stores_in(body: Iterable[Node]) -> list[Access]:
    """The accesses of a body that write."""
    return [access for access in accesses_in(body) if access.is_write]
