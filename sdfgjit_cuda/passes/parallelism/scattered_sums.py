"""Adds floats at positions that may repeat, as `np.add.at` does, in parallel and with the same bits on every call.

Atomic additions come in any order, so they must not round. The terms are first listed, each with its *cell*: the
number, in C order, of the element that it goes to.

    loop i in 0:N:                      map i in 0:N:
      y[k[i]] = y[k[i]] + x[i]    ->      terms[i] = x[i]
                                          cells[i] = k[i]
                                        ... maps that add the terms to y

- A cell with a few terms takes them in rounds, the earliest first. That is NumPy's order.
- The terms of any other cell are cut into pieces, on grids so coarse that the pieces add up exactly.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.extents import trip_count, volume
from sdfgjit.errors import Refused
from sdfgjit.ir import expr
from sdfgjit.ir.bodies import assigned_symbols, find, in_order, map_nest, rewrite_nodes, walk
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, FLOAT64, INT64, Expr, all_of, at_most, cast, compare, constant, operation, select
from sdfgjit.ir.index import Index, flattened
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit.passes.primitives.scopes import Outside, outside_of, rewrite_scopes, with_outsides
from sdfgjit_cuda.nodes import FastPath
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.parallelism.scatters import is_brief, is_dense, ordinal
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.updates import updates_in

# Each piece holds 50 bits of a term, less those of the number of terms.
_PIECES = 3
_EPSILON = constant(2.0**-52, FLOAT64)
# Large terms are scaled by this, so that their grid does not overflow.
_SHRINK = constant(2.0**-64, FLOAT64)
_ZERO, _ONE, _FOUR = (constant(number, FLOAT64) for number in (0, 1, 4))

_add, _subtract, _multiply = (partial(operation, name, FLOAT64) for name in ("add", "subtract", "multiply"))
_is_finite = partial(operation, "isfinite", BOOL)


def order_scattered_sums(context: PassContext) -> SDFG:
    """Return the SDFG with reproducible sums. With `fastmath` the bits may vary, and atomic additions will do."""
    sdfg = context.sdfg
    if context.fastmath:
        return sdfg
    rewriter = GpuRewriter(context)

    def regrouped(node: Loop, outside: Outside) -> Body:
        if node.is_sum:
            with suppress(Refused):  # A `cumsum` is such a sum too, and is left to the scans.
                return (as_map(node, outside, context.dependences, may_regroup=True),)
        return (node,)

    def visit(body: Body, outside: Outside) -> Iterable[Node]:
        for node, beyond, around in with_outsides(body, outside):
            if not (isinstance(node, Map) or (isinstance(node, Loop) and node.is_sum)):
                yield node.with_bodies(partial(visit, outside=around))
                continue
            (parallel,) = rewrite_scopes((node,), beyond, Loop, regrouped)
            if parallel is not node:
                yield _reproducible(parallel, node, rewriter)
            elif isinstance(node, Map) and _depends_on_order(node, rewriter):
                yield _reproducible(node, in_order((node,))[0], rewriter)
            else:
                yield node

    return sdfg.with_body(tuple(visit(sdfg.body, outside_of(sdfg))))


def _scattered_sums(scope: Node, rewriter: GpuRewriter) -> list[Tasklet]:
    """Return the updates that add floats at a position from data, to an array that the scope only adds to."""

    def is_scattered_sum(update: Tasklet) -> bool:
        if update.wcr != "add" or update.value.dtype.kind not in "fc":
            return False
        target = rewriter.memory(update.writes)
        related = (each for each in accesses(scope) if rewriter.memory([each.memlet.container]) == target)
        return bool(update.output.symbols & assigned_symbols((scope,))) and all(each.wcr == "add" for each in related)

    return list(filter(is_scattered_sum, updates_in((scope,))))


def _depends_on_order(scope: Map, rewriter: GpuRewriter) -> bool:
    """Whether the map has scattered sums whose terms differ. Equal terms round alike in any order."""
    terms = {update.value for update in _scattered_sums(scope, rewriter)}
    return len(terms) > 1 or not all(isinstance(term, expr.Constant) for term in terms)


def _reproducible(parallel: Node, sequential: Node, rewriter: GpuRewriter) -> Node:
    """Return `parallel` with its scattered sums taken out and done after it; or else its `sequential` form."""
    scopes = list(find(Counted, (parallel,)))
    updates = _scattered_sums(parallel, rewriter)
    if not updates or not set(updates_in((parallel,))) <= {*updates, *updates_in((sequential,))}:
        return sequential
    # The list has one place for each iteration.
    is_rectangular = not parallel.contains(While) and not any(each.range_symbols & parallel.defines for each in scopes)
    if not is_rectangular or not all(set(updates) <= set(walk(each.body)) for each in scopes):
        rewriter.context.refuse(sequential, "it adds floats at positions from data, in a nest that is not a box")
        return sequential
    if is_brief(scopes):
        return sequential
    sums: dict[Node, _Sum] = {update: _Sum(update, scopes, rewriter.at(update.line)) for update in updates}
    before = [node for each in sums.values() for node in each.start()]
    after = [node for each in sums.values() for node in each.finish()]
    listing = rewrite_nodes((parallel,), lambda node: sums[node].listed() if node in sums else (node,))

    condition = all_of(*(is_dense(scopes, each.shape) for each in sums.values()))
    # The terms of a nest over all pairs may be too many to list, unlike those of one axis or of one array.
    counters = {each.symbol for each in scopes}
    if len(counters) > 1 and not any(counters <= each.memlet.symbols for each in accesses(parallel)):
        condition = all_of(condition, at_most(trip_count(scopes), tuning.MAX_LISTED_TERMS))
    return FastPath(condition, (*before, *rewriter.copy(listing), *after), (sequential,), line=parallel.line)


class _Sum:
    """The maps that stand for one update in a nest. A *table* is an array with an element for each cell."""

    def __init__(self, update: Tasklet, scopes: list[Counted], rewriter: GpuRewriter) -> None:
        self._update, self._scopes, self._rewriter = update, scopes, rewriter
        self.shape = rewriter.data[update.output.container].shape
        self._dtype, self._count = update.value.dtype, trip_count(scopes)
        self._terms = rewriter.array("terms", self._dtype, [self._count])
        self._cells = rewriter.array("cells", INT64, [self._count])
        self._counts = self._table("counts", INT64)

    def start(self) -> Body:
        """Return the empty list, which goes before the nest. A term that a branch skips keeps the cell -1."""
        item = self._rewriter.symbol("term")
        return self._terms, self._cells, self._rewriter.map(item, self._count, self._store(self._cells, item, -1))

    def listed(self) -> Body:
        """Return what takes the update's place in the nest."""
        item, cell = ordinal(self._scopes), flattened(self._update.output.subset, self.shape)
        return self._store(self._terms, item, self._update.value), self._store(self._cells, item, cell)

    def finish(self) -> Body:
        """Return the maps that add the listed terms to the target, which go after the nest."""
        counting = self._for_each_term(lambda _, cell: self._store(self._counts, cell, 1, "add"))
        parts = ("real", "imag") if self._dtype.kind == "c" else (None,)
        exact = [node for part in parts for node in self._in_pieces(part)]
        return *self._filled({self._counts: 0}), counting, *self._in_rounds(), *exact

    def _in_rounds(self) -> Body:
        """Add the terms of the cells that have few. In each round, a cell takes the earliest that it has not yet."""
        rewriter, none = self._rewriter, self._count
        added, following = self._table("added", INT64), self._table("following", INT64)

        def bid(item: Index, cell: Index) -> Node:
            is_due = all_of(self._has_few(cell), compare("greater", item, self._read(added, cell)))
            return rewriter.branch(is_due, self._store(following, cell, item, "minimum"))

        def take(target: Memlet, cell: Index) -> Node:
            winner = rewriter.symbol("term")
            return rewriter.branch(
                compare("less", self._read(following, cell), none),
                rewriter.assign(winner, self._read(following, cell)),
                self._add_to(target, self._read(self._terms, winner)),
                self._store(added, cell, winner),
                self._store(following, cell, none),
            )

        one_round = self._for_each_term(bid), self._for_each_cell(take)
        rounds = rewriter.loop(rewriter.symbol("round"), MOST_ORDERED_TERMS, *one_round)
        return *self._filled({added: -1, following: none}), rounds

    def _in_pieces(self, part: str | None) -> Body:
        """Add the terms of the cells that have many; or, if they are complex, their `part` "real" or "imag"."""
        rewriter, real = self._rewriter, self._dtype.type().real.dtype
        largest = self._table("largest", FLOAT64)
        totals = [self._table("pieces", FLOAT64) for _ in range(_PIECES)]

        def term(item: Index) -> Expr:
            value = self._read(self._terms, item)
            return cast(operation(part, real, value) if part else value, FLOAT64)

        def scale(cell: Index) -> Expr:
            return select(compare("greater", self._read(largest, cell), 1), _SHRINK, _ONE)

        def if_many(cell: Index, node: Node) -> Node:
            return rewriter.branch(expr.negation(self._has_few(cell)), node)

        def measure(item: Index, cell: Index) -> Node:
            return if_many(cell, self._store(largest, cell, operation("absolute", FLOAT64, term(item)), "maximum"))

        def cut(item: Index, cell: Index) -> Node:
            room = _multiply(cast(self._read(self._counts, cell), FLOAT64), _FOUR)
            rest, bound = _multiply(term(item), scale(cell)), _multiply(self._read(largest, cell), scale(cell))
            pieces = []
            for total in totals:
                # Adding a number that exceeds every partial sum rounds a term to that number's last place.
                offset = _multiply(bound, room)
                piece = _subtract(_add(rest, offset), offset)
                pieces.append(self._store(total, cell, piece, "add"))
                rest, bound = _subtract(rest, piece), _multiply(offset, _EPSILON)
            # Beside an infinity or a NaN, the finite terms do not matter.
            unbounded = self._store(totals[0], cell, select(_is_finite(term(item)), _ZERO, term(item)), "add")
            is_bounded = _is_finite(self._read(largest, cell))
            return if_many(cell, rewriter.branch(is_bounded, *pieces, otherwise=(unbounded,)))

        def join(target: Memlet, cell: Index) -> Node:
            smallest_first = [_ZERO, *(self._read(total, cell) for total in reversed(totals))]
            found = cast(operation("divide", FLOAT64, reduce(_add, smallest_first), scale(cell)), real)
            if part:
                zero = constant(0, real)
                found = operation("complex", self._dtype, *((found, zero) if part == "real" else (zero, found)))
            return if_many(cell, self._add_to(target, found))

        steps = self._for_each_term(measure), self._for_each_term(cut), self._for_each_cell(join)
        return *self._filled(dict.fromkeys((largest, *totals), 0)), *steps

    def _table(self, hint: str, dtype: DType) -> Alloc:
        return self._rewriter.array(hint, dtype, [volume(self.shape)])

    def _read(self, vector: Alloc, index: Index) -> Expr:
        return self._rewriter.read(element(vector, index))

    def _store(self, vector: Alloc, index: Index, value: Expr | Index | int, wcr: str | None = None) -> Node:
        return self._rewriter.store(element(vector, index), value, wcr)

    def _add_to(self, target: Memlet, value: Expr) -> Node:
        return self._rewriter.store(target, operation("add", self._dtype, self._rewriter.read(target), value))

    def _has_few(self, cell: Index) -> Expr:
        return compare("less_equal", self._read(self._counts, cell), MOST_ORDERED_TERMS)

    def _filled(self, values: dict[Alloc, Index | int]) -> Body:
        """Return the tables' allocations, and a map that fills each with its value."""
        cell = self._rewriter.symbol("cell")
        stores = (self._store(table, cell, value) for table, value in values.items())
        return *values, self._rewriter.map(cell, volume(self.shape), *stores)

    def _for_each_term(self, make: Callable[[Index, Index], Node]) -> Node:
        """Return a map over the listed terms. `make` gives its body from a term's number and its cell."""
        rewriter = self._rewriter
        item, cell = rewriter.symbol("term"), rewriter.symbol("cell")
        if_listed = rewriter.branch(at_most(0, cell), make(item, cell))
        return rewriter.map(item, self._count, rewriter.assign(cell, self._read(self._cells, item)), if_listed)

    def _for_each_cell(self, make: Callable[[Memlet, Index], Node]) -> Node:
        """Return maps over the target. `make` gives their body from an element and its cell."""
        position = [self._rewriter.symbol("i") for _ in self.shape]
        target = Memlet.element(self._update.output.container, position)
        return map_nest(position, self.shape, make(target, flattened(position, self.shape)))
