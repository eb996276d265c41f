"""Counting values into bins."""

from dataclasses import dataclass

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import arrays
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.facts import EXTENT_RANGE
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.creation import linspace
from sdfgjit.frontend.numpy.reductions import reduce
from sdfgjit.frontend.registry import replaces
from sdfgjit.frontend.scalars import check_python_agrees, is_integer, to_index
from sdfgjit.frontend.values import ArrayValue, Value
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
    operation,
    select,
)
from sdfgjit.ir.index import Index, maximum, minimum
from sdfgjit.ir.memlet import axes

_UINT64 = np.dtype(np.uint64)


def _zeros(b: Builder, dtype: DType, length: Index) -> ArrayValue:
    return arrays.stored(b, arrays.deferred(b, dtype, [length], lambda position: constant(0, dtype)), "counts")


def _weights(b: Builder, weights: Value, values: ArrayValue) -> tuple[DType, v.Element]:
    if weights is None:
        return INT64, lambda position: constant(1, INT64)
    given = as_array(b, weights)
    same = all_of(equal(given.ndim, values.ndim), *map(equal, given.shape, values.shape))
    b.check(same, ValueError, "weights should have the same shape as the values")
    return given.dtype, arrays.reader(b, given)


@replaces(np.bincount)
def bincount(b: Builder, x: Value, /, weights: Value = None, minlength: Value = 0) -> ArrayValue:
    values, least = arrays.stored(b, as_array(b, x)), to_index(b, minlength)
    if values.ndim != 1 or not np.can_cast(values.dtype, INT64):
        b.fail(ValueError if values.ndim != 1 else TypeError, "bincount needs a vector of integers")
    dtype, weight = _weights(b, weights, values)
    if dtype.kind == "c":
        b.fail(TypeError, "bincount needs real weights")
    check_python_agrees(b, at_most(1, values.size), "bincount of nothing has its own dtype")
    b.check_extent(least, "'minlength' must not be negative")
    lowest, highest = (v.expr_of(reduce(b, ufunc, values), INT64) for ufunc in (np.minimum, np.maximum))
    b.check(compare("greater_equal", lowest, 0), ValueError, "'list' argument must have no negative elements")
    b.check(compare("less", highest, 2**62), MemoryError, "too many bins")
    length = maximum(b.index(highest, "highest", EXTENT_RANGE) + 1, least)
    counts = _zeros(b, INT64 if weights is None else FLOAT64, length)
    with b.nest(values.shape) as position:
        slot = b.load_index(values.reader()(position), "bin", EXTENT_RANGE)
        arrays.store_element(b, counts, [slot], weight(position), "add")
    return counts


@dataclass(frozen=True)
class _Bins:
    """Equal bins from `low` to `high`, `scale` of them to a unit."""

    low: Expr
    high: Expr
    scale: Expr
    edges: ArrayValue

    def locate(self, b: Builder, value: Expr) -> Index:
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
def histogram(b: Builder, a: Value, bins: Value = 10, range: Value = None, *, weights: Value = None) -> Value:
    values = arrays.stored(b, as_array(b, a))
    if not is_integer(bins) or values.dtype.kind not in "iuf" or (values.dtype == np.float32 and range is not None):
        raise UnsupportedError("this form of np.histogram", "give a number of bins, and real data in float64")
    count = to_index(b, bins)
    b.check(at_most(1, count), ValueError, "`bins` must be positive, when an integer")
    dtype, weight = _weights(b, weights, values)
    if weights is not None and dtype != FLOAT64:
        raise UnsupportedError(f"np.histogram with {dtype} weights", "use float64 weights")
    grid = _bins(b, values, count, range)
    counts = _zeros(b, dtype, count)
    with b.nest(values.shape, values.order) as position:
        value = cast(values.reader()(position), grid.edges.dtype)
        is_inside = all_of(compare("less_equal", grid.low, value), compare("less_equal", value, grid.high))
        with b.when(TRUE if range is None else is_inside):
            arrays.store_element(b, counts, [grid.locate(b, value)], weight(position), "add")
    return counts, arrays.converted(b, grid.edges, grid.edges.dtype)


def _bins(b: Builder, values: ArrayValue, count: Index, limits: Value) -> _Bins:
    """Histograms of the same data share their bins, so that they can be counted in one pass."""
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
    scale = b.settle(operation("divide", FLOAT64, cast(index_value(count), FLOAT64), span))
    is_finite = all_of(*(operation("isfinite", BOOL, each) for each in (span, scale)))
    check_python_agrees(b, is_finite, "the bins' width overflows")
    found = _Bins(low, high, scale, edges)
    if limits is None:
        b.remember(key, found)
    return found


def _outer_edges(b: Builder, values: ArrayValue, given: Value, work: DType) -> tuple[Expr, Expr]:
    if given is None:
        check_python_agrees(b, at_most(1, values.size), "the range of an empty histogram is a default")
        given = [reduce(b, ufunc, values, None) for ufunc in (np.minimum, np.maximum)]
    elif not isinstance(given, (tuple, list)) or len(given) != 2 or np.float32 in map(v.kind_of, given):
        raise UnsupportedError("this `range` of np.histogram", "give a pair of float64 numbers")
    low, high = (b.settle(v.expr_of(each, work)) for each in given)
    is_valid = all_of(compare("less_equal", low, high), *(operation("isfinite", BOOL, each) for each in (low, high)))
    b.check(is_valid, ValueError, "the range of a histogram must be finite and ascending")
    margin = select(compare("equal", low, high), constant(0.5, work), constant(0, work))
    return b.settle(operation("subtract", work, low, margin)), b.settle(operation("add", work, high, margin))
