"""Tiles two maps that walk one array along its rows and another down its columns, so each cache line is used whole."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import FAR, is_short, step_cost
from sdfgjit.ir.bodies import leaves, nested_in, rewrite_nodes
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ZERO, minimum, symbol
from sdfgjit.ir.nodes import Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.target import Target

_LINE_BYTES = 64


def tile_for_cache(sdfg: SDFG, target: Target) -> SDFG:
    # Rows a power of two apart fall into few sets of the cache, so only a part of it can be counted on.
    size = max(target.l1_bytes // _LINE_BYTES // 16, 16)

    def rewrite(node: Node) -> Iterable[Node]:
        match node:
            case Map(parallel=False, body=(Map() as inner,)) if is_legal(node, inner):
                if is_worthwhile(node, inner, size, sdfg.data):
                    grid, tiles = [], []
                    for scope in (node, inner):
                        tile = sdfg.names.fresh("tile")
                        start = scope.start + symbol(tile) * size
                        grid.append(Map(tile, ZERO, (scope.extent + (size - 1)) // size, (), line=scope.line))
                        tiles.append(replace(scope, start=start, stop=minimum(start + size, scope.stop)))
                    return nested_in(grid + tiles, inner.body)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def is_legal(outer: Map, inner: Map) -> bool:
    return outer.symbol not in inner.range_symbols and not inner.raises and not inner.parallel


def is_worthwhile(outer: Map, inner: Map, size: int, data: Mapping[str, Data]) -> bool:
    if leaves((inner,)) != [inner] or any(is_short(m.extent, size) for m in (outer, inner)):
        return False
    memlets = (access.memlet for access in accesses(inner))
    return any(step_cost(m, inner.symbol, data) == FAR and step_cost(m, outer.symbol, data) == 1 for m in memlets)
