"""Parallelization: outermost maps are split into chunks for the thread pool. The work decides at run time how many.

    map i in 0:n:               ->    chunks := max(1, min(#threads, work // 40000, n))
      total <add>= a[i]               map chunk in 0:chunks on threads:
                                        partials[chunk] = 0.0
                                        map i in the chunk's share of 0:n:
                                          partials[chunk] <add>= a[i]
                                      loop chunk in 0:chunks:
                                        total <add>= partials[chunk]

The chunks depend only on the sizes and the thread count, so a repeated call gives the same bits.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses, stores_in
from sdfgjit.analysis.cost import is_short, work
from sdfgjit.ir.bodies import find, map_nest, perfect_nest, with_axes
from sdfgjit.ir.data import Storage, axis_order
from sdfgjit.ir.expr import Expr, all_of, at_most, select_index
from sdfgjit.ir.index import ZERO, Index, ceil_div, maximum, minimum, product, symbol
from sdfgjit.ir.library import LibraryCall, holds_whole_operation, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Counted, Loop, Map, Node, State, While
from sdfgjit.ir.resolution import Resolution, neutral
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.exits import is_fallback, stopping_at_exits
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import Rewriter, element

# The symbol for each value that has been defined earlier in a body, or in those around it.
_Known = ChainMap[Index | Expr, Index]


def parallelize(context: PassContext) -> SDFG:
    """The pass Parallelization."""

    def visit(body: Body, depth: int, known: _Known) -> Iterator[Node]:
        """The body, which stands inside `depth` scopes that repeat, with its outermost suitable maps in chunks."""
        borders, known = _borders(body), known.new_child()
        for node in body:
            yield from rewrite(node, depth, node in borders, known)

    def rewrite(node: Node, depth: int, is_border: bool, known: _Known) -> Body:
        if not node.contains(Map) or (isinstance(node, Map) and node.parallel) or is_library_choice(node):
            return (node,)
        if is_fallback(node):
            return (node.with_bodies(lambda arm: arm if arm is node.bodies[0] else visit(arm, depth, known)),)
        if isinstance(node, Map):
            with context.attempt(node):
                require(not is_border, "it is a border of an array that another map sweeps")
                _require_worthwhile(node, depth)
                return _chunked(node, _shared_reductions(node, context), _Sizing(node, context, known), context)
        inner = depth + isinstance(node, (Counted, While))
        return (node.with_bodies(lambda nested: visit(nested, inner, known)),)

    return context.sdfg.with_body(tuple(visit(context.sdfg.body, 0, ChainMap())))


class _Sizing(Rewriter):
    """A rewriter that defines no value twice. The maps of a program mostly have the same extents."""

    def __init__(self, scope: Map, context: PassContext, known: _Known) -> None:
        super().__init__(context.names, context.data, scope.line)
        self._known = known

    def define(self, hint: str, value: Index | Expr) -> Index:
        if value not in self._known:
            self._known[value] = super().define(hint, value)
        return self._known[value]


def on_threads(
    body: Body, chunk: Index, count: Index, reductions: Mapping[str, Resolution], context: PassContext, head: Body = ()
) -> Body:
    """The nodes that run a body, after its `head`, on threads for `count` values of the symbol `chunk`.

    Each chunk reduces into its own copy of each of the `reductions`. The copies are then combined in order.
    """
    before: list[Node] = []
    after: list[Node] = []
    rewriter = context.rewriter(body[-1].line)
    for name, wcr in reductions.items():
        data = context.data[name]
        if data.shape:
            order = [0, *(k + 1 for k in axis_order(data))]
            partials = rewriter.array("partials", data.dtype, [count, *data.shape], order)
        else:
            partials = rewriter.array("partials", data.dtype, [tuning.MAX_CHUNKS], storage=Storage.STACK)
        before.append(partials)
        position, each = [rewriter.symbol("i") for _ in data.shape], rewriter.symbol("chunk")
        clear = rewriter.store(element(partials, chunk, *position), neutral(wcr, data.dtype))
        body = (map_nest(position, data.shape, clear), *with_axes(body, name, partials.container, [chunk]))
        merge = rewriter.store(Memlet.element(name, position), element(partials, each, *position), wcr)
        after.append(rewriter.loop(each, count, map_nest(position, data.shape, merge)))
    return (*before, replace(rewriter.map(chunk, count, *head, *body), parallel=True), *after)


def _borders(body: Body) -> set[Counted]:
    """The innermost scopes that only store to lines of arrays which a nest in the same body sweeps."""
    swept = State(tuple(node for node in body if any(x.contains(Counted) for x in node.children))).writes
    candidates = (x for x in body if isinstance(x, Counted) and x.is_innermost and x.writes <= swept)
    return {leaf for leaf in candidates if all(len(store.memlet.subset) > 1 for store in stores_in((leaf,)))}


def _require_worthwhile(scope: Map, depth: int) -> None:
    """Refuse a map, inside `depth` scopes that repeat, that would not gain from threads at any size."""
    require(not is_short(work(scope), tuning.MIN_WORK_FOR_THREADS - 1), "it is too small")
    require(not _is_batch(scope), "it is over a batch, and the maps within each member get the threads")
    calls = _library_calls(scope)
    # Beside a large call, the maps that prepare its operands need the threads for themselves.
    require(not calls or all(map(is_library_choice, perfect_nest(scope, Map)[1])), "it does more than call a library")
    require(all(call.work.symbols.isdisjoint(scope.defines) for call in calls), "its library calls differ in size")
    require(not scope.uses_threads, "a map inside it is on threads")
    require(depth <= tuning.ROW_MAX_LOOP_DEPTH or scope.is_nest, "it is a single row, deep inside loops")


def _is_batch(scope: Map) -> bool:
    """Whether the map may have one iteration, as over a batch of images, whose own maps are worth the threads."""
    if scope.extent.is_constant or scope.contains(LibraryCall, Loop) or len(scope.body) == 1:
        return False
    costs = [work(node) for node in scope.body if isinstance(node, Map)]
    return all(cost.is_constant for cost in costs) and any(x.offset >= tuning.BATCH_MEMBER_MIN_WORK for x in costs)


def _is_uneven(scope: Map) -> bool:
    """Whether the map's iterations may differ much in their work."""
    extents = (node.extent for node in find(Counted, scope.body))
    return scope.contains(While) or any(not extent.symbols.isdisjoint(scope.defines) for extent in extents)


