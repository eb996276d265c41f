"""The accesses inside a node, each with the scopes between it and that node."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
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


_found: WeakKeyDictionary[Node, tuple[Access, ...]] = WeakKeyDictionary()


def accesses(node: Node) -> tuple[Access, ...]:
    """The distinct data accesses in a node, in program order. Allocating, binding and freeing move no data."""
    if node not in _found:
        found: list[Access] = []
        if not isinstance(node, (Alloc, Bind, Free)):
            wcr = node.wcr if isinstance(node, Tasklet) else None
            found += [Access(memlet, False) for memlet in node.inputs]
            found += [Access(memlet, True, wcr) for memlet in node.outputs]
        ranges = (Range(node.symbol, node.start, node.stop),) if isinstance(node, Counted) else ()
        dynamic = bool(node.bodies) and (isinstance(node, (Branch, While)) or any(n.jumps for n in node.bodies[0]))
        for body in node.bodies:
            found += [a._replace(ranges=ranges + a.ranges, dynamic=a.dynamic or dynamic) for a in accesses_in(body)]
        _found[node] = tuple(dict.fromkeys(found))
    return _found[node]


def accesses_in(body: Iterable[Node]) -> list[Access]:
    """The accesses of each node in turn."""
    return [access for node in body for access in accesses(node)]


def accesses_to(container: str, body: Iterable[Node]) -> list[Access]:
    """The accesses of a body to one container, by its own name."""
    return [access for access in accesses_in(body) if access.memlet.container == container]
