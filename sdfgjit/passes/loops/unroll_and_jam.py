"""Register tiling: runs several iterations of a scope through its inner loops together.

They then share loads and stores, and the recurrences of independent iterations overlap.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import body_cost, is_short
from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, rewrite_nodes, substitute, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ONE, ZERO, maximum, symbol
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, Loop, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.exits import is_fallback
from sdfgjit.passes.primitives.scopes import Outside, private_copy, rewrite_each
from sdfgjit.passes.target import Target

_FACTOR = 4
_MOST_ACCUMULATORS = 8
# A loop that walks more rows at once loses track of their addresses, and so does the prefetcher.
_MOST_ROWS = 48


def unroll_and_jam(sdfg: SDFG, target: Target) -> SDFG:
    dependences = Dependences(sdfg)
    scalars = [name for name, data in sdfg.data.items() if isinstance(data, Scalar)]
    untuned = {inner for node in walk(sdfg.body) if is_library_choice(node) for inner in walk([node])}
    untuned |= {inner for node in walk(sdfg.body) if is_fallback(node) for inner in walk(node.bodies[0])}

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if not isinstance(node, Counted) or node in untuned or not any(inner.contains(Counted) for inner in node.body):
            return (node,)
        # A map that stands in both arms of a branch shares the names of its private data with its twin.
        private = node.writes - outside | (private_to(node.body, scalars) if isinstance(node, Map) else frozenset())
        aligned = _aligned(node)
        factor = best_factor(aligned, private, target)
        if factor > 1 and is_legal(aligned, private, dependences):
            return _unrolled(aligned, factor, private, sdfg.names)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_legal(node: Counted, private: frozenset[str], dependences: Dependences) -> bool:
    if node.raises or node.jumps or node.contains(LibraryNode, nodes.Bind):
        return False
    if any(isinstance(inner, Map) and inner.parallel for inner in walk([node])):
        return False
    if isinstance(node, Map):
        return True
    # Of a loop, only private scalars may come before one inner map, whose elements each see the iterations in order.
    *before, inner = node.body
    if not (isinstance(inner, Map) and leaves((inner,)) == [inner] and node.symbol not in inner.range_symbols):
        return False
    if not all(isinstance(each, Tasklet) and each.writes <= private for each in before):
        return False
    if dependences.conflict(tuple(before), (inner,), [(node, ">")], private):
        return False
    return not dependences.conflict(inner.body, inner.body, [(node, "<"), (inner, "!=")], private)


def best_factor(node: Counted, private: frozenset[str], target: Target) -> int:
    """1 where nothing is gained, or the inner loops would outgrow the registers."""
    inner = list(_jammable_leaves(node.body, node))
    if len(inner) != len(leaves(node.body)) or not inner:
        return 1
    if not any(node.symbol in each.symbols for each in node.body) and isinstance(node, Map):
        return 1
    cost = max(body_cost(leaf.body) for leaf in inner)
    if isinstance(node, Map) and any(isinstance(leaf, Loop) and not is_short(leaf.extent) for leaf in inner):
        # Several recurrences side by side hide each other's latency.
        is_plain = not node.contains(Assign, Branch, nodes.While) and len(inner) <= 3
        rows = max(len({_row(memlet, leaf) for memlet in _streams(leaf)}) for leaf in inner)
        return _FACTOR if is_plain and cost <= 32 * _FACTOR and rows * _FACTOR <= _MOST_ROWS else 1
    if not any(_shares_memory_traffic(leaf, node, private) for leaf in inner):
        return 1
    budget = 4 * target.vector_registers
    if all(is_short(leaf.extent) for leaf in inner):
        # Each copy's accumulators take registers, and more than eight hide no more latency.
        budget = min(budget, cost * _MOST_ACCUMULATORS // max(len(leaf.body) for leaf in inner))
    if is_short(node.extent):
        return node.extent.offset if cost * node.extent.offset <= budget else 1
    only_reads = not any(
        access.is_write and access.memlet.subset for leaf in inner for access in accesses_in(leaf.body)
    )
    if only_reads and cost * 2 * _FACTOR <= budget and all(_reads_only_shared(leaf, node) for leaf in inner):
        return 2 * _FACTOR
    return _FACTOR if cost * _FACTOR <= budget else 1


def _streams(leaf: Counted) -> dict[Memlet, bool]:
    """The array accesses that move with the leaf, and whether each is written."""
    found = sorted(accesses_in(leaf.body), key=lambda access: access.is_write)
    return {access.memlet: access.is_write for access in found if leaf.symbol in access.memlet.symbols}


def _row(memlet: Memlet, leaf: Counted) -> tuple[object, ...]:
    return memlet.container, *(index for index in memlet.subset if leaf.symbol not in index.symbols)


def _shares_memory_traffic(leaf: Counted, node: Counted, private: frozenset[str]) -> bool:
    streams = _streams(leaf)
    shared = [m for m in streams if m.symbols.isdisjoint(_varying(node)) and m.container not in private]
    if is_short(leaf.extent):
        # A short accumulator is in registers anyway. Independent ones are what keeps the multipliers busy.
        is_reduction = any(access.wcr for access in accesses_in(leaf.body))
        return is_reduction and bool(shared) and not any(streams[m] for m in shared) and leaf not in node.body
    if any(streams[memlet] for memlet in shared):
        return True
    accumulates = any(access.wcr for access in accesses_in(leaf.body)) or any(
        is_written and memlet in {a.memlet for a in accesses_in(leaf.body) if not a.is_write} and leaf not in node.body
        for memlet, is_written in streams.items()
    )
    return accumulates and bool(shared) and 2 * len(shared) >= len(streams)


def _reads_only_shared(leaf: Counted, node: Counted) -> bool:
    return all(memlet.symbols.isdisjoint(_varying(node)) for memlet in _streams(leaf))


def _varying(node: Counted) -> frozenset[str]:
    return frozenset([node.symbol, *(inner.symbol for inner in walk(node.body) if isinstance(inner, Assign))])


def _jammable_leaves(body: Body, node: Counted) -> Iterator[Counted]:
    for inner in body:
        if isinstance(inner, Counted):
            slopes = [index.coefficient(node.symbol) for index in (inner.start, inner.stop)]
            is_leaf = leaves((inner,)) == [inner]
            allowed = (ZERO, ONE, -ONE) if is_leaf else (ZERO,)
            if all(slope in allowed for slope in slopes) and inner.range_symbols & _varying(node) <= {node.symbol}:
                yield from [inner] if is_leaf else _jammable_leaves(inner.body, node)


def _aligned(node: Counted) -> Counted:
    """Shift inner maps so that `a[i + j]`, for j from 0, becomes `a[j]`, for j from i: the same for each i."""

    def shared(leaf: Counted) -> int:
        return sum(node.symbol not in m.symbols and m.container not in node.writes for m in _streams(leaf))

    def rewrite(inner: Node) -> Iterable[Node]:
        if isinstance(inner, Map) and inner.stop.coefficient(node.symbol) is -ONE and leaves((inner,)) == [inner]:
            shift = symbol(node.symbol)
            body = substitute(inner.body, {inner.symbol: symbol(inner.symbol) - shift})
            shifted = replace(inner, start=inner.start + shift, stop=inner.stop + shift, body=body)
            return (max(inner, shifted, key=shared),)
        return (inner,)

    return replace(node, body=rewrite_nodes(node.body, rewrite))


def _unrolled(node: Counted, factor: int, private: frozenset[str], names: Names) -> Body:
    group, groups = symbol(names.fresh(node.symbol)), maximum(node.extent, 0) // factor
    first = node.start + (ZERO if groups is ONE else group * factor)
    copies = [private_copy(node.body, {node.symbol: first + k}, private, names) for k in range(factor)]
    jammed = tuple(_jammed(copies, isinstance(node, Loop)))
    main = jammed if groups is ONE else (replace(node, symbol=str(group), start=ZERO, stop=groups, body=jammed),)
    rest = replace(node, start=node.start + groups * factor)
    return main if rest.extent is ZERO else (*main, rest)


def _jammed(copies: Sequence[Body], in_order: bool) -> Iterator[Node]:
    for row in zip(*copies, strict=True):
        scopes = [each for each in row if isinstance(each, Counted)]
        if not scopes or len({(each.start.terms, each.stop.terms) for each in scopes}) > 1:
            yield from row
            continue
        start = max((each.start for each in scopes), key=lambda index: index.offset)
        stop = min((each.stop for each in scopes), key=lambda index: index.offset)
        # In a triangle, each copy has a few iterations outside the common range.
        for each in scopes:
            if each.start is not start:
                yield replace(each, stop=start, body=(Branch(at_most(symbol(each.symbol) + 1, each.stop), each.body),))
        bodies = [each.body for each in scopes]
        yield replace(
            scopes[0], start=start, stop=stop, body=tuple(chain(*bodies) if in_order else _jammed(bodies, False))
        )
        for each in scopes:
            if each.stop is not stop:
                yield replace(each, start=stop, body=(Branch(at_most(start, symbol(each.symbol)), each.body),))
