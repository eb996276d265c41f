"""Counting values into bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces, traces
from sdfgjit.frontend.core.scalars import check_python_agrees, is_integer, to_flag, to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, copied, stored_array
from sdfgjit.frontend.numpy.creation import linspace
from sdfgjit.frontend.numpy.indexing import get_item
from sdfgjit.frontend.numpy.reducing.reductions import reduce
from sdfgjit.frontend.numpy.searching import ranks
from sdfgjit.frontend.numpy.tracing_aids import rerun_unless, unsupported
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    TRUE,
    Expr,
    Read,
    all_of,
    at_most,
    cast,
    compare,
    constant,
    equal,
    index_value,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ZERO, Index, ceil_div, maximum, minimum
from sdfgjit.ir.memlet import axes
from sdfgjit.ir.summation import MOST_ORDERED_TERMS

_UINT64 = np.dtype(np.uint64)
_IN_ORDER = partial(nodes.Loop, is_sum=True)
# `np.histogram` totals this many values at a time, and then adds those totals to its result.
_BLOCK = 65536


def _zeros(b: Builder, dtype: DType, length: Index) -> ArrayValue:
    """A vector of zeros in memory."""
    return arrays.stored(b, arrays.deferred(b, dtype, [length], lambda position: constant(0, dtype)), "counts")


def _weights(b: Builder, weights: Value, values: ArrayValue) -> tuple[DType, v.Element]:
    """The dtype and the elements of a `weights` argument. Without one, each value counts 1."""
    if weights is None:
        return INT64, lambda position: constant(1, INT64)
    given = as_array(b, weights)
    same = all_of(equal(given.ndim, values.ndim), *map(equal, given.shape, values.shape))
    b.check(same, ValueError, "weights should have the same shape as the values")
    return given.dtype, arrays.reader(b, given)


@replaces(np.bincount)
def bincount(b: Builder, x: Value, /, weights: Value = None, minlength: Value = 0) -> ArrayValue:
    values, least = stored_array(b, x), to_index(b, minlength)
    if values.ndim != 1 or not np.can_cast(values.dtype, INT64):
        b.fail(ValueError if values.ndim != 1 else TypeError, "bincount needs a vector of integers")
    dtype, weight = _weights(b, weights, values)
    if dtype.kind == "c":
        b.fail(TypeError, "bincount needs real weights")
    if weights is not None:
        check_python_agrees(b, at_most(1, values.size), "bincount of nothing has its own dtype")
    b.check_extents(least, message="'minlength' must not be negative")
    lowest, highest = (v.expr_of(reduce(b, ufunc, values, initial=0), INT64) for ufunc in (np.minimum, np.maximum))
    b.check(compare("greater_equal", lowest, 0), ValueError, "'list' argument must have no negative elements")
    b.check(compare("less", highest, 2**62), MemoryError, "too many bins")
    length = maximum(b.index(highest, "highest", EXTENT_RANGE) + minimum(values.size, 1), least)
    counts = _zeros(b, INT64 if weights is None else FLOAT64, length)
    with b.nest(values.shape, kind=nodes.Map if weights is None else _IN_ORDER) as position:
        slot = b.load_index(values.reader()(position), "bin", EXTENT_RANGE)
        if weights is None:
            arrays.store_element(b, counts, [slot], weight(position), "add")
        else:
            _add_in_order(b, counts, slot, weight(position))
    return counts


def _add_in_order(b: Builder, totals: ArrayValue, slot: Index, term: Expr) -> None:
    """Add a term to a bin by a plain addition, which threads do not share.

    Any bin may have so few terms that it must have NumPy's bits.
    """
    arrays.store_element(b, totals, [slot], operation("add", FLOAT64, totals.reader()([slot]), cast(term, FLOAT64)))


@dataclass(frozen=True, eq=False)
class _Bins:
    """Equal bins from `low` to `high`, `scale` of them to a unit."""

    low: Expr
    high: Expr
    scale: Expr
    edges: ArrayValue
    holds_all: bool

    def holds(self, value: Expr) -> Expr:
        """The condition that a value lies within the outer edges."""
        is_inside = all_of(compare("less_equal", self.low, value), compare("less_equal", value, self.high))
        return TRUE if self.holds_all else is_inside

    def locate(self, b: Builder, value: Expr) -> Index:
        """The number of the bin for a value that lies within the outer edges."""
        edge, last = self.edges.reader(), self.edges.shape[0] - 2
        distance = operation("subtract", FLOAT64, cast(value, FLOAT64), cast(self.low, FLOAT64))
        estimate = cast(operation("multiply", FLOAT64, distance, self.scale), INT64)
        # As an unsigned number, whatever is out of range is too large.
        clamped = operation("minimum", _UINT64, cast(estimate, _UINT64), cast(index_value(last), _UINT64))
        guess = b.load_index(clamped, "bin", EXTENT_RANGE)
        # The estimate is rounded, so the edges have the last word.
        found = b.variable(index_value(guess), "bin")
        with b.when(compare("less", value, edge([guess]))):
            b.emit(nodes.Tasklet(found, index_value(maximum(guess - 1, 0))))
        with b.when(compare("greater_equal", value, edge([guess + 1]))):
            b.emit(nodes.Tasklet(found, index_value(minimum(guess + 1, last))))
        return b.load_index(Read(INT64, found), "bin", EXTENT_RANGE)


@replaces(np.histogram)
def histogram(
    b: Builder, a: Value, bins: Value = 10, range: Value = None, density: Value = None, weights: Value = None
) -> Value:
    values = stored_array(b, a)
    if values.dtype.kind not in "iuf" or isinstance(bins, str):
        raise UnsupportedError("this form of np.histogram", "give real data, and a number of bins or their edges")
    if is_integer(bins):
        counts, edges = _in_equal_bins(b, values, bins, range, weights)
    else:
        counts, edges = _between_edges(b, values, as_array(b, bins), weights)
    if not to_flag(b, density, "`density`"):
        return counts, edges
    later, earlier = (get_item(b, edges, part) for part in (slice(1, None), slice(-1)))
    widths = arrays.converted(b, ufuncs.apply(b, np.subtract, later, earlier), FLOAT64)
    return ufuncs.apply(b, np.divide, ufuncs.apply(b, np.divide, counts, widths), reduce(b, np.add, counts)), edges


def _between_edges(b: Builder, values: ArrayValue, edges: ArrayValue, weights: Value) -> tuple[ArrayValue, ArrayValue]:
    """The counts and the edges of a histogram whose edges are given. Each value is found by bisection."""
    # With weights NumPy subtracts running totals, whose errors and infinities spill into later bins.
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or weights is not None:
        raise UnsupportedError("np.histogram with these edges, or with edges and weights", "give a number of bins")
    edge, last = arrays.stored(b, edges).reader(), edges.size - 1
    check_python_agrees(b, at_most(1, last), "np.histogram has no bins")
    falls = arrays.deferred(b, BOOL, [last], lambda at: compare("greater", edge(at), edge([at[0] + 1])))
    ufuncs.check_all(b, falls, negation, ValueError, "`bins` must increase monotonically, when an array")
    has_nan = reduce(b, np.logical_or, ufuncs.apply(b, np.isnan, edges))
    check_python_agrees(b, negation(v.expr_of(has_nan)), "an edge of np.histogram is NaN")
    counts, keys = _zeros(b, INT64, last), arrays.converted(b, values, np.result_type(values.dtype, edges.dtype))
    with ranks(b, edges, keys, is_right=True) as (_, key, rank):
        is_inside = all_of(at_most(1, rank), compare("less_equal", key, cast(edge([last]), key.dtype)))
        with b.when(is_inside):
            arrays.store_element(b, counts, [minimum(rank, last) - 1], constant(1, INT64), "add")
    return counts, edges


def _in_equal_bins(
    b: Builder, values: ArrayValue, bins: Value, range: Value, weights: Value
) -> tuple[ArrayValue, ArrayValue]:
    """The totals and the edges of a histogram with a number of bins.

    Weights are summed in any order. If some bin has so few that the order shows, all are summed again in NumPy's.
    """
    if values.dtype == np.float32 and range is not None:
        raise UnsupportedError("np.histogram of float32 with a `range`", "convert the data to float64")
    count = to_index(b, bins)
    b.check(at_most(1, count), ValueError, "`bins` must be positive, when an integer")
    dtype, weight = _weights(b, weights, values)
    if weights is not None and dtype != FLOAT64:
        raise UnsupportedError(f"np.histogram with {dtype} weights", "use float64 weights")
    grid = _bins(b, values, count, range)
    totals = _totals(b, values, grid, dtype, weight)
    if weights is None:
        b.remember(("counts", grid), (totals.reader(), arrays.version(b, totals.reader()([ZERO]))))
    else:
        counts = _counts(b, values, grid)
        is_short = arrays.deferred(b, BOOL, [count], lambda at: _shows_order(counts(at)))
        with b.when(v.expr_of(reduce(b, np.logical_or, is_short))):
            _redo_in_order(b, totals, values, grid, weight)
    return totals, copied(b, grid.edges)


def _totals(b: Builder, values: ArrayValue, grid: _Bins, dtype: DType, weight: v.Element) -> ArrayValue:
    """The sum of the weights in each bin, in any order."""
    totals = _zeros(b, dtype, grid.edges.size - 1)
    with b.nest(values.shape, values.order) as position:
        value = cast(values.reader()(position), grid.edges.dtype)
        with b.when(grid.holds(value)):
            arrays.store_element(b, totals, [grid.locate(b, value)], weight(position), "add")
    return totals


def _counts(b: Builder, values: ArrayValue, grid: _Bins) -> v.Element:
    """The number of values in each bin. Programs often count them first, to take each bin's mean."""
    known: tuple[v.Element | None, int] = b.recall(("counts", grid)) or (None, 0)
    counts, version = known
    if counts and version == arrays.version(b, counts([ZERO])):
        return counts
    return _totals(b, values, grid, *_weights(b, None, values)).reader()


