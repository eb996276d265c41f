"""ProducerInlining, Recomputation and StoreSeparation: a temporary's elements are computed where they are read.

This removes redundant copies, fuses producers into stencils and reductions, and forwards scalars. Recomputation does
it also where an element is then computed several times, if that is cheaper than storing it.

    map i in 0:n:                     ->    map j in 0:n:
      doubled[i] = 2.0 * a[i]                 out[j] = (2.0 * a[j]) + 1.0
    map j in 0:n:
      out[j] = doubled[j] + 1.0

In `u += np.roll(u, 1) + np.roll(u, -1)`, the store to `u` keeps both terms from being inlined. StoreSeparation moves
the store into a map of its own, so that one temporary is left in place of one for each term:

    map i:  left[i] = u[...]          ->    map i:  update[i] = u[i] + (u[...] + u[...])
    map i:  right[i] = u[...]               map i:  u[i] = update[i]
    map i:  u[i] = u[i] + (left[i] + right[i])
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import Access, accesses_in, accesses_to
from sdfgjit.analysis.cost import ROUNDED_FREELY, expr_cost
from sdfgjit.analysis.uses import Uses
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import holds, nested_in, perfect_nest, replace_all_reads
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ONE, ZERO, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Map, Node, State, Tasklet, While
from sdfgjit.ir.printer import format_line_numbers
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import plain_store, require
from sdfgjit.passes.primitives.renaming import Renaming
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit.passes.primitives.scopes import Outside


def inline_producers(context: PassContext, recompute: bool = False, keeping: frozenset[str] = frozenset()) -> SDFG:
    """The pass ProducerInlining. With `recompute`, it is Recomputation. The containers in `keeping` are left alone."""

    def rewrite(body: Body, outside: Outside) -> Body:
        if len(body) < 2:
            return body
        inlining, uses = _Inlining(body, context, recompute), context.uses(body)
        for position, node in enumerate(body):
            own = node.writes if isinstance(node, Tasklet) else uses.allocations.keys() & node.writes
            for name in sorted(own):
                if name not in outside and name not in keeping and uses.positions(name)[:1] == [position]:
                    with context.attempt(uses.allocations.get(name, node)):
                        inlining.inline(name)
        return inlining.finished()

    return context.rewrite_bodies(rewrite)


def separate_stores(context: PassContext) -> SDFG:
    """The pass StoreSeparation."""

    def rewrite(body: Body, outside: Outside) -> Iterator[Node]:
        for node in body:
            is_shared = isinstance(node, Map) and _terms_from_target(node, context.uses(body)) > 1
            yield from context.attempted(_separated, node, context) if is_shared else (node,)

    separated = context.rewrite_bodies(rewrite, holding=Alloc)
    return separated if separated is context.sdfg else inline_producers(context.at(separated))


class _Inlining:
    """A body in which producers are being inlined, in program order.

    A reader takes in all of its producers at once, when its new form is needed. That leaves what it stores, and what it
    reads of later producers, as they are, so its old form serves until then.
    """

    def __init__(self, body: Body, context: PassContext, recompute: bool) -> None:
        self._body, self._context, self._recompute, self._uses = body, context, recompute, context.uses(body)
        self._nodes = dict(enumerate(body))
        self._arriving: defaultdict[int, list[Tasklet]] = defaultdict(list)  # The producers' stores, by reader.

    def inline(self, name: str) -> None:
        """Move a container's producer into its readers, or raise `Refused`."""
        first, *later = self._uses.positions(name)
        producer = self._settled(first)
        store = _defining_store(name, producer, self._uses, self._context)
        readers = {k: self._nodes[k] for k in later if name in self._nodes[k].reads}
        require(readers, "nothing reads it")
        _require_worthwhile(store, tuple(readers.values()), self._recompute)
        is_steady = self._keeps_inputs(producer, store, first, max(readers))
        require(is_steady, "what it is computed from may change before it is read")
        if store.output.subset:
            lines = {node.line for node in _reading(name, readers.values())}
            if others := format_line_numbers(lines - {producer.line}):
                self._context.note(producer, f"fused into {others}, so its result is never stored")
        del self._nodes[first]
        for position in readers:
            self._arriving[position].append(store)

    def finished(self) -> Body:
        return tuple([self._settled(position) for position in self._nodes])

    def _settled(self, position: int) -> Node:
        """The node at a position, with the producers so far inlined."""
        if stores := self._arriving.pop(position, None):
            self._nodes[position] = _with_producers(self._nodes[position], stores)
        return self._nodes[position]

    def _keeps_inputs(self, producer: Node, store: Tasklet, first: int, last: int) -> bool:
        """Whether nothing changes the producer's inputs before the last of its readers has read them."""
        dependences = self._context.dependences

        def interferes(node: Node) -> bool:
            if dependences.keeps_inputs(producer, [node]):
                return False
            pairs = dependences.conflicts((producer,), (node,))
            return node.contains(Bind) or any(not own.is_write and other.is_write for own, other in pairs)

        if any(interferes(self._nodes[k]) for k in self._changers(producer.reads, first, last)):
            return False
        if not self._nodes[last].bodies or not interferes(self._nodes[last]):
            return True
        # A map's one tasklet reads before it writes; what it reads must not be another iteration's to write.
        match perfect_nest(_with_producers(self._settled(last), [store]), Map):
            case maps, (Tasklet(wcr=None),):
                return not any(dependences.carries(maps[: depth + 1], maps[depth].body) for depth in range(len(maps)))
        return False

    def _changers(self, containers: Iterable[str], first: int, last: int) -> Iterator[int]:
        """Positions between two others, among which are all those at which one of the containers may change."""
        if last - first <= tuning.INLINE_NEAR_NODES:
            yield from range(first + 1, last)
            return
        for name in sorted(containers):
            positions = self._changes.get(name, [])
            yield from (positions[k] for k in range(bisect_right(positions, first), bisect_left(positions, last)))

    @cached_property
    def _changes(self) -> dict[str, list[int]]:
        """The positions at which each container may change."""
        found = defaultdict(list)
        for position, node in enumerate(self._body):
            for name in self._context.dependences.changes(node):
                found[name].append(position)
        return found


