"""New arrays from shapes and formulas."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays, record_arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import (
    check_fits_64_bits,
    check_python_agrees,
    is_integer,
    to_dtype,
    to_flag,
    to_index,
    to_numpy_dtype,
    to_shape,
)
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, axis_order, dtype_or, listed, spread
from sdfgjit.frontend.numpy.reducing.reductions import reduce
from sdfgjit.frontend.numpy.slicing import range_length
from sdfgjit.frontend.wide.words import INT64_RANGE, is_within
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    Expr,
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
from sdfgjit.ir.index import ONE, Index, maximum

_UNSET = object()


def checked_shape(b: Builder, shape: Value) -> tuple[Index, ...]:
    """The extents that a `shape` argument gives. Raises for a negative or boolean one."""
    shape = listed(b, shape)
    if bool in map(v.kind_of, v.members(shape) or [shape]):
        b.fail(TypeError, "an extent must be an integer, not a bool")
    extents = to_shape(b, shape)
    b.check_extents(*extents)
    return extents


def _filled(b: Builder, shape: Sequence[Index], dtype: DType, order: Sequence[int], value: Value) -> ArrayValue:
    """A new array with the value broadcast over it, or with nothing stored if that is `_UNSET`."""
    if value is _UNSET:
        return b.allocate(dtype, shape, order)
    element = spread(b, as_array(b, value, dtype if v.kind_of(value) is int else None), shape)
    return arrays.deferred(b, dtype, shape, lambda position: cast(element(position), dtype), order)


@replaces(np.full)
def full(b: Builder, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C") -> ArrayValue:
    extents = checked_shape(b, shape)
    wanted = as_array(b, fill_value).dtype if dtype is None else to_numpy_dtype(b, dtype)
    return _filled(b, extents, wanted, axis_order(b, order, None, len(extents)), fill_value)


@replaces(np.full_like)
def full_like(
    b: Builder, a: Value, fill_value: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> ArrayValue:
    like = as_array(b, a)
    extents = like.shape if shape is None else checked_shape(b, shape)
    return _filled(b, extents, dtype_or(b, dtype, like.dtype), axis_order(b, order, like, len(extents)), fill_value)


def _register_filler(value: Value, by_shape: object, by_example: object) -> None:
    """Register a pair such as `np.zeros` and `np.zeros_like`, which fill with `value`."""

    @replaces(by_shape)
    def new(b: Builder, shape: Value, dtype: Value = None, order: Value = "C") -> Value:
        if value != 1 and order == "C" and (record := record_arrays.record_dtype(b, dtype)):
            return record_arrays.allocated(b, checked_shape(b, shape), record, is_zeroed=value == 0)
        return full(b, shape, value, float if dtype is None else dtype, order)

    @replaces(by_example)
    def like(b: Builder, a: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None) -> ArrayValue:
        return full_like(b, a, value, dtype, order, shape=shape)


_register_filler(_UNSET, np.empty, np.empty_like)
_register_filler(0, np.zeros, np.zeros_like)
_register_filler(1, np.ones, np.ones_like)


@replaces(np.ndarray)
def ndarray(b: Builder, shape: Value, dtype: Value = float, *, order: Value = "C") -> ArrayValue:
    return full(b, shape, _UNSET, dtype, order)


@replaces(np.eye)
def eye(b: Builder, N: Value, M: Value = None, k: Value = 0, dtype: Value = float, order: Value = "C") -> ArrayValue:
    shape, wanted, shift = checked_shape(b, (N, N if M is None else M)), to_numpy_dtype(b, dtype), to_index(b, k)
    layout = axis_order(b, order, None, 2)
    return arrays.deferred(b, wanted, shape, lambda at: cast(equal(at[0] + shift, at[1]), wanted), layout)


@replaces(np.identity)
def identity(b: Builder, n: Value, dtype: Value = float) -> ArrayValue:
    return eye(b, n, dtype=dtype)


def triangle(is_upper: bool, b: Builder, m: Value, k: Value = 0) -> ArrayValue:
    """`np.triu` or `np.tril`. A vector stands for each row of a square matrix."""
    source, shift = as_array(b, m), to_index(b, k)
    if not source.shape:
        b.fail(TypeError, "a triangle needs an array with axes")
    shape = source.shape if source.ndim > 1 else source.shape * 2
    read = arrays.broadcast_reader(b, source, shape)

    def element(at: Position) -> Expr:
        keep = at_most(at[-2] + shift, at[-1]) if is_upper else at_most(at[-1], at[-2] + shift)
        return select(keep, read(at), constant(0, source.dtype))

    ranks = [(0,) * (len(shape) - 2) + (2, 1), (0,) * (len(shape) - source.ndim) + source.ranks]
    return arrays.deferred(b, source.dtype, shape, element, common_order(ranks, len(shape)))


replaces(np.triu)(partial(triangle, True))
replaces(np.tril)(partial(triangle, False))


@replaces(np.arange)
def arange(b: Builder, start: Value, stop: Value = None, step: Value = 1, dtype: Value = None) -> ArrayValue:
    """`np.arange`. Like NumPy, it takes the step in the result's dtype, as the difference of the first two elements."""
    start, stop = (0, start) if stop is None else (start, stop)
    if not all(v.is_number(x) and v.dtype_of(x).char not in "fFD" for x in (start, stop, step)):
        raise UnsupportedError("np.arange over these types", "use Python numbers, integers or float64")
    wanted = dtype_or(b, dtype, np.result_type(INT64, *map(v.dtype_of, (start, stop, step))))
    b.check(compare("not_equal", v.expr_of(step), 0), ZeroDivisionError, "division by zero")
    if all(map(is_integer, (start, stop, step))):
        first, last, stride = (to_index(b, each) for each in (start, stop, step))
        if not is_within(b.facts.interval(last - first), INT64_RANGE):
            is_too_far = operation("subtract_overflows", BOOL, index_value(last), index_value(first))
            check_fits_64_bits(b, negation(is_too_far))
        length = range_length(b, first, last, stride)
        if wanted == INT64:
            return arrays.deferred(b, INT64, [length], lambda at: index_value(first + stride * at[0]))
        ends = [index_value(first), index_value(first + stride)]
    else:
        low, high, pace = (v.expr_of(each, FLOAT64) for each in (start, stop, step))
        length, ends = _fractional_length(b, low, high, pace), [low, operation("add", FLOAT64, low, pace)]
    if wanted.kind in "bc":
        raise UnsupportedError(f"np.arange of {wanted}", "convert its result with astype")
    if wanted.kind in "iu":
        # The first two elements, where there are any, must fit; the rest wrap around.
        for k, end in enumerate(ends):
            present = select(at_most(k + 1, length), end, constant(0, end.dtype))
            to_dtype(b, v.number(float if end.dtype == FLOAT64 else int, present), wanted)
    ends = [b.materialize(cast(each, wanted)) for each in ends]
    delta = b.materialize(operation("subtract", wanted, ends[1], ends[0]))

    def element(at: Position) -> Expr:
        distance = operation("multiply", wanted, cast(index_value(at[0]), wanted), delta)
        value = operation("add", wanted, ends[0], distance)
        return select(equal(at[0], 0), ends[0], select(equal(at[0], 1), ends[1], value))

    return arrays.deferred(b, wanted, [length], element)


