"""How much parallel work a body has, in symbols that the host knows before a launch."""

from collections.abc import Iterable
from functools import reduce

from sdfgjit.analysis.extents import Ranges, ranges_of, with_ranges
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import find, perfect_nest
from sdfgjit.ir.devices import NativeTasklet
from sdfgjit.ir.index import ONE, Index, maximum, product
from sdfgjit.ir.nodes import Body, Counted, Map, State
from sdfgjit_cuda.nodes import Prefix


def largest(indices: Iterable[Index | None]) -> Index:
    """Return the maximum of 1 and of the indices that are known."""
    return reduce(maximum, dict.fromkeys(filter(None, indices)), ONE)


def widths(body: Body, ranges: Ranges, unknown: frozenset[str]) -> list[Index | None]:
    """Return the most iterations of each outermost nest of maps, and of each scan; None where that is not known."""
    return [
        _most_trips(around, ranges_of(*perfect_nest(node, Map)[0] or [node]), unknown)
        for node, around in with_ranges(body, ranges, into_maps=False)
        if isinstance(node, (Map, Prefix))
    ]


def sizes(body: Body) -> list[Index | None]:
    """Return, for each outermost map and each scope in it, how often its body can run each time that the map does."""
    unknown, found = State(body).defines, list[Index | None]()
    for node, around in with_ranges(body, into_maps=False):
        if isinstance(node, Map):
            scopes = (between + ranges_of(x) for x, between in with_ranges((node,)) if isinstance(x, Counted))
            found += (_most_trips(around, own, unknown) for own in scopes)
    return found


def native_lanes(body: Body) -> set[int]:
    """Return the sizes of the groups that the body's native code needs, apart from single threads."""
    return {node.source.threads for node in find(NativeTasklet, body)} - {1}


def _most_trips(around: Ranges, own: Ranges, unknown: frozenset[str]) -> Index | None:
    """Return a bound on the iterations of the nested ranges `own`, in any one iteration of those `around`."""
    extents = [bound(each.stop - each.start, around + own[:depth], True, unknown) for depth, each in enumerate(own)]
    return None if None in extents else product(filter(None, extents))