def _shows_order(terms: Expr) -> Expr:
    """The condition that a sum must have NumPy's order, and could differ in another."""
    return all_of(compare("greater", terms, 2), compare("less_equal", terms, MOST_ORDERED_TERMS))


def _redo_in_order(b: Builder, totals: ArrayValue, values: ArrayValue, grid: _Bins, weight: v.Element) -> None:
    """Sum the weights again as NumPy does: block by block, and in order within each."""
    arrays.fill(b, totals, arrays.everywhere(constant(0, FLOAT64)))
    with b.nest([ceil_div(values.size, _BLOCK)], kind=nodes.Loop) as (block,):
        own, start = _zeros(b, FLOAT64, totals.size), block * _BLOCK
        with b.nest([minimum(values.size - start, _BLOCK)], kind=_IN_ORDER) as (step,):
            position = _unravelled(b, start + step, values.shape)
            value = cast(values.reader()(position), grid.edges.dtype)
            with b.when(grid.holds(value)):
                _add_in_order(b, own, grid.locate(b, value), weight(position))
        with b.nest(totals.shape) as (slot,):
            _add_in_order(b, totals, slot, own.reader()([slot]))


def _unravelled(b: Builder, flat: Index, shape: Sequence[Index]) -> v.Position:
    """The position of the element that is number `flat` in C order."""
    position = []
    for extent in reversed(shape[1:]):
        row = b.load_index(index_value(flat // maximum(extent, 1)), "row", EXTENT_RANGE)
        position.append(flat - row * extent)
        flat = row
    return [flat, *reversed(position)] if shape else []


def _bins(b: Builder, values: ArrayValue, count: Index, limits: Value) -> _Bins:
    """The bins for the values. Histograms of the same data share them, so that they can be counted in one pass."""
    element = values.reader()(axes(values.ndim))
    key = ("bins", element, values.shape, count, arrays.version(b, element))
    found: _Bins | None = b.recall(key) if limits is None else None
    if found:
        return found
    work = values.dtype if values.dtype.kind == "f" else FLOAT64
    low, high = _outer_edges(b, values, limits, work)
    edges = linspace(b, v.number(work.type, low), v.number(work.type, high), v.integer(count + 1))
    edge = arrays.stored(b, edges, "edges").reader()
    gaps = arrays.deferred(b, BOOL, [count], lambda at: compare("less", edge(at), edge([at[0] + 1])))
    ufuncs.check_all(b, gaps, lambda is_rising: is_rising, ValueError, "Too many bins for data range.")
    span = operation("subtract", FLOAT64, cast(high, FLOAT64), cast(low, FLOAT64))
    scale = b.materialize(operation("divide", FLOAT64, cast(index_value(count), FLOAT64), span))
    is_finite = all_of(*(operation("isfinite", BOOL, each) for each in (span, scale)))
    check_python_agrees(b, is_finite, "the bins' width overflows")
    found = _Bins(low, high, scale, edges, holds_all=limits is None)
    if limits is None:
        b.remember(key, found)
    return found


def _outer_edges(b: Builder, values: ArrayValue, given: Value, work: DType) -> tuple[Expr, Expr]:
    """The first and the last edge: the `range` that is given, or the extremes of the values, moved apart if equal."""
    if given is None:
        check_python_agrees(b, at_most(1, values.size), "the range of an empty histogram is a default")
        given = [reduce(b, ufunc, values, None) for ufunc in (np.minimum, np.maximum)]
    elif not isinstance(given, (tuple, list)) or len(given) != 2 or np.float32 in map(v.kind_of, given):
        raise UnsupportedError("this `range` of np.histogram", "give a pair of float64 numbers")
    low, high = (b.materialize(v.expr_of(each, work)) for each in given)
    is_valid = all_of(compare("less_equal", low, high), *(operation("isfinite", BOOL, each) for each in (low, high)))
    b.check(is_valid, ValueError, "the range of a histogram must be finite and ascending")
    margin = select(compare("equal", low, high), constant(0.5, work), constant(0, work))
    return b.materialize(operation("subtract", work, low, margin)), b.materialize(operation("add", work, high, margin))


def _axis_edges(values: Any, bins: Any, limits: Any) -> Any:
    """The edges along one axis of `np.histogram2d`. This and what follows is traced NumPy code."""
    if np.ndim(bins) == 1:
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("the edges of the bins must ascend")
        rerun_unless(len(edges) > 1, "np.histogram2d has no bins")
        return edges
    if not isinstance(bins, (int, np.integer)):
        unsupported("these `bins` of np.histogram2d")
    if bins < 1:
        raise ValueError("the number of bins must be positive")
    if limits is None:
        rerun_unless(len(values) > 0, "the range of an empty histogram is a default")
    low, high = (values.min(), values.max()) if limits is None else limits
    if low > high or not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError("the range of a histogram must be finite and ascending")
    return np.linspace(low - 0.5, high + 0.5, bins + 1) if low == high else np.linspace(low, high, bins + 1)


def _slots(values: Any, edges: Any) -> Any:
    """Each value's bin, counted from one. The slots at either end are for outliers."""
    return np.searchsorted(edges, values, "right") - (values == edges[-1])


@traces(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x, y = np.asarray(x), np.asarray(y)
    dtype = np.result_type(x, y)
    if x.ndim != 1 or y.ndim != 1 or dtype.kind not in "iuf":
        unsupported("np.histogram2d of anything but real vectors")
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    is_shared = not isinstance(bins, (tuple, list, np.ndarray)) or len(bins) > 2
    x_bins, y_bins = (bins, bins) if is_shared else bins
    x_limits, y_limits = (None, None) if range is None else range
    x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    x_edges, y_edges = _axis_edges(x, x_bins, x_limits), _axis_edges(y, y_bins, y_limits)
    rows, columns = len(x_edges) + 1, len(y_edges) + 1
    totals = np.bincount(_slots(x, x_edges) * columns + _slots(y, y_edges), weights, rows * columns)
    counts = totals.astype(np.float64).reshape(rows, columns)[1:-1, 1:-1]
    if density:
        counts = counts / np.diff(x_edges)[:, None] / np.diff(y_edges) / counts.sum()
    return counts, x_edges, y_edges
