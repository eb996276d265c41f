"""Splits outermost maps into chunks for the thread pool. How many is decided at run time, from the work.

The chunks depend only on the sizes and the thread count, so a repeated call gives the same bits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import is_short, work
from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, map_nest, perfect_nest, walk, with_axis
from sdfgjit.ir.data import Array, Data, Scalar, Storage
from sdfgjit.ir.expr import Read, all_of, at_most, index_value, select
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, minimum, product, symbol
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Assign, Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.resolution import Resolution, neutral
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.checks.exits import is_fallback, stopping_at_exits
from sdfgjit.passes.primitives.scopes import Definitions

# In the units of `analysis.cost`: a few microseconds, several times what handing a chunk over costs.
WORK_PER_THREAD = 40_000
# From here on, several chunks a thread even out uneven iterations and busy cores.
_WORK_FOR_BALANCING = 4_000_000
_CHUNKS_PER_THREAD = 8
_WORK_OF_A_PART = 8 * WORK_PER_THREAD
MOST_CHUNKS = 512
_LARGEST_SERIAL_CALL = 64**3
# Long chunks start at multiples of this, so that vectors and register tiles have no remainders in between.
_ALIGNMENT = 8


def parallelize(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)
    scalars = [name for name, data in sdfg.data.items() if isinstance(data, Scalar)]

    def visit(body: Body, depth: int) -> Body:
        # Beside a sweep over a whole array, a map along one of its borders is too small to matter.
        swept = {
            name
            for node in body
            if any(inner.contains(Counted) for inner in sum(node.bodies, ()))
            for name in node.writes
        }
        borders = {node for node in leaves(body) if node.writes <= swept and _is_along_a_line(node)}
        return tuple(new for node in body for new in ((node,) if node in borders else rewrite(node, depth)))

    def rewrite(node: Node, depth: int) -> Body:
        if (isinstance(node, Map) and node.parallel) or is_library_choice(node):
            return (node,)
        if isinstance(node, nodes.Branch) and is_fallback(node):
            return (replace(node, otherwise=visit(node.otherwise, depth)),)
        if isinstance(node, Map) and is_worthwhile(node, depth):
            if (reductions := _conflicting(node, private_to(node.body, scalars), dependences)) is not None:
                return _chunked(node, reductions, sdfg.data, sdfg.names)
        inner = depth + isinstance(node, (Counted, nodes.While))
        return (node.with_bodies(lambda nested: visit(nested, inner)),)

    return sdfg.with_body(visit(sdfg.body, 0))


def is_worthwhile(node: Map, depth: int) -> bool:
    cost = work(node)
    if (cost.is_constant and cost.offset < 2 * WORK_PER_THREAD) or _is_batch(node):
        return False
    # The maps around a large call, such as its operands' preparation, then need the threads for themselves.
    if (calls := _library_calls(node)) and not all(map(is_library_choice, perfect_nest(node, Map)[1])):
        return False
    if any(not call.work.symbols.isdisjoint(node.defines) for call in calls):
        return False
    if any(isinstance(inner, Map) and inner.parallel for inner in walk(node.body)):
        return False
    # Inside two loops, a single row is too short in any program that ends.
    return depth < 2 or any(inner.contains(Counted) for inner in node.body)


def _is_batch(node: Map) -> bool:
    """Whether the map may have one iteration, as over a batch of images, whose own maps are worth the threads."""
    parts = [inner for inner in node.body if isinstance(inner, Map)]
    if node.extent.is_constant or not parts or node.contains(LibraryNode, nodes.Loop) or len(node.body) == 1:
        return False
    return all(cost.is_constant for cost in map(work, parts)) and max(work(x).offset for x in parts) >= _WORK_OF_A_PART


def _is_along_a_line(node: Counted) -> bool:
    return all(len(access.memlet.subset) > 1 for access in accesses(node) if access.is_write)


def _library_calls(node: Map) -> list[LibraryNode]:
    return [inner for inner in walk(node.body) if isinstance(inner, LibraryNode)]


def _conflicting(node: Map, private: frozenset[str], dependences: Dependences) -> dict[str, Resolution] | None:
    """The WCR of each container that several iterations update, or None if one of them cannot be copied."""
    updated = {access.memlet.container: access.wcr for access in accesses(node) if access.wcr}
    others = private | (node.reads | node.writes) - updated.keys()
    pairs = dependences.conflicts(node.body, node.body, [(node, "<")], others, commuting=False)
    found = {one.memlet.container: updated[one.memlet.container] for one, _ in pairs}
    sharing = {other: name for name in found for other in dependences.aliases.sharing([name])}
    for access in accesses(node):
        name = sharing.get(access.memlet.container)
        if name and (access.memlet.container, access.wcr) != (name, found[name]):
            return None
    return found


def _chunked(node: Map, reductions: Mapping[str, Resolution], data: Mapping[str, Data], names: Names) -> Body:
    outer, inside = Definitions(names, node.line), Definitions(names, node.line)
    copied = sum((product(data[name].shape) for name in reductions if data[name].shape), ZERO)
    wanted, chunk = _chunk_count(node, copied, outer), symbol(names.fresh("chunk"))
    count = rows = outer.define("chunks", maximum(minimum(wanted, node.extent), 1))
    if (second := _second_dimension(node, data)) is None:
        part = _share(node, chunk, rows, outer, inside)
    else:
        # With more threads than rows, the rows are split too.
        columns = outer.define("columns", maximum(minimum(wanted // rows, second.extent), 1))
        count, row = rows * columns, inside.define("row", chunk // columns)
        part = replace(
            _share(node, row, rows, outer, inside),
            body=(_share(second, chunk - row * columns, columns, outer, inside),),
        )
    before, body, after = privatized(stopping_at_exits(part), reductions, chunk, count, data, names)
    threaded = (*before, Map(str(chunk), ZERO, count, (*inside.nodes, *body), True, line=node.line), *after)
    if copied is ZERO or not node.contains(Assign):
        return (*outer.nodes, *threaded)
    # A scatter may touch a tiny part of a large array, which one thread then must not copy.
    return (*outer.nodes, nodes.Branch(at_most(2, count), threaded, (node,), line=node.line))


def _chunk_count(node: Map, copied: Index, definitions: Definitions) -> Index:
    # A large library call starts threads of its own.
    are_small = all_of(*(at_most(call.work, _LARGEST_SERIAL_CALL) for call in _library_calls(node)))
    cost = definitions.define("work", select(are_small, index_value(work(node)), index_value(0)))
    threads = definitions.define("threads", minimum(symbol(THREADS), cost // (WORK_PER_THREAD + 16 * copied)))
    if copied is not ZERO and not _is_uneven(node):
        # More chunks would each hold a copy of the target.
        return minimum(threads, MOST_CHUNKS)
    threshold = WORK_PER_THREAD * _CHUNKS_PER_THREAD if _is_uneven(node) else _WORK_FOR_BALANCING
    is_balanced = at_most((threshold + 256 * copied) * symbol(THREADS), cost * minimum(symbol(THREADS) - 1, 1))
    count = select(is_balanced, index_value(threads * _CHUNKS_PER_THREAD), index_value(threads))
    return minimum(definitions.define("wanted", count), MOST_CHUNKS)


def _share(node: Map, position: Index, count: Index, outer: Definitions, inside: Definitions) -> Map:
    """One of `count` nearly equal parts of a map."""
    even = outer.define("even", (node.extent + count - 1) // count)
    aligned = (even + (_ALIGNMENT - 1)) // _ALIGNMENT * _ALIGNMENT
    length = outer.define("length", select(at_most(4 * _ALIGNMENT, even), index_value(aligned), index_value(even)))
    start = inside.define("start", node.start + position * length)
    return replace(node, start=start, stop=inside.define("stop", minimum(start + length, node.stop)))


def _second_dimension(node: Map, data: Mapping[str, Data]) -> Map | None:
    """A directly nested map that chunks can split without sharing any element that they update."""
    match node.body:
        case (Map() as inner,) if node.symbol not in inner.range_symbols:
            updates = (access.memlet for access in accesses(inner) if access.wcr)
            private = private_to(inner.body, [name for name in inner.writes if isinstance(data[name], Scalar)])
            # A constant extent is worth keeping, unless the map is far from innermost and the rows may be few.
            is_outer = not node.extent.is_constant and not is_short(inner.extent) and leaves((inner,)) != [inner]
            if (is_outer or not inner.extent.is_constant) and all(memlet.container in private for memlet in updates):
                return inner
    return None


def privatized(
    body: Body, reductions: Mapping[str, Resolution], chunk: Index, count: Index, data: Mapping[str, Data], names: Names
) -> tuple[list[Node], Body, list[Node]]:
    """Each chunk reduces into its own copy: what goes before the threads, into them, and after them."""
    before: list[Node] = []
    after: list[Node] = []
    line = body[0].line
    for name, wcr in reductions.items():
        dtype, shape, partials = data[name].dtype, data[name].shape, names.fresh("partials")
        position, each = [symbol(names.fresh("i")) for _ in shape], symbol(names.fresh("chunk"))
        clear = Tasklet(Memlet.element(partials, [chunk, *position]), neutral(wcr, dtype), line=line)
        body = (map_nest(position, shape, clear), *with_axis(body, name, partials, 0, chunk))
        if shape:
            order = getattr(data[name], "order", range(len(shape)))
            layout = Array.dense(dtype, [count, *shape], [0, *(k + 1 for k in order)])
        else:
            layout = replace(Array.dense(dtype, [as_index(MOST_CHUNKS)]), storage=Storage.STACK)
        partial = Read(dtype, Memlet.element(partials, [each, *position]))
        before.append(nodes.Alloc(partials, layout, line=line))
        merge = map_nest(position, shape, Tasklet(Memlet.element(name, position), partial, wcr, line=line))
        after.append(nodes.Loop(str(each), ZERO, count, (merge,), line=line))
    return before, body, after


def _is_uneven(node: Map) -> bool:
    extents = (inner.extent for inner in walk(node.body) if isinstance(inner, Counted))
    return node.contains(nodes.While) or any(not extent.symbols.isdisjoint(node.defines) for extent in extents)
