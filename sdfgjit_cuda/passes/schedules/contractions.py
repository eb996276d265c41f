"""Tiles for whatever has the shape of a matrix product: integer products, convolutions, distances, loop nests.

A block stages slices of both operands in shared memory, and each thread keeps a square of results in registers.
Each result takes its terms in order, so a loop keeps its rounding.
"""

from dataclasses import dataclass

from sdfgjit.analysis.cost import expr_cost, step_cost
from sdfgjit.ir.bodies import nested_in, replace_reads
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Expr, Operation, Read, all_of, at_most, constant, operation
from sdfgjit.ir.index import ZERO, Index, as_index, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Counted, Loop, Node, State, Tasklet
from sdfgjit.ir.resolution import combined
from sdfgjit_cuda.nodes import LANE, Barrier, Combine, Unrolled
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.nests import Conflicts, Nest, is_value
from sdfgjit_cuda.passes.schedules.tiles import MOST_ITEM_BYTES, Side, local_array, staged, tiled_kernel

# A block is a square of threads, and each thread has a square of results.
_THREADS, _RESULTS, _TERMS = 16, 4, 16
_DEAREST = 64


@dataclass(frozen=True)
class Contraction:
    """For each of its `terms`, `target` becomes `value`, which reads only itself, scalars and the `operands`."""

    kept: Nest
    rows: list[Counted]
    columns: list[Counted]
    terms: tuple[Counted, ...]
    target: Read
    value: Expr
    operands: dict[Expr, bool]  # Whether each goes with the columns.

    @property
    def is_worthwhile(self) -> Expr:
        """With few results for many terms, a reduction that cuts the terms fills the device better."""
        rows, columns, terms = (volume(each.extent for each in side) for side in (self.rows, self.columns, self.terms))
        are_many = TRUE if isinstance(self.terms[0], Loop) else at_most(terms, rows * columns)
        return all_of(at_most(_THREADS, rows), at_most(_THREADS, columns), at_most(_TERMS // 2, terms), are_many)


def contraction(nest: Nest, conflicts: Conflicts, context: Context) -> Contraction | None:
    match nest.body:
        case (Loop() as loop,) if not conflicts and loop.range_symbols.isdisjoint(nest.symbols):
            kept, inner = nest, Nest((loop,), (), loop.body)
        case _ if len(conflicts) == 1:
            kept, inner = nest.split(*conflicts.values())
        case _:
            return None
    if inner.guards or not (update := _one_update(inner.body, context)):
        return None
    target = Read(update.value.dtype, update.output)
    value = combined(update.wcr, target, update.value) if update.wcr else update.value
    others = context.memory(each.container for each in value.reads if each is not update.output)
    if update.output.symbols & inner.symbols or others & context.memory(update.writes) or expr_cost(value) > _DEAREST:
        return None
    uses = [each.symbols & kept.symbols for each in value.reads if each.symbols & inner.symbols]
    batch = kept.symbols.intersection(*uses)
    by_step = sorted(kept.maps, key=lambda each: -step_cost(update.output, each.symbol, context.data))
    free = [each for each in by_step if each.symbol not in batch]
    across = frozenset[str]().union(*(each for each in uses if free and free[-1].symbol in each)) - batch
    rows, columns = ([each for each in free if (each.symbol in across) == side] for side in (False, True))
    operands = _operands(value, target, kept.symbols - batch - across, across, inner.symbols)
    if not rows or not operands or set(operands.values()) != {False, True}:
        return None
    found = Contraction(kept, rows, columns, inner.maps, target, value, operands)
    fits = sum(each.dtype.itemsize for each in operands) <= MOST_ITEM_BYTES
    return found if fits and found.is_worthwhile is not FALSE else None


def _one_update(body: Body, context: Context) -> Tasklet | None:
    """The body's only store, with the scalars before it written out."""
    if not body or not all(isinstance(node, Tasklet) and is_value(node, context) for node in body[:-1]):
        return None
    last = body[-1]
    for node in reversed(body[:-1]):
        assert isinstance(node, Tasklet)
        last = replace_reads(last, node.output.container, lambda _, value=node.value: value)  # type: ignore[misc]
    is_whole = last.reads.isdisjoint(State(body[:-1]).writes)
    return last if is_whole and isinstance(last, Tasklet) and last.output.subset else None


def _operands(
    value: Expr, target: Read, rows: frozenset[str], columns: frozenset[str], terms: frozenset[str]
) -> dict[Expr, bool] | None:
    """The largest parts that vary with only the rows or only the columns. None if a leaf varies with both."""
    if value is target or value.symbols.isdisjoint(rows | columns | terms):
        return {}
    if target.memlet not in value.reads and (value.symbols.isdisjoint(rows) or value.symbols.isdisjoint(columns)):
        return {value: value.symbols.isdisjoint(rows)}
    if not isinstance(value, Operation):
        return None
    parts = [_operands(each, target, rows, columns, terms) for each in value.operands]
    return None if None in parts else {operand: side for part in parts if part for operand, side in part.items()}


def contraction_kernel(found: Contraction, context: Context) -> Body:
    line, dtype = found.terms[0].line, found.target.dtype
    down, across = (Side(each, _THREADS * _RESULTS, context.symbol("tile")) for each in (found.rows, found.columns))
    depth, term = Side(found.terms, _TERMS, context.symbol("slice")), context.symbol("term")
    a, b = context.symbol("a"), context.symbol("b")
    row, column = LANE // _THREADS + a * _THREADS, LANE - LANE // _THREADS * _THREADS + b * _THREADS
    results = local_array("results", dtype, _RESULTS, _RESULTS, context, line)
    own, is_live = Read(dtype, Memlet.element(results.container, [a, b])), context.scalar("is_live", BOOL)

    def store(target: Memlet, value: Expr) -> Tasklet:
        return Tasklet(target, value, line=line)

    def for_each(*body: Node) -> Body:
        return nested_in((Unrolled(str(each), ZERO, as_index(_RESULTS), (), line=line) for each in (a, b)), body)

    def if_real(*body: Node) -> Body:
        exists = all_of(*found.kept.guards, context.exist([found.target.memlet]))
        return down.at(row, across.at(column, (Branch(exists, body, line=line),), context), context)

    replacements: dict[Expr, Expr] = {found.target: own}
    filling: list[Node] = []
    for operand, is_across in found.operands.items():
        tile, fill = staged(operand, depth, across if is_across else down, context)
        place: list[Index] = [term, column if is_across else row]
        replacements[operand] = Read(operand.dtype, Memlet.element(tile.container, place))
        filling += [tile, fill]
    step = for_each(store(own.memlet, _replaced(found.value, replacements)))
    steps = Loop(str(term), ZERO, minimum(depth.extent - depth.tile * _TERMS, _TERMS), step, line=line)
    work = (
        Loop(str(depth.tile), ZERO, depth.tiles, (*filling, Barrier(), steps, Barrier()), line=line),
        *for_each(*if_real(store(found.target.memlet, own))),
    )
    # The half of a triangle's tiles that have no results are skipped.
    body = (
        results,
        store(is_live, FALSE),
        *for_each(
            store(own.memlet, constant(0, dtype)), *if_real(store(own.memlet, found.target), store(is_live, TRUE))
        ),
        *(
            (Combine(is_live, "logical_or"), Branch(Read(BOOL, is_live), work, line=line))
            if found.kept.guards
            else work
        ),
    )
    batch = [each for each in found.kept.maps if each not in (*found.rows, *found.columns)]
    return tiled_kernel(batch, (down, across), body, context)


def _replaced(value: Expr, replacements: dict[Expr, Expr]) -> Expr:
    if value in replacements or not isinstance(value, Operation):
        return replacements.get(value, value)
    return operation(value.name, value.dtype, *(_replaced(each, replacements) for each in value.operands))