def _reading(container: str, nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes without a body that read the container, at any depth."""
    pending = list(nodes)
    while pending:
        if container in (node := pending.pop()).reads:
            pending += node.children
            yield from () if node.bodies else (node,)


def _with_producers(reader: Node, stores: list[Tasklet]) -> Node:
    """The node with the values of defining stores in the place of its reads."""
    reader = _in_symbols_of(max(stores, key=lambda store: expr_cost(store.value)), reader)
    return replace_all_reads(reader, {store.output.container: partial(_element, store) for store in stores})


def _in_symbols_of(store: Tasklet, reader: Node) -> Node:
    """The reader with the symbols of a long producer for its own, if it reads the elements straight through.

    The long expression then moves as it is. Rewriting it for each link of a chain would take quadratic time.
    """
    if not store.output.subset or expr_cost(store.value) < tuning.INLINE_LONG_WORK:
        return reader
    own = {scope.symbol for scope in perfect_nest(reader, Map)[0]}
    reads = accesses_to(store.output.container, [reader])
    pairs = zip(reads[0].memlet.subset, store.output.subset, strict=True) if reads else ()
    names = {theirs.name: ours.name for theirs, ours in pairs if theirs.name and ours.name}
    if not names.keys() <= own or not (reader.symbols | reader.defines).isdisjoint(names.values()):
        return reader
    return next(iter(Renaming({old: symbol(new) for old, new in names.items()}, {}, {}).body((reader,))))


def _defining_store(name: str, producer: Node, uses: Uses, context: PassContext) -> Tasklet:
    """The one tasklet with which a container's first user defines each of its elements, once and for all."""
    writers = uses.writers(name)
    if len(writers) > 1 or isinstance(producer, LibraryCall):
        is_reduced = State(tuple(writers)).contains(LibraryCall) or any(a.wcr for a in accesses_in(writers))
        require(not is_reduced, "it is complete only after a whole reduction or library call")
        raise Refused("several statements store to it")
    require(name not in context.addressed and not context.aliases.is_shared(name), "it has to exist in memory")
    reason = "what stores to it does more than define each element by one expression"
    require(name not in producer.reads, reason)
    maps, store = plain_store(producer, reason)
    ranges = {scope.symbol: (scope.start, scope.stop) for scope in maps}
    for index, extent in zip(store.output.subset, context.data[name].shape, strict=True):
        is_covered = (index is ZERO and extent is ONE) or ranges.pop(index.name or "", None) == (ZERO, extent)
        require(is_covered, "its statement stores only to a part of it")
    require(not ranges, "its statement stores to an element several times")
    return store


def _element(store: Tasklet, read: Read) -> Expr:
    """The value that a defining store gives to the element that is read."""
    pairs = zip(store.output.subset, read.memlet.subset, strict=True)
    return store.value.substitute({own.name: index for own, index in pairs if own.name and index is not own})


def _require_worthwhile(store: Tasklet, readers: Body, recompute: bool) -> None:
    """Refuse where computing the value at each read would cost more than storing it, or change a bit."""
    value, is_array = store.value, bool(store.output.subset)
    loads, cost = sum([bool(memlet.subset) for memlet in value.reads]), expr_cost(value)
    if not loads and not isinstance(value, Operation):
        return
    if not is_array and holds(readers, Branch):
        places = islice(_reading(store.output.container, readers), tuning.INLINE_MAX_PLACES, None)
        require(next(places, None) is None, "it is read in many places")
    reads = accesses_to(store.output.container, readers)
    if any(map(_is_repeated, reads)) or holds(readers, While):
        is_trivial = is_array and not loads and cost <= tuning.INLINE_REPEATED_MAX_WORK
        require(is_trivial, "loops read each of its elements again and again")
    elif len(reads) == len(readers) == 1:
        require(cost <= tuning.INLINE_MAX_WORK, "its expression is too long")
    else:
        is_cheap = loads <= 1 and cost <= tuning.CHEAP_WORK
        beats_storing = recompute and len(readers) == 1 and cost * (len(reads) - 1) <= tuning.COST_OF_STORING
        require(is_array and (is_cheap or beats_storing), "its elements are read several times, and cost too much")
        require(_is_reproducible(value, readers), "its elements are read several times, and could differ in last bits")


def _is_reproducible(value: Expr, readers: Body) -> bool:
    """Whether two evaluations may stand for one. Their last bits can differ, which a search for a maximum would see."""
    inexact = [part for part in value.operations if part.dtype.kind in "fc"]
    if any(part.name in ROUNDED_FREELY for part in inexact):
        return False
    roundings = sum(2 if part.dtype.kind == "c" else 1 for part in inexact)
    return roundings <= 1 or not any(access.wcr in ("minimum", "maximum") for access in accesses_in(readers))


def _is_repeated(read: Access) -> bool:
    """Whether the loops around a read visit an element more than once."""
    varying = [index for index in read.memlet.subset if any(each.symbol in index.symbols for each in read.ranges)]
    return len(varying) < len(read.ranges) and not _is_tiling(read)


def _is_tiling(read: Access) -> bool:
    """Whether surplus loops only walk within blocks that do not overlap, as in `a[2 * i + j]` for j < 2."""
    extents = {each.symbol: each.stop - each.start for each in read.ranges}
    for index in read.memlet.subset:
        slopes = {name: index.coefficient(name) for name in sorted(index.symbols & extents.keys())}
        outer = [name for name, slope in slopes.items() if slope is not ONE]
        inner = [name for name in slopes if name not in outer]
        if len(slopes) > 1 and not (len(outer) == len(inner) == 1 and slopes[outer[0]] is extents[inner[0]]):
            return False
    return extents.keys() <= read.memlet.symbols


def _terms_from_target(update: Map, uses: Uses) -> int:
    """The number of temporaries that are computed from what a map stores to, and serve only that map."""
    temporaries = filter(None, map(uses.temporary, update.reads))
    producers = (each.producer for each in temporaries if each.consumer is update)
    return sum(isinstance(node, Map) and not node.reads.isdisjoint(update.writes) for node in producers)


def _separated(update: Map, context: PassContext) -> Body:
    """The map as two, with a temporary between them. That is legal, since no iteration reads what another stores."""
    maps, store = plain_store(update, "it is not one plain store")
    is_box = all(scope.start is ZERO and scope.range_symbols.isdisjoint(update.defines) for scope in maps)
    require(is_box and store.output.subset, "it does not store to a box of an array")
    rewriter = context.rewriter(store.line)
    temporary = rewriter.array("update", store.value.dtype, [scope.stop for scope in maps])
    place = element(temporary, *(symbol(scope.symbol) for scope in maps))
    computing, copying = replace(store, output=place), rewriter.store(store.output, place)
    return temporary, *nested_in(maps, (computing,)), *nested_in(maps, (copying,))
