"""Bounds on what happens inside a kernel, in symbols that the host knows before the launch."""

from collections.abc import Iterable, Iterator
from functools import reduce

from sdfgjit.analysis.accesses import Range
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.expr import index_of
from sdfgjit.ir.index import ONE, Index, maximum, product
from sdfgjit.ir.nodes import Alloc, Assign, Body, Counted, Map, Node, State
from sdfgjit_cuda.nodes import Prefix

Ranges = tuple[Range, ...]


def with_ranges(body: Body, ranges: Ranges = (), into_maps: bool = True) -> Iterator[tuple[Node, Ranges]]:
    """Every node, with what is known there of the symbols that the body defines."""
    for node in body:
        yield node, ranges
        if isinstance(node, Assign) and (value := index_of(node.value)):
            ranges += (Range(node.symbol, value, value + 1),)
        if into_maps or not isinstance(node, Map):
            own = (Range(node.symbol, node.start, node.stop),) if isinstance(node, Counted) else ()
            for nested in node.bodies:
                yield from with_ranges(nested, ranges + own, into_maps)


def largest(indices: Iterable[Index]) -> Index:
    return reduce(maximum, dict.fromkeys(indices), ONE)


def volume(extents: Iterable[Index]) -> Index:
    """Two negative extents must not make a positive product."""
    return product(maximum(extent, 0) for extent in extents)


def allocation_shapes(body: Body) -> dict[str, tuple[Index, ...]] | None:
    """For each array that the body allocates, a shape that is always large enough, if all have one."""
    unknown, found = State(body).defines, dict[str, tuple[Index, ...]]()
    for node, ranges in with_ranges(body):
        if isinstance(node, Alloc):
            shape = tuple(filter(None, (bound(extent, ranges, True, unknown) for extent in node.data.shape)))
            if len(shape) < len(node.data.shape):
                return None
            found[node.container] = tuple(map(maximum, shape, found.get(node.container, shape)))
    return found


def widths(body: Body, ranges: Ranges, unknown: frozenset[str]) -> list[Index | None]:
    """For each outermost nest of maps and each scan, the most iterations that it can have, if that is known."""
    found = []
    for node, around in with_ranges(body, ranges, into_maps=False):
        if isinstance(node, Prefix):
            found.append(_trips((*around, Range(node.symbol, node.start, node.stop)), len(around), unknown))
        elif isinstance(node, Map):
            own = tuple(Range(each.symbol, each.start, each.stop) for each in perfect_nest(node, Map)[0])
            found.append(_trips(around + own, len(around), unknown))
    return found


def sizes(body: Body) -> list[Index | None]:
    """For each scope in or of an outermost map, how often its body can run each time that this map does."""
    unknown, found = State(body).defines, []
    for node, around in with_ranges(body, into_maps=False):
        if isinstance(node, Map):
            for inner, ranges in with_ranges((node,), around):
                if isinstance(inner, Counted):
                    found.append(_trips((*ranges, Range(inner.symbol, inner.start, inner.stop)), len(around), unknown))
    return found


def _trips(ranges: Ranges, first: int, unknown: frozenset[str]) -> Index | None:
    extents = [bound(each.stop - each.start, ranges[:k], True, unknown) for k, each in enumerate(ranges) if k >= first]
    return None if None in extents else product(filter(None, extents))
