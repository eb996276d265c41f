"""Splits outermost maps into chunks for the thread pool. How many is decided at run time, from the work.

The chunks depend only on the sizes and the thread count, so a repeated call gives the same bits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import work
from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.ir.data import Array, Data, Scalar, Storage
from sdfgjit.ir.expr import Read, at_most, constant, index_value, select
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, product, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import (
    Alloc,
    Assign,
    Body,
    Branch,
    Counted,
    Map,
    Node,
    Tasklet,
    While,
    map_nest,
    redirect,
    substitute,
    walk,
)
from sdfgjit.ir.operations import identity
from sdfgjit.ir.sdfg import SDFG, THREADS

# In the units of `analysis.cost`: about two microseconds, several times what handing a chunk over costs.
WORK_PER_THREAD = 30_000
# From here on, several chunks a thread even out uneven iterations and busy cores.
_WORK_FOR_BALANCING = 4_000_000
_CHUNKS_PER_THREAD = 8
_MOST_CHUNKS = 512


def parallelize(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)
    scalars = [name for name, data in sdfg.data.items() if isinstance(data, Scalar)]

    def visit(body: Body, depth: int) -> Body:
        result: list[Node] = []
        for node in body:
            if isinstance(node, Map) and is_worthwhile(node, depth):
                if (reductions := _conflicting(node, private_to(node.body, scalars), dependences)) is not None:
                    result += _chunked(node, reductions, sdfg.data, sdfg.names)
                    continue
            inner = depth + isinstance(node, (Counted, While))
            result.append(node.with_bodies(lambda nested, inner=inner: visit(nested, inner)))  # type: ignore[misc]
        return tuple(result)

    return sdfg.with_body(visit(sdfg.body, 0))


def is_worthwhile(node: Map, depth: int) -> bool:
    cost = work(node)
    if node.contains(LibraryNode) or (cost.is_constant and cost.offset < 2 * WORK_PER_THREAD):
        return False
    # Inside two loops, a single row is too short in any program that ends.
    return depth < 2 or any(inner.contains(Counted) for inner in node.body)


def _conflicting(node: Map, private: frozenset[str], dependences: Dependences) -> dict[str, str] | None:
    """The WCR of each container that several iterations update, or None if one of them cannot be copied."""
    updated = {access.memlet.container: access.wcr for access in accesses(node) if access.wcr}
    others = private | (node.reads | node.writes) - updated.keys()
    pairs = dependences.conflicts(node.body, node.body, [(node, "<")], others, commuting=False)
    found = {one.memlet.container: updated[one.memlet.container] for one, _ in pairs}
    sharing = {other: name for name in found for other in dependences.aliases.sharing([name])}
    for access in accesses(node):
        if (name := sharing.get(access.memlet.container)) and (access.memlet.container, access.wcr) != (
            name,
            found[name],
        ):
            return None
    return found


def _chunked(node: Map, reductions: Mapping[str, str], data: Mapping[str, Data], names: Names) -> Body:
    line, flat = node.line, _collapsed(node, names)
    count, chunk = symbol(names.fresh("chunks")), symbol(names.fresh("chunk"))
    cost, extent = work(node), maximum(flat.extent, 0)
    copied = sum((product(data[name].shape) for name in reductions if data[name].shape), ZERO)
    threads = minimum(symbol(THREADS), cost // (WORK_PER_THREAD + 16 * copied))
    threshold = _WORK_FOR_BALANCING if not _is_uneven(node) else WORK_PER_THREAD * _CHUNKS_PER_THREAD
    is_balanced = at_most((threshold + 256 * copied) * symbol(THREADS), cost * minimum(symbol(THREADS) - 1, 1))
    options = (maximum(minimum(minimum(n, extent), _MOST_CHUNKS), 1) for n in (threads * _CHUNKS_PER_THREAD, threads))
    decide = Assign(str(count), select(is_balanced, *map(index_value, options)), line=line)
    bounds = [
        Assign(names.fresh("bound"), index_value(flat.start + extent * k // count), line=line)
        for k in (chunk, chunk + 1)
    ]
    inner: Body = (replace(flat, start=symbol(bounds[0].symbol), stop=symbol(bounds[1].symbol)),)
    before: list[Node] = []
    after: list[Node] = []
    for name, wcr in reductions.items():
        dtype, shape, partials = data[name].dtype, data[name].shape, names.fresh("partials")
        position, each = [symbol(names.fresh("i")) for _ in shape], symbol(names.fresh("chunk"))
        clear = Tasklet(Memlet.element(partials, [chunk, *position]), constant(identity(wcr, dtype), dtype), line=line)
        inner = redirect(inner, name, lambda memlet, to=partials: Memlet.element(to, [chunk, *memlet.subset]))  # type: ignore[misc]
        inner = (map_nest(position, shape, clear), *inner)
        layout = Array.dense(
            dtype, [count, *shape], [0, *(k + 1 for k in getattr(data[name], "order", range(len(shape))))]
        )
        if not shape:
            layout = replace(Array.dense(dtype, [as_index(_MOST_CHUNKS)]), storage=Storage.STACK)
        merge = Tasklet(
            Memlet.element(name, position), Read(dtype, Memlet.element(partials, [each, *position])), wcr, line=line
        )
        before.append(Alloc(partials, layout, line=line))
        after.append(map_nest([each, *position], [count, *shape], merge))
    threaded = (*before, Map(str(chunk), ZERO, count, (*bounds, *inner), True, line=line), *after)
    return (decide, *threaded) if copied is ZERO else (decide, Branch(at_most(2, count), threaded, (node,), line=line))


def _collapsed(node: Map, names: Names) -> Map:
    """One range for the two outer maps of a deep nest, whose first may be shorter than the number of threads."""
    match node.body:
        case (Map() as inner,) if node.symbol not in inner.start.symbols | inner.stop.symbols:
            if not work(replace(inner, start=ZERO, stop=ONE)).is_constant:
                flat, width = symbol(names.fresh("flat")), maximum(inner.extent, 0)
                row = Assign(names.fresh("row"), index_value(flat // width), line=node.line)
                values = {
                    node.symbol: node.start + symbol(row.symbol),
                    inner.symbol: inner.start + flat - symbol(row.symbol) * width,
                }
                column = Assign(names.fresh("column"), index_value(values[inner.symbol]), line=node.line)
                body = (row, column, *substitute(inner.body, values | {inner.symbol: symbol(column.symbol)}))
                return Map(str(flat), ZERO, maximum(node.extent, 0) * width, body, line=node.line)
    return node


def _is_uneven(node: Map) -> bool:
    extents = (inner.extent for inner in walk(node.body) if isinstance(inner, Counted))
    return node.contains(While) or any(not extent.symbols.isdisjoint(node.defines) for extent in extents)
