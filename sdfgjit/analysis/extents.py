"""Bounds on trip counts and allocations, in symbols that are known outside a body, as before a kernel's launch."""

from collections.abc import Iterable, Iterator

from sdfgjit.analysis.accesses import Range
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.expr import index_of
from sdfgjit.ir.index import Index, maximum, product
from sdfgjit.ir.nodes import Alloc, Assign, Body, Counted, Map, Node, State

Ranges = tuple[Range, ...]


def ranges_of(*scopes: Counted) -> Ranges:
    return tuple(Range(scope.symbol, scope.start, scope.stop) for scope in scopes)


def volume(shape: Iterable[Index]) -> Index:
    """Return the number of points in a box. A negative extent counts as 0, so two do not make a positive product."""
    return product(maximum(extent, 0) for extent in shape)


def trip_count(scopes: Iterable[Counted]) -> Index:
    """Return how often the body of a rectangular nest runs."""
    return volume(scope.extent for scope in scopes)


def with_ranges(body: Body, ranges: Ranges = (), into_maps: bool = True) -> Iterator[tuple[Node, Ranges]]:
    """Yield every node in program order, with the ranges that the body's own symbols have there, outermost first.

    A symbol that is assigned an index has a range of that one value.
    """
    for node in body:
        yield node, ranges
        if isinstance(node, Assign) and (value := index_of(node.value)):
            ranges += (Range(node.symbol, value, value + 1),)
        if into_maps or not isinstance(node, Map):
            inner = ranges + ranges_of(node) if isinstance(node, Counted) else ranges
            for nested in node.bodies:
                yield from with_ranges(nested, inner, into_maps)


def allocation_shapes(body: Body) -> dict[str, tuple[Index, ...]] | None:
    """Return a shape that is always large enough for each array that the body allocates, or None if one has none."""
    unknown = State(body).defines
    found: dict[str, tuple[Index, ...]] = {}
    for node, ranges in with_ranges(body):
        if isinstance(node, Alloc):
            shape = tuple(filter(None, (bound(extent, ranges, True, unknown) for extent in node.data.shape)))
            if len(shape) < len(node.data.shape):
                return None
            found[node.container] = tuple(map(maximum, shape, found.get(node.container, shape)))
    return found
