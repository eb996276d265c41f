"""Tiles whatever has the shape of a matrix product: integer products, convolutions, distances, and such loop nests.

A block stages slices of both operands in shared memory, and each thread keeps a square of results in registers.
Each result takes its terms in order, so a loop keeps its rounding.

    map i, j:                               kernel, a block for each tile of 64 x 64:
      map k:                                  results[0:4, 0:4] = the thread's elements of c
        c[i, j] <add>= a[i, k]*b[k, j]        loop slice over the terms, 16 at a time:
                                        ->      stage the slices of a and b;  barrier
                                                update the 16 results with each term;  barrier
                                              store the results to c
"""

from math import isqrt
from typing import NamedTuple

from sdfgjit.analysis.cost import expr_cost, step_cost
from sdfgjit.analysis.extents import trip_count
from sdfgjit.ir.bodies import replace_reads
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Expr, Operation, Read, all_of, at_most, operation
from sdfgjit.ir.index import minimum
from sdfgjit.ir.nodes import Body, Counted, Loop, Node, State, Tasklet
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import BLOCK_THREADS, LANE, Barrier, Combine, Unrolled
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Conflicts, Nest
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.tiles import Side, staged, tiled_kernel

# A block is a square of threads, with this many along each side.
_THREADS = isqrt(BLOCK_THREADS)


