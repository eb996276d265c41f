"""Moves a tile of a map inside the loops of its body, to vectorize across its iterations.

It serves column sweeps, iterated updates, and dots along a strided axis. The map's iterations are independent, so this
is legal wherever each can be given its own scalars.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.analysis.cost import FAR, is_short, step_cost, stride_cost
from sdfgjit.analysis.dependence import allocated_in, private_to, touched
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, rewrite_nodes, walk, with_axis
from sdfgjit.ir.data import Array, Data, Scalar
from sdfgjit.ir.index import ZERO, as_index, minimum, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Counted, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.target import Target

# An inner map this short is unrolled, and the vectorizer then takes the outer one by itself.
_UNROLLED = 4


def sink_maps(sdfg: SDFG, target: Target) -> SDFG:
    data = dict(sdfg.data)

    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Map) and is_legal(node) and is_worthwhile(node, data):
            return (_sunk(node, _tile_size(node, data, target), sdfg.names, data),)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def is_legal(node: Map) -> bool:
    if node.parallel or node.raises or node.contains(LibraryNode, nodes.Block):
        return False
    allocations = (inner for inner in walk(node.body) if isinstance(inner, Alloc))
    return all(inner.symbols.isdisjoint(node.defines) for inner in allocations) and _is_separable(node.body, node)


def _is_separable(body: Body, node: Map) -> bool:
    """Whether each symbol that the body assigns is used only before the next loop that the map passes."""
    parts = _parts(body, node)
    for position, part in enumerate(parts):
        assigned = {inner.symbol for inner in part if isinstance(inner, nodes.Assign)}
        if any(not assigned.isdisjoint(inner.symbols) for later in parts[position + 1 :] for inner in later):
            return False
    return all(_is_separable(inner.bodies[0], node) for inner in body if _is_passed(inner, node))


def _is_passed(inner: Node, node: Map) -> bool:
    return isinstance(inner, Counted) and node.symbol not in inner.range_symbols


def _passed_leaves(body: Body, node: Map) -> Iterator[Counted]:
    for inner in body:
        if isinstance(inner, Counted) and _is_passed(inner, node):
            yield from [inner] if leaves((inner,)) == [inner] else _passed_leaves(inner.body, node)


def is_worthwhile(node: Map, data: Mapping[str, Data]) -> bool:
    passed = list(_passed_leaves(node.body, node))
    if len(passed) != len(leaves(node.body)) or is_short(node.extent, _UNROLLED - 1):
        return False
    private, gain = allocated_in(node.body), 0
    for leaf in passed:
        shared = [access for access in accesses_in(leaf.body) if access.memlet.container not in private]
        if is_short(leaf.extent, _UNROLLED):
            continue
        gain += stride_cost(shared, leaf.symbol, data) - stride_cost(shared, node.symbol, data)
        if isinstance(leaf, Loop) and all(step_cost(a.memlet, node.symbol, data) < FAR for a in shared):
            gain += FAR + len(shared)  # A recurrence cannot be vectorized along itself.
    return gain >= FAR // 2


def _tile_size(node: Map, data: Mapping[str, Data], target: Target) -> int:
    """Long enough for the prefetcher, while one step's rows still fit the first cache."""
    streams = {(a.memlet.container, tuple(i.terms for i in a.memlet.subset)) for a in accesses(node) if a.memlet.subset}
    per_element = sum(data[name].dtype.itemsize for name, _ in streams) or 8
    size = target.l1_bytes // 2 // per_element // (4 if node.contains(Alloc) else 1)
    return min(max(size // 32 * 32, 32), 512)


def _sunk(node: Map, size: int, names: Names, data: dict[str, Data]) -> Node:
    tile = symbol(names.fresh("tile"))
    first = node.start + tile * size
    lanes = replace(node, start=first, stop=minimum(first + size, node.stop))
    scalars = private_to(node.body, (name for name in node.writes if isinstance(data[name], Scalar)))

    def distributed(body: Body) -> Iterator[Node]:
        """What lives from one part of the body to another gets an element for each lane."""
        uses = Counter(name for part in _parts(body, node) for name in touched(part))
        arrays = {inner.container for inner in body if isinstance(inner, Alloc)}
        body = tuple(inner for inner in body if not isinstance(inner, Alloc))
        for name in sorted(arrays | {name for name in scalars if uses[name] > 1 and isinstance(data[name], Scalar)}):
            old, wide = data[name], names.fresh(name)
            order = [*getattr(old, "order", ()), len(old.shape)]
            data[wide] = layout = Array.dense(old.dtype, [*old.shape, as_index(size)], order)
            body = with_axis(body, name, wide, len(old.shape), symbol(node.symbol) - first)
            yield Alloc(wide, layout, line=node.line)
        for part in _parts(body, node):
            yield part[0].with_bodies(distributed) if _is_passed(part[0], node) else replace(lanes, body=part)

    return Map(str(tile), ZERO, (node.extent + (size - 1)) // size, tuple(distributed(node.body)), line=node.line)


def _parts(body: Body, node: Map) -> list[Body]:
    """Each loop that the map passes, and the runs of nodes between them."""
    return [tuple(run) for _, run in groupby(body, lambda inner: inner if _is_passed(inner, node) else None)]
