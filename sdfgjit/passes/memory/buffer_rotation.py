"""Unrolls a loop that swaps buffers (`a, b = b, a`) by a whole turn, so that each trip names its arrays outright."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sdfgjit.ir.bodies import renamed
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ZERO, maximum, symbol
from sdfgjit.ir.nodes import Alloc, Bind, Body, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, private_copy, rewrite_scopes

_LONGEST_TURN = 3
_MOST_STATEMENTS = 16


@dataclass(frozen=True)
class _Rotation:
    # By reference: its array on the first trip, and the reference whose array it takes over for the next.
    arrays: Mapping[str, str]
    sources: Mapping[str, str]
    rest: Body

    def turn(self) -> Iterator[Mapping[str, str]]:
        arrays = self.arrays
        while True:
            yield arrays
            arrays = {reference: arrays[source] for reference, source in self.sources.items()}
            if arrays == self.arrays:
                return


def unroll_rotations(sdfg: SDFG) -> SDFG:
    def rewrite(body: Body, outside: Outside) -> Iterator[Node]:
        uses = Counter(name for node in body for name in node.reads | node.writes)
        for position, node in enumerate(body):
            rotation = isinstance(node, Loop) and legal_rotation(node, body[:position], sdfg.data)
            if isinstance(node, Loop) and rotation and is_worthwhile(rotation):
                private = {name for name in node.writes - outside if uses[name] == 1} - rotation.arrays.keys()
                yield from _unrolled(node, rotation, frozenset(private), sdfg)
            else:
                yield node

    return rewrite_scopes(sdfg, rewrite)


def legal_rotation(loop: Loop, before: Body, data: Mapping[str, Data]) -> _Rotation | None:
    """The loop's only bindings must permute whole arrays of one shape and layout."""
    binds = [node for node in loop.body if isinstance(node, Bind)]
    rest = tuple(node for node in loop.body if not isinstance(node, Bind))
    if not binds or loop.jumps or any(node.contains(Bind) for node in rest):
        return None
    loads = {node.container: node.source.container for node in binds if not node.source.subset}
    stores = {node.container: node for node in binds if node.source.subset}
    entries = {node.container: node for node in before if isinstance(node, Bind) and node.container in stores}
    if not (set(loads.values()) == stores.keys() == entries.keys()) or len(binds) != 2 * len(stores):
        return None
    sources = {reference: stores[carrier].source.container for reference, carrier in loads.items()}
    arrays = {reference: entries[carrier].source.container for reference, carrier in loads.items()}
    if set(sources.values()) != loads.keys():
        return None
    if any(index is not ZERO for node in (*stores.values(), *entries.values()) for index in node.source.subset):
        return None
    layouts = {(data[name].shape, data[name].strides) for name in (*arrays, *arrays.values())}
    return _Rotation(arrays, sources, rest) if len(layouts) == 1 else None


def is_worthwhile(rotation: _Rotation) -> bool:
    statements = sum(not isinstance(node, Alloc) for node in rotation.rest)
    is_short = statements <= _MOST_STATEMENTS and len(list(rotation.turn())) <= _LONGEST_TURN
    return is_short and any(isinstance(node, Map) for node in rotation.rest)


def _unrolled(loop: Loop, rotation: _Rotation, private: frozenset[str], sdfg: SDFG) -> Body:
    """Whole turns leave every reference as it was, so the loop itself can run the trips that remain."""
    trips, turn = list(rotation.turn()), symbol(sdfg.names.fresh("turn"))
    body: Body = ()
    for offset, arrays in enumerate(trips):
        copy = private_copy(rotation.rest, {loop.symbol: loop.start + turn * len(trips) + offset}, private, sdfg.names)
        for reference, array in arrays.items():
            copy = renamed(copy, reference, array)
        body += copy
    turns = maximum(loop.extent, 0) // len(trips)
    whole = replace(loop, symbol=str(turn), start=ZERO, stop=turns, body=body)
    return whole, replace(loop, start=loop.start + turns * len(trips))
