"""MapSinking: moves a tile of a map inside the loops of its body, to vectorize across its iterations.

It serves column sweeps, iterated updates, and dots along a strided axis. The map is split, and the tile distributed
over the body. What passes from one part of the body to another is expanded, to an element for each iteration.

    map j in 0:m:                             ->    map tile in 0:ceil_div(m, 512):
      loop i in 1:n:                                  loop i in 1:n:
        a[i, j] = a[i, j] + a[i - 1, j]                 map j in 512*tile:min(512*tile + 512, m):
                                                          a[i, j] = a[i, j] + a[i - 1, j]

A map *passes* a scope in its body whose range does not depend on it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.analysis.cost import FAR, is_short, step_cost, stride_cost
from sdfgjit.analysis.dependence import allocated_in, touched
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find, leaves
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.index import as_index, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Assign, Block, Body, Counted, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.expansion import expand
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.refusals import require, require_plain


def sink_maps(context: PassContext) -> SDFG:
    """The pass MapSinking."""
    data = dict(context.data)

    def rewrite(scope: Map) -> Body:
        if not scope.is_nest:
            return (scope,)
        _require_sinkable(scope, data)
        return (_sunk(scope, data, context),)

    return context.rewrite_nodes(Map, rewrite)


def will_sink(scope: Map, data: Mapping[str, Data]) -> bool:
    """Whether this pass would sink the map as it stands."""
    try:
        _require_sinkable(scope, data)
    except Refused:
        return False
    return True


def _require_sinkable(scope: Map, data: Mapping[str, Data]) -> None:
    """Refuse a map that may not sink, or would gain nothing by it."""
    require(not scope.parallel, "it is on threads")
    require_plain(scope, LibraryCall, Block)
    require(all(x.symbols.isdisjoint(scope.defines) for x in find(Alloc, scope.body)), "its own arrays differ in size")
    require(_is_separable(scope.body, scope), "an index from data is used beyond the next loop")
    passed = list(_passed_leaves(scope.body, scope))
    require(len(passed) == len(leaves(scope.body)), "it cannot reach every innermost loop")
    require(not is_short(scope.extent, tuning.SINKING_UNROLLED_EXTENT - 1), "it is too short")
    private, gain = allocated_in(scope.body), 0
    for leaf in passed:
        if not is_short(leaf.extent, tuning.SINKING_UNROLLED_EXTENT):
            shared = [access for access in accesses_in(leaf.body) if access.memlet.container not in private]
            gain += stride_cost(shared, leaf.symbol, data) - stride_cost(shared, scope.symbol, data)
            if isinstance(leaf, Loop) and all(step_cost(a.memlet, scope.symbol, data) < FAR for a in shared):
                gain += FAR + len(shared)  # A recurrence cannot be vectorized along itself.
    require(gain >= tuning.SINKING_MIN_GAIN, "its inner loops walk memory as well as it would")


def _is_passed(node: Node, scope: Map) -> bool:
    return isinstance(node, Counted) and scope.symbol not in node.range_symbols


def _parts(body: Body, scope: Map) -> list[Body]:
    """Each scope that the map passes, and the runs of nodes between them."""
    return [tuple(run) for _, run in groupby(body, lambda node: node if _is_passed(node, scope) else None)]


def _is_separable(body: Body, scope: Map) -> bool:
    """Whether each symbol that the body assigns is used only within its own part. A symbol cannot be expanded."""
    assigned: set[str] = set()
    for part in _parts(body, scope):
        if any(not assigned.isdisjoint(node.symbols) for node in part):
            return False
        assigned.update(node.symbol for node in part if isinstance(node, Assign))
    return all(_is_separable(node.bodies[0], scope) for node in body if _is_passed(node, scope))


def _passed_leaves(body: Body, scope: Map) -> Iterator[Counted]:
    """The innermost scopes that the map can get into."""
    for node in body:
        if isinstance(node, Counted) and _is_passed(node, scope):
            yield from [node] if node.is_innermost else _passed_leaves(node.body, scope)


def _tile_size(scope: Map, data: Mapping[str, Data], l1_bytes: int) -> int:
    """The iterations in a tile: enough for the prefetcher, while one step's rows still fit the first cache."""
    memlets = (access.memlet for access in accesses(scope) if access.memlet.subset)
    streams = {(memlet.container, tuple(index.terms for index in memlet.subset)) for memlet in memlets}
    bytes_per_iteration = sum(data[name].dtype.itemsize for name, _ in streams) or 1
    size = l1_bytes // tuning.SINKING_L1_DIVISOR // bytes_per_iteration
    if scope.contains(Alloc):
        size //= tuning.SINKING_SCRATCH_DIVISOR
    multiple = tuning.SINKING_TILE_MULTIPLE
    return min(max(size // multiple * multiple, multiple), tuning.SINKING_TILE_MAX)


def _sunk(scope: Map, data: dict[str, Data], context: PassContext) -> Map:
    """The map over the tiles. The descriptors of the expanded containers are added to `data`."""
    size = _tile_size(scope, data, context.machine.l1_bytes)
    tiles, lanes = split(scope, size, context.names.fresh("tile"))
    scalars = {name for name in context.private_to(scope.body) if isinstance(data[name], Scalar)}
    lane = symbol(scope.symbol) - lanes.start

    def distributed(body: Body) -> Iterator[Node]:
        parts_using = Counter(name for part in _parts(body, scope) for name in touched(part))
        arrays = {node.container for node in body if isinstance(node, Alloc)}
        body = tuple(node for node in body if not isinstance(node, Alloc))
        for name in sorted(arrays | {name for name in scalars if parts_using[name] > 1}):
            wide, body = expand(body, name, data[name], context.names.fresh(name), [lane], [as_index(size)])
            data[wide.container] = wide.data
            yield wide
        for part in _parts(body, scope):
            yield part[0].with_bodies(distributed) if _is_passed(part[0], scope) else replace(lanes, body=part)

    return replace(tiles, body=tuple(distributed(scope.body)))