class Contraction(NamedTuple):
    """A nest in which, for each of the `terms`, `target` becomes `value`.

    The value reads only the target, scalars and the `operands`. The maps of `results` are the `rows`, the `columns`,
    and those of a batch, which all operands vary with.
    """

    results: Nest
    rows: list[Counted]
    columns: list[Counted]
    terms: tuple[Counted, ...]
    target: Read
    value: Expr
    operands: dict[Expr, bool]  # Whether each varies with the columns, rather than with the rows.

    @property
    def is_worthwhile(self) -> Expr:
        """The condition that the tiles are well filled, and that a reduction would not fill the device better."""
        rows, columns, terms = map(trip_count, (self.rows, self.columns, self.terms))
        fills_tiles = at_most(_THREADS, rows), at_most(_THREADS, columns), at_most(tuning.TERMS_PER_SLICE // 2, terms)
        # A reduction cuts the terms of few results into chunks, which it may not do with a loop's.
        return all_of(*fills_tiles, TRUE if isinstance(self.terms[0], Loop) else at_most(terms, rows * columns))


def contraction(nest: Nest, conflicts: Conflicts, rewriter: GpuRewriter) -> Contraction | None:
    """Return the nest as a contraction that may be worth tiling, or None."""
    match nest.body:
        case (Loop() as loop,) if not conflicts and loop.range_symbols.isdisjoint(nest.symbols):
            results, terms = nest, Nest((loop,), (), loop.body)
        case _ if len(conflicts) == 1:
            results, terms = nest.split(*conflicts.values())
        case _:
            return None
    update = _only_store(terms.body, rewriter)
    if not update or terms.guards or update.output.symbols & terms.symbols:
        return None
    target, value = Read(update.value.dtype, update.output), update.stored
    sources = rewriter.memory(each.container for each in value.reads if each is not update.output)
    if sources & rewriter.memory(update.writes) or expr_cost(value) > tuning.MAX_CONTRACTION_COST:
        return None

    # For each read that varies with the terms, the symbols of the results that it varies with too.
    uses = [each.symbols & results.symbols for each in value.reads if each.symbols & terms.symbols]
    batch = results.symbols.intersection(*uses)
    free = [each for each in results.maps if each.symbol not in batch]
    if not free:
        return None
    # The columns are the map along which the target is densest, and the others that vary in the same reads.
    free.sort(key=lambda each: -step_cost(update.output, each.symbol, rewriter.data))
    across = frozenset[str]().union(*(each for each in uses if free[-1].symbol in each)) - batch
    rows = [each for each in free if each.symbol not in across]
    columns = [each for each in free if each.symbol in across]
    operands = _operands(value, target, results.symbols - batch - across, across, terms.symbols)
    if not rows or not operands or set(operands.values()) != {False, True}:
        return None
    found = Contraction(results, rows, columns, terms.maps, target, value, operands)
    fits = sum(each.dtype.itemsize for each in operands) <= tuning.MAX_TILE_ITEM_BYTES
    return found if fits and found.is_worthwhile is not FALSE else None


def _only_store(body: Body, rewriter: GpuRewriter) -> Tasklet | None:
    """Return the body as one store to an array, with the values of the scalars before it written out; or None."""
    if not body:
        return None
    *scalars, store = body
    for node in reversed(scalars):
        if not isinstance(node, Tasklet) or not rewriter.is_value(node):
            return None
        store = replace_reads(store, node.output.container, lambda _, value=node.value: value)  # type: ignore[misc]
    is_self_contained = store.reads.isdisjoint(State(body[:-1]).writes)
    return store if is_self_contained and isinstance(store, Tasklet) and store.output.subset else None


def _operands(
    value: Expr, target: Read, rows: frozenset[str], columns: frozenset[str], terms: frozenset[str]
) -> dict[Expr, bool] | None:
    """Return the largest parts that vary with only the rows or only the columns. None if a leaf varies with both."""
    if value is target or value.symbols.isdisjoint(rows | columns | terms):
        return {}
    if target.memlet not in value.reads and (value.symbols.isdisjoint(rows) or value.symbols.isdisjoint(columns)):
        return {value: value.symbols.isdisjoint(rows)}
    if not isinstance(value, Operation):
        return None
    parts = [_operands(each, target, rows, columns, terms) for each in value.operands]
    return None if None in parts else {operand: side for part in parts if part for operand, side in part.items()}


def contraction_kernel(found: Contraction, rewriter: GpuRewriter) -> Body:
    """Return the kernel. A thread's results lie a side of the block apart, so that its neighbours' lie next to them."""
    rewriter, side, slice_terms = rewriter.at(found.terms[0].line), tuning.RESULTS_PER_THREAD, tuning.TERMS_PER_SLICE
    down, across = (Side(each, _THREADS * side, rewriter.symbol("tile")) for each in (found.rows, found.columns))
    depth = Side(found.terms, slice_terms, rewriter.symbol("slice"))
    term, a, b = map(rewriter.symbol, ("term", "a", "b"))
    row, column = LANE // _THREADS + a * _THREADS, LANE % _THREADS + b * _THREADS
    results = rewriter.array("results", found.target.dtype, [side, side], storage=Storage.STACK)
    own, is_live, store = element(results, a, b), rewriter.scalar("is_live", BOOL), rewriter.store

    def for_each_result(*body: Node) -> Node:
        return rewriter.loop(a, side, rewriter.loop(b, side, *body, kind=Unrolled), kind=Unrolled)

    def if_real(*body: Node) -> Body:
        exists = all_of(*found.results.guards, rewriter.in_bounds(found.target.memlet))
        return down.at(row, across.at(column, (rewriter.branch(exists, *body),), rewriter), rewriter)

    replacements: dict[Expr, Expr] = {found.target: rewriter.read(own)}
    staging: list[Node] = []
    for operand, is_across in found.operands.items():
        tile, fill = staged(operand, depth, across if is_across else down, rewriter)
        replacements[operand] = rewriter.read(element(tile, term, column if is_across else row))
        staging += tile, fill
    update = for_each_result(store(own, _replaced(found.value, replacements)))
    updates = rewriter.loop(term, minimum(depth.extent - depth.tile * slice_terms, slice_terms), update)
    work: Body = (
        rewriter.loop(depth.tile, depth.tiles, *staging, Barrier(), updates, Barrier()),
        for_each_result(*if_real(store(found.target.memlet, own))),
    )
    if found.results.guards:  # Half of a triangle's tiles have no results, and are skipped.
        work = Combine(is_live, "logical_or"), rewriter.branch(rewriter.read(is_live), *work)
    load = for_each_result(store(own, 0), *if_real(store(own, found.target), store(is_live, True)))
    return tiled_kernel(found.results.maps, down, across, (results, store(is_live, False), load, *work), rewriter)


def _replaced(value: Expr, replacements: dict[Expr, Expr]) -> Expr:
    """Return the value with other expressions for some of its parts, which need not be leaves."""
    if value in replacements or not isinstance(value, Operation):
        return replacements.get(value, value)
    return operation(value.name, value.dtype, *(_replaced(each, replacements) for each in value.operands))
