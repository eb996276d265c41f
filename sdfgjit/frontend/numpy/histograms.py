"""Counting values into bins."""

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
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    TRUE,
    Expr,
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
from sdfgjit.ir.index import Index, maximum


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
    counts = _zeros(
        b, INT64 if weights is None else FLOAT64, maximum(b.index(highest, "highest", EXTENT_RANGE) + 1, least)
    )
    with b.nest(values.shape) as position:
        slot = b.load_index(values.reader()(position), "bin", EXTENT_RANGE)
        arrays.store_element(b, counts, [slot], weight(position), "add")
    return counts


@replaces(np.histogram)
def histogram(b: Builder, a: Value, bins: Value = 10, range: Value = None, *, weights: Value = None) -> Value:
    values = arrays.stored(b, as_array(b, a))
    if not is_integer(bins) or values.dtype.kind not in "iuf" or (values.dtype == np.float32 and range is not None):
        raise UnsupportedError("this form of np.histogram", "give a number of bins, and real data in float64")
    count = to_index(b, bins)
    b.check(at_most(1, count), ValueError, "`bins` must be positive, when an integer")
    work = values.dtype if values.dtype.kind == "f" else FLOAT64
    low, high = _outer_edges(b, values, range, work)
    edges = arrays.stored(
        b, linspace(b, v.number(work.type, low), v.number(work.type, high), v.integer(count + 1)), "edges"
    )
    edge = edges.reader()
    gaps = arrays.deferred(b, BOOL, [count], lambda at: compare("less", edge(at), edge([at[0] + 1])))
    ufuncs.check_all(b, gaps, lambda is_rising: is_rising, ValueError, "Too many bins for data range.")
    dtype, weight = _weights(b, weights, values)
    if dtype not in (INT64, FLOAT64) or (dtype == INT64 and weights is not None):
        raise UnsupportedError(f"np.histogram with {dtype} weights", "use float64 weights")
    counts = _zeros(b, dtype, count)
    span = operation("subtract", FLOAT64, cast(high, FLOAT64), cast(low, FLOAT64))
    scale, last = (
        b.settle(operation("divide", FLOAT64, cast(index_value(count), FLOAT64), span)),
        index_value(count - 1),
    )
    check_python_agrees(
        b, all_of(*(operation("isfinite", BOOL, x) for x in (span, scale))), "the bins' width overflows"
    )
    with b.nest(values.shape, values.order) as position:
        value = cast(values.reader()(position), work)
        with b.when(
            TRUE if range is None else all_of(compare("less_equal", low, value), compare("less_equal", value, high))
        ):
            distance = operation("subtract", FLOAT64, cast(value, FLOAT64), cast(low, FLOAT64))
            estimate = cast(operation("multiply", FLOAT64, distance, scale), INT64)
            guess = b.load_index(operation("minimum", INT64, estimate, last), "bin", EXTENT_RANGE)
            # The estimate is rounded, so the edges have the last word.
            is_above = all_of(compare("greater_equal", value, edge([guess + 1])), compare("less", guess, count - 1))
            exact = select(
                compare("less", value, edge([guess])),
                index_value(guess - 1),
                select(is_above, index_value(guess + 1), index_value(guess)),
            )
            arrays.store_element(b, counts, [b.load_index(exact, "bin", EXTENT_RANGE)], weight(position), "add")
    return counts, edges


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