def _fractional_length(b: Builder, start: Expr, stop: Expr, step: Expr) -> Index:
    """The length of an `np.arange` over floats."""
    span = operation("subtract", FLOAT64, stop, start)
    quotient = b.materialize(operation("divide", FLOAT64, span, step))
    is_countable = compare("less", operation("absolute", FLOAT64, quotient), 2**62)
    b.check(is_countable, ValueError, "arange: cannot compute length")
    # A positive quotient that underflows still means one element.
    has_first = all_of(compare("not_equal", span, 0), negation(operation("signbit", BOOL, quotient)))
    count = operation("maximum", INT64, cast(operation("ceil", FLOAT64, quotient), INT64), cast(has_first, INT64))
    return b.index(count, "length", EXTENT_RANGE)


@replaces(np.linspace)
def linspace(
    b: Builder,
    start: Value,
    stop: Value,
    num: Value = 50,
    endpoint: Value = True,
    retstep: Value = False,
    dtype: Value = None,
) -> Any:
    ends = [ufuncs.operand(b, each) for each in (start, stop)]
    work = ufuncs.promoted(b, *ends, 1.0)
    if work.kind != "f":
        raise v.unsupported("np.linspace between complex numbers")
    count, is_closed = to_index(b, num), to_flag(b, endpoint, "`endpoint`")
    b.check_extents(count, message="Number of samples must be non-negative.")
    wanted, gaps = dtype_or(b, dtype, work), count - int(is_closed)
    divisor = v.number(work.type, b.materialize(cast(index_value(maximum(gaps, 1)), work)))
    span = materialized(b, ufuncs.apply(b, np.subtract, ends[1], ends[0], dtype=work))
    step = materialized(b, ufuncs.apply(b, np.divide, span, divisor))
    vanishes = ufuncs.apply(b, np.equal, step, 0)
    vanishes = reduce(b, np.logical_or, vanishes, None) if isinstance(step, ArrayValue) else vanishes

    def kernel(place: Expr, low: Expr, high: Expr, span: Expr, step: Expr) -> Expr:
        k = cast(place, work)
        # If any step is zero, perhaps by underflow, each is applied in two parts.
        careful = operation("multiply", work, operation("divide", work, k, v.expr_of(divisor)), span)
        value = operation("add", work, select(v.expr_of(vanishes), careful, operation("multiply", work, k, step)), low)
        value = select(compare("equal", place, maximum(gaps, 1)), high, value) if is_closed else value
        return cast(operation("floor", work, value) if wanted.kind in "iu" else value, wanted)

    shape = [count, *[ONE] * (step.ndim if isinstance(step, ArrayValue) else 0)]
    places = arrays.deferred(b, INT64, shape, lambda at: index_value(at[0]))
    samples = ufuncs.elementwise(b, kernel, [places, *ends, span, step], [INT64, *[work] * 4], wanted)
    if not to_flag(b, retstep, "`retstep`"):
        return samples
    check_python_agrees(b, at_most(1, gaps), "the step of np.linspace is undefined")
    return samples, step
