"""Floating-point sums at positions that may repeat, as in `np.add.at`, with the same bits on every call.

Atomic additions come in any order, so they must not round. The terms are first listed, with the cell that each goes to.

- A cell with a few terms takes them in rounds, the earliest first. That is NumPy's order.
- The terms of any other cell are cut into pieces on grids so coarse that the pieces add up exactly.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.errors import Refused, SourceLine
from sdfgjit.ir.bodies import map_nest, rewrite_nodes, walk
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    Constant,
    Expr,
    Read,
    all_of,
    at_most,
    cast,
    compare,
    constant,
    index_value,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.scopes import Outside, outside_of, rewrite_each_in, with_outsides
from sdfgjit_cuda.nodes import Shortcut
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.scatters import LEAST_STORES, is_dense
from sdfgjit_cuda.passes.schedules.lanes import as_loop
from sdfgjit_cuda.passes.schedules.updates import updates_in

# Each piece holds 50 bits of a term, less those of the number of terms.
_PIECES = 3
_EPSILON = 2.0**-52
# Large terms are scaled by this, so that their grid does not overflow.
_SHRINK = 2.0**-64
# For a nest with more terms than its arrays have elements. Their list then takes a few GiB.
_MOST_LISTED_TERMS = 1 << 27

_add, _subtract, _multiply = (partial(operation, name, FLOAT64) for name in ("add", "subtract", "multiply"))


def order_scattered_sums(sdfg: SDFG) -> SDFG:
    context = Context(sdfg)

    def regrouped(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Loop) and node.is_sum:
            with suppress(Refused):
                return (as_map(node, outside, context.dependences, may_regroup=True),)
        return (node,)

    def visit(body: Body, outside: Outside) -> Iterable[Node]:
        for node, beyond, around in with_outsides(body, outside):
            if not (isinstance(node, Map) or (isinstance(node, Loop) and node.is_sum)):
                yield node.with_bodies(partial(visit, outside=around))
                continue
            (scope,) = rewrite_each_in((node,), beyond, regrouped)
            if scope is not node:
                yield _reproducible(scope, node, context) or node
            elif isinstance(node, Map) and _depends_on_order(node, context):
                (in_order,) = rewrite_nodes((node,), lambda each: (as_loop(each) if isinstance(each, Map) else each,))
                yield _reproducible(node, in_order, context) or in_order
            else:
                yield node

    return sdfg.with_body(tuple(visit(sdfg.body, outside_of(sdfg))))


def _depends_on_order(scope: Map, context: Context) -> bool:
    """Whether the map has scattered sums whose terms differ. Equal terms round alike in any order."""
    updates = [each for each in updates_in((scope,)) if _is_scattered_sum(each, scope, context)]
    terms = {each.value for each in updates}
    return len(terms) > 1 or not all(isinstance(term, Constant) for term in terms)


def _is_one_pass(scope: Node) -> bool:
    """Whether it has one axis, or those of an array. The terms of a nest over all pairs may be too many to list."""
    counters = {node.symbol for node in walk((scope,)) if isinstance(node, Counted)}
    return len(counters) == 1 or any(counters <= each.memlet.symbols for each in accesses(scope))


def _reproducible(scope: Node, in_order: Node, context: Context) -> Node | None:
    """The scope with its scattered sums taken out and done after it. None unless each has one term an iteration."""
    scopes = [node for node in walk((scope,)) if isinstance(node, Counted)]
    updates = [each for each in updates_in((scope,)) if _is_scattered_sum(each, scope, context)]
    if not updates or not set(updates_in((scope,))) <= {*updates, *updates_in((in_order,))} or scope.contains(While):
        return None
    if any(each.range_symbols & scope.defines or not set(updates) <= set(walk(each.body)) for each in scopes):
        return None
    if is_short(count := volume(each.extent for each in scopes), LEAST_STORES - 1):
        return in_order
    sums = {update: _Sum(update, count, context) for update in updates}
    ordinal = _flattened([symbol(each.symbol) - each.start for each in scopes], [each.extent for each in scopes])

    def listing(node: Node) -> Iterable[Node]:
        return sums[node].listed(ordinal) if isinstance(node, Tasklet) and node in sums else (node,)

    before = [node for each in sums.values() for node in each.start()]
    after = [node for each in sums.values() for node in each.finish()]
    parallel = (*before, *context.copy(rewrite_nodes((scope,), listing)), *after)
    condition = all_of(*(is_dense(count, each.shape) for each in sums.values()))
    if not _is_one_pass(scope):
        condition = all_of(condition, at_most(count, _MOST_LISTED_TERMS))
    return Shortcut(condition, parallel, (in_order,), line=scope.line)


def _is_scattered_sum(update: Tasklet, scope: Node, context: Context) -> bool:
    """Whether it adds floats at a position that is data, to an array that the map does nothing else with."""
    loaded = {node.symbol for node in walk((scope,)) if isinstance(node, Assign)}
    if update.wcr != "add" or update.value.dtype.kind not in "fc" or update.output.symbols.isdisjoint(loaded):
        return False
    target = context.memory(update.writes)
    return all(each.wcr == "add" for each in accesses(scope) if context.memory([each.memlet.container]) == target)


def _flattened(position: Sequence[Index], shape: Sequence[Index]) -> Index:
    flat = ZERO
    for index, extent in zip(position, shape, strict=True):
        flat = flat * extent + index
    return flat


class _Table:
    """A new vector."""

    def __init__(self, hint: str, dtype: DType, length: Index, context: Context, line: SourceLine | None) -> None:
        self.allocation = context.allocate(hint, dtype, [length], line)

    def __getitem__(self, index: Index) -> Read:
        return Read(self.allocation.data.dtype, Memlet.element(self.allocation.container, [index]))

    def store(self, index: Index, value: Expr | float, wcr: Resolution | None = None) -> Tasklet:
        element = self[index]
        value = value if isinstance(value, Expr) else constant(value, element.dtype)
        return Tasklet(element.memlet, value, wcr, line=self.allocation.line)


class _Sum:
    """The kernels that stand for one update. A cell is an element of its target, numbered in C order."""

    def __init__(self, update: Tasklet, count: Index, context: Context) -> None:
        self._update, self._count, self._context, self._line = update, count, context, update.line
        self.shape = context.data[update.output.container].shape
        self._dtype = update.value.dtype
        self._terms = _Table("terms", self._dtype, count, context, self._line)
        self._cells = _Table("cells", INT64, count, context, self._line)
        self._counts = self._for_cells("counts", INT64)

    def start(self) -> Body:
        item = self._context.symbol("term")
        # A term that a branch skips goes to no cell.
        unlisted = map_nest([item], [self._count], self._cells.store(item, -1))
        return self._terms.allocation, self._cells.allocation, unlisted

    def listed(self, ordinal: Index) -> Body:
        cell = index_value(_flattened(self._update.output.subset, self.shape))
        return self._terms.store(ordinal, self._update.value), self._cells.store(ordinal, cell)

    def finish(self) -> Body:
        counts = self._counts
        item, cell = self._term_and_cell()
        counting = self._each_term(item, cell, counts.store(cell, 1, "add"))
        parts = ("real", "imag") if self._dtype.kind == "c" else (None,)
        exact = [node for part in parts for node in self._in_pieces(part)]
        return *self._filled({counts: 0}), counting, *self._in_rounds(), *exact

    def _in_rounds(self) -> Body:
        """Adds the terms of the cells that have few."""
        added, following = self._for_cells("added", INT64), self._for_cells("following", INT64)
        none = index_value(self._count)

        item, cell = self._term_and_cell()
        is_due = all_of(self._has_few(cell), compare("greater", index_value(item), added[cell]))
        bid = Branch(is_due, (following.store(cell, index_value(item), "minimum"),), line=self._line)
        bidding = self._each_term(item, cell, bid)

        position, cell = self._position_and_cell()
        winner = self._context.symbol("term")
        take = (
            Assign(str(winner), following[cell], line=self._line),
            self._added_to_target(position, self._terms[winner]),
            added.store(cell, index_value(winner)),
            following.store(cell, none),
        )
        taking = map_nest(position, self.shape, Branch(compare("less", following[cell], none), take, line=self._line))

        turn = str(self._context.symbol("round"))
        rounds = Loop(turn, ZERO, as_index(MOST_ORDERED_TERMS), (bidding, taking), line=self._line)
        return *self._filled({added: -1, following: none}), rounds

    def _in_pieces(self, part: str | None) -> Body:
        """Adds the terms of the cells that have many, or one part of complex terms."""
        largest = self._for_cells("largest", FLOAT64)
        totals = [self._for_cells("pieces", FLOAT64) for _ in range(_PIECES)]
        zero = constant(0, FLOAT64)

        def term(item: Index) -> Expr:
            whole = self._terms[item]
            return cast(operation(part, self._dtype.type().real.dtype, whole) if part else whole, FLOAT64)

        def scale(cell: Index) -> Expr:
            return select(compare("greater", largest[cell], 1), constant(_SHRINK, FLOAT64), constant(1, FLOAT64))

        def if_many(cell: Index, *nodes: Node) -> Node:
            return Branch(negation(self._has_few(cell)), nodes, line=self._line)

        item, cell = self._term_and_cell()
        size = operation("absolute", FLOAT64, term(item))
        measuring = self._each_term(item, cell, if_many(cell, largest.store(cell, size, "maximum")))

        item, cell = self._term_and_cell()
        room = _multiply(cast(self._counts[cell], FLOAT64), constant(4, FLOAT64))
        rest, bound = _multiply(term(item), scale(cell)), _multiply(largest[cell], scale(cell))
        pieces = []
        for total in totals:
            # Adding a number that exceeds every partial sum rounds a term to that number's last place.
            offset = _multiply(bound, room)
            piece = _subtract(_add(rest, offset), offset)
            pieces.append(total.store(cell, piece, "add"))
            rest, bound = _subtract(rest, piece), _multiply(offset, constant(_EPSILON, FLOAT64))
        # Beside an infinity or a NaN, the finite terms do not matter.
        unbounded = totals[0].store(cell, select(_is_finite(term(item)), zero, term(item)), "add")
        cut = Branch(_is_finite(largest[cell]), tuple(pieces), (unbounded,), line=self._line)
        cutting = self._each_term(item, cell, if_many(cell, cut))

        position, cell = self._position_and_cell()
        found: Expr = zero
        for total in reversed(totals):
            found = _add(found, total[cell])
        found = cast(operation("divide", FLOAT64, found, scale(cell)), self._dtype.type().real.dtype)
        if part:
            nothing = constant(0, found.dtype)
            found = operation("complex", self._dtype, *((found, nothing) if part == "real" else (nothing, found)))
        joining = map_nest(position, self.shape, if_many(cell, self._added_to_target(position, found)))
        return *self._filled(dict.fromkeys((largest, *totals), 0)), measuring, cutting, joining

    def _has_few(self, cell: Index) -> Expr:
        return compare("less_equal", self._counts[cell], MOST_ORDERED_TERMS)

    def _for_cells(self, hint: str, dtype: DType) -> _Table:
        return _Table(hint, dtype, volume(self.shape), self._context, self._line)

    def _filled(self, values: dict[_Table, Expr | float]) -> Body:
        cell = self._context.symbol("cell")
        stores = tuple(table.store(cell, value) for table, value in values.items())
        return *(table.allocation for table in values), Map(
            str(cell), ZERO, volume(self.shape), stores, line=self._line
        )

    def _term_and_cell(self) -> tuple[Index, Index]:
        return self._context.symbol("term"), self._context.symbol("cell")

    def _each_term(self, item: Index, cell: Index, node: Node) -> Node:
        is_listed = Branch(at_most(0, cell), (node,), line=self._line)
        body = (Assign(str(cell), self._cells[item], line=self._line), is_listed)
        return Map(str(item), ZERO, self._count, body, line=self._line)

    def _position_and_cell(self) -> tuple[list[Index], Index]:
        position = [self._context.symbol("i") for _ in self.shape]
        return position, _flattened(position, self.shape)

    def _added_to_target(self, position: Sequence[Index], value: Expr) -> Node:
        element = Memlet.element(self._update.output.container, position)
        return Tasklet(element, operation("add", self._dtype, Read(self._dtype, element), value), line=self._line)


def _is_finite(value: Expr) -> Expr:
    return operation("isfinite", BOOL, value)