def _library_calls(scope: Map) -> list[LibraryCall]:
    """The calls in the map that may start threads of their own."""
    return [node for node in find(LibraryCall, scope.body) if holds_whole_operation(node)]


def _shared_reductions(scope: Map, context: PassContext) -> dict[str, Resolution]:
    """The WCR of each container that several iterations update. Refuses if a chunk cannot have its own copy of one."""
    updated = {access.memlet.container: access.wcr for access in accesses(scope) if access.wcr}
    if not updated:
        return {}
    others = context.private_to(scope.body) | scope.touches - updated.keys()
    pairs = context.dependences.conflicts(scope.body, scope.body, [(scope, "<")], others, commuting=False)
    found = {one.memlet.container: updated[one.memlet.container] for one, _ in pairs}
    for name, wcr in found.items():
        sharing = context.aliases.sharing([name])
        uses = {(a.memlet.container, a.wcr) for a in accesses(scope) if a.memlet.container in sharing}
        require(uses == {(name, wcr)}, f"its iterations reduce into `{name}`, and also use it in another way")
    return found


def _chunked(scope: Map, reductions: Mapping[str, Resolution], outer: Rewriter, context: PassContext) -> Body:
    """The nodes that choose a number of chunks, and run the map in them. `outer` makes what stands before it."""
    inside = context.rewriter(scope.line)
    shapes = (context.data[name].shape for name in reductions)
    copied = sum((product(shape) for shape in shapes if shape), ZERO)
    wanted, chunk = _chunk_count(scope, copied, outer), outer.symbol("chunk")
    count = rows = outer.define("chunks", maximum(minimum(wanted, scope.extent), 1))
    if (second := _second_dimension(scope, context)) is None:
        part = _share(scope, chunk, rows, outer, inside)
    else:
        # With more threads than rows, the rows are split too.
        columns = outer.define("columns", maximum(minimum(wanted // rows, second.extent), 1))
        count, row = rows * columns, inside.define("row", chunk // columns)
        part = _share(scope, row, rows, outer, inside)
        part = replace(part, body=(_share(second, chunk - row * columns, columns, outer, inside),))
    threaded = on_threads(stopping_at_exits(part), chunk, count, reductions, context, tuple(inside.preamble))
    if copied is ZERO or not scope.contains(Assign):
        return (*outer.preamble, *threaded)
    # A scatter may touch a tiny part of a large array, which one thread then must not copy.
    return (*outer.preamble, outer.branch(at_most(2, count), *threaded, otherwise=(scope,)))


def _chunk_count(scope: Map, copied: Index, rewriter: Rewriter) -> Index:
    """The number of chunks that the work is worth, if each has to make a copy of `copied` elements."""
    calls_are_serial = (at_most(call.work, tuning.BLAS_MAX_SERIAL_MULTIPLICATIONS) for call in _library_calls(scope))
    cost = rewriter.define("work", select_index(all_of(*calls_are_serial), work(scope), ZERO))
    available, cost_of_a_thread = symbol(THREADS), tuning.WORK_PER_THREAD + tuning.COST_OF_A_COPY * copied
    threads = rewriter.define("threads", minimum(available, cost // cost_of_a_thread))
    if copied is not ZERO and not _is_uneven(scope):
        # More chunks would each hold a copy of the target.
        return minimum(threads, tuning.MAX_CHUNKS)
    least = tuning.WORK_PER_THREAD * tuning.CHUNKS_PER_THREAD if _is_uneven(scope) else tuning.WORK_FOR_BALANCING
    has_several_threads = minimum(available - 1, 1)
    is_balanced = at_most((least + tuning.COST_OF_BALANCED_COPIES * copied) * available, cost * has_several_threads)
    count = rewriter.define("wanted", select_index(is_balanced, threads * tuning.CHUNKS_PER_THREAD, threads))
    return minimum(count, tuning.MAX_CHUNKS)


def _share(scope: Map, position: Index, count: Index, outer: Rewriter, inside: Rewriter) -> Map:
    """One of `count` nearly equal parts of a map."""
    even = outer.define("even", ceil_div(scope.extent, count))
    aligned = ceil_div(even, tuning.CHUNK_ALIGNMENT) * tuning.CHUNK_ALIGNMENT
    length = outer.define("length", select_index(at_most(tuning.CHUNK_MIN_ALIGNED, even), aligned, even))
    start = inside.define("start", scope.start + position * length)
    return replace(scope, start=start, stop=inside.define("stop", minimum(start + length, scope.stop)))


def _second_dimension(scope: Map, context: PassContext) -> Map | None:
    """A directly nested map that chunks can split without sharing any element that they update."""
    match scope.body:
        case (Map() as inner,) if scope.symbol not in inner.range_symbols:
            updated = {access.memlet.container for access in accesses(inner) if access.wcr}
            # A constant extent is worth keeping, unless the map is far from innermost and the rows may be few.
            is_outer = not scope.extent.is_constant and not is_short(inner.extent) and not inner.is_innermost
            if (is_outer or not inner.extent.is_constant) and updated <= context.private_to(inner.body):
                return inner
    return None
