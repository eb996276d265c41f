"""Reductions and scans."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import member, replaces
from sdfgjit.frontend.core.scalars import to_axes, to_axis, to_dtype, to_flag
from sdfgjit.frontend.core.values import ArrayValue, Element, Position, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.assembling import concatenate
from sdfgjit.frontend.numpy.conversion import ArrayOrScalar, as_array, atleast_1d, dtype_or, spread
from sdfgjit.frontend.numpy.reducing.sums import Sum
from sdfgjit.frontend.numpy.shapes import along_axis, as_line
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    TRUE,
    Expr,
    Operation,
    Read,
    at_most,
    cast,
    compare,
    constant,
    index_value,
    operation,
)
from sdfgjit.ir.index import ONE, ZERO, Index, ceil_div, minimum, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.operations import REDUCTIONS, identity
from sdfgjit.ir.summation import SELECTED
from sdfgjit.ops.products import sum_of_products

# What is reduced: an array, the vector of the elements that a mask keeps, or products that may fuse with their sum.
# A "sequence" is an array whose short sums go strictly from first to last, as Numba's do.
Terms = Literal["plain", "selection", "contraction", "sequence"]
_MASK_BLOCK = 16384


def reduce_elements(
    b: Builder,
    name: str,
    shape: Sequence[Index],
    order: Sequence[int],
    reduced: Sequence[int],
    element: Element,
    initial: Expr,
    keep: Element | None = None,
    keepdims: bool = False,
    terms: Terms = "plain",
) -> Value:
    """The result of combining the elements along the `reduced` axes by the operation `name`.

    `order` has the axes as NumPy visits them. With `keep`, only the elements where that holds count.
    """
    out, kept = _allocate_totals(b, initial.dtype, shape, order, reduced, keepdims)
    arrays.fill(b, out, arrays.everywhere(initial))

    def total(at: Position) -> Memlet:
        return out.stored[0].at([ZERO if axis in reduced else at[axis] for axis in kept])

    rounds = out.dtype.kind in "fc"
    if rounds and name == "add" and terms != "contraction":
        summation = Sum(shape, order, reduced, out.dtype, element, total)
        if keep and terms == "selection":
            summation.emit_in_runs(b, keep, SELECTED)
        elif terms == "sequence":
            summation.emit_in_runs(b, None, ONE)
        else:
            summation.emit(b, keep, starts_at_zero=initial is constant(0, out.dtype))
    elif rounds and name == "multiply":
        # In another order, a product may overflow before it meets a zero.
        with b.nest(shape, order, nodes.Loop) as at, b.when(keep(at) if keep else TRUE):
            factors = Read(out.dtype, total(at)), cast(element(at), out.dtype)
            b.emit(nodes.Tasklet(total(at), operation(name, out.dtype, *factors)))
    else:
        with b.nest(shape, order) as at, b.when(keep(at) if keep else TRUE):
            value = cast(element(at), out.dtype)
            if name == "add" and isinstance(value, Operation) and value.name == "multiply":
                value = operation("product", value.dtype, *value.operands)
            b.emit(nodes.Tasklet(total(at), value, name))
    return arrays.scalar_or_array(b, out)


def _allocate_totals(
    b: Builder, dtype: DType, shape: Sequence[Index], order: Sequence[int], reduced: Sequence[int], keepdims: bool
) -> tuple[ArrayValue, list[int]]:
    """The array for a reduction's result, and the operand's axes that it has."""
    kept = [axis for axis in range(len(shape)) if keepdims or axis not in reduced]
    extents = [ONE if axis in reduced else shape[axis] for axis in kept]
    return b.allocate(dtype, extents, [kept.index(axis) for axis in order if axis in kept], "total"), kept


def result_dtype(b: Builder, method: Callable[..., np.ndarray], array: ArrayValue, dtype: Value) -> DType:
    """The dtype that a ufunc's `reduce` or `accumulate` gives for this array and `dtype` argument."""
    wanted = dtype_or(b, dtype, None)
    with b.running_python():
        return v.supported(method(np.ones(1, array.dtype), dtype=wanted).dtype)


def reduced_axes(b: Builder, axis: Value, array: ArrayValue) -> tuple[int, ...]:
    """The axes that a reduction's `axis` argument names. An array without axes accepts 0 and -1."""
    if isinstance(axis, list):
        b.fail(TypeError, "'list' object cannot be interpreted as an integer")
    return () if not array.shape and axis in (0, -1) else to_axes(b, axis, array.ndim)


def check_not_empty(b: Builder, array: ArrayValue, reduced: Sequence[int], name: str) -> None:
    """Raise where a reduction that has no identity would have no elements."""
    for axis in reduced:
        b.check(at_most(1, array.shape[axis]), ValueError, f"zero-size array to reduction operation {name}")


def step_name(ufunc: np.ufunc, source: ArrayValue, result: DType) -> str:
    """The operation that combines two elements of the result's dtype into another."""
    name = ufuncs.ALIASES.get(ufunc.__name__, ufunc.__name__)
    is_closed = ufuncs.is_lowered(ufunc) and f"{result.char * 2}->{result.char}" in ufunc.types
    if name not in REDUCTIONS and (not is_closed or name in ("power", "arctan2")):
        raise UnsupportedError(f"a reduction of {source.dtype} by {ufunc.__name__}", "write a loop")
    return name


def _fold(
    b: Builder, name: str, source: ArrayValue, axis: int, dtype: DType, start: Expr | None, keepdims: bool
) -> Value:
    """The result of combining the elements along one axis from first to last. Without a `start`, the first is that."""
    read = arrays.reader(b, source)
    out, _ = _allocate_totals(b, dtype, source.shape, source.order, [axis], keepdims)

    def element(at: Position, step: Index) -> Expr:
        return cast(read([*at[:axis], step, *at[axis + keepdims :]]), dtype)

    arrays.fill(b, out, lambda at: start or element(at, ZERO))
    skipped = int(start is None)
    with b.nest([source.shape[axis] - skipped], kind=nodes.Loop) as (step,):
        arrays.fill(b, out, lambda at: operation(name, dtype, out.reader()(at), element(at, step + skipped)))
    return arrays.scalar_or_array(b, out)


def is_given_mask(b: Builder, array: ArrayValue) -> bool:
    """Whether the array is a long mask from outside, so that a scan of it should stop early.

    A mask that is computed here gains more from fusing.
    """
    if array.dtype != BOOL or array.memlet is None or b.facts.canonical(array.size).is_constant:
        return False
    return not b.aliases.given.isdisjoint(b.aliases.sharing(array.memlet.container))


def _until_decided(b: Builder, name: str, line: ArrayValue, neutral: Expr) -> Value:
    """`any` or `all` of a vector, block by block. The blocks after the one that decides are skipped."""
    total = Read(BOOL, b.variable(neutral, "total"))
    with (
        b.nest([ceil_div(line.size, _MASK_BLOCK)], kind=nodes.Loop) as (block,),
        b.when(compare("equal", total, neutral)),
        b.nest([minimum(line.size - block * _MASK_BLOCK, _MASK_BLOCK)]) as (k,),
    ):
        b.emit(nodes.Tasklet(total.memlet, line.reader()([block * _MASK_BLOCK + k]), name))
    return v.number(np.bool_, b.load(total))


@member(np.ufunc, "reduce")
def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = True,
) -> ArrayOrScalar:
    """`ufunc.reduce`, which the other reductions are written with."""
    source = as_array(b, array)
    if initial is not None and not is_numeric(initial):
        raise UnsupportedError("an `initial` that is not a number", "pass a number")
    reduced, result = reduced_axes(b, axis, source), result_dtype(b, ufunc.reduce, source, dtype)
    name = step_name(ufunc, source, result)
    if initial is None and ufunc.identity is None:
        if where is not True:
            b.fail(ValueError, f"reduction operation {name} needs `initial` to use a mask")
        check_not_empty(b, source, reduced, name)
    keeps_axes = to_flag(b, keepdims, "`keepdims`")
    start = None if initial is None else b.materialize(to_dtype(b, initial, result, checked=True))
    if start is None and (name in REDUCTIONS or ufunc.identity is not None):
        start = constant(identity(name, result), result)
    if start is None or name not in REDUCTIONS:
        if len(reduced) != 1 or where is not True:
            raise UnsupportedError(f"{name}.reduce with a mask or over several axes", "reduce one axis at a time")
        return ufuncs.deliver_unconverted(b, _fold(b, name, source, reduced[0], result, start, keeps_axes), out)
    if (selection := arrays.selection_of(b, source)) and reduced and not keeps_axes and where is True:
        every = range(len(selection.shape))
        total = reduce_elements(
            b, name, selection.shape, every, every, selection.element, start, selection.keep, terms="selection"
        )
        return ufuncs.deliver_unconverted(b, total, out)
    is_whole = len(reduced) == source.ndim and not keeps_axes and where is True and initial is None
    if is_whole and name in ("logical_or", "logical_and") and is_given_mask(b, source) and (line := as_line(b, source)):
        return ufuncs.deliver_unconverted(b, _until_decided(b, name, line, start), out)
    keep, order = None, source.order
    if where is not True:
        mask = ufuncs.as_mask(b, where)
        if mask.ndim > source.ndim:
            b.fail(ValueError, "`where` has more axes than the array")
        keep = spread(b, mask, source.shape)
        # The mask is one more operand of NumPy's loop, and so has a say in its order.
        mask_ranks = (0,) * (source.ndim - mask.ndim) + arrays.significant_ranks(b, mask)
        order = common_order([source.ranks, mask_ranks], source.ndim)
    total = reduce_elements(b, name, source.shape, order, reduced, arrays.reader(b, source), start, keep, keeps_axes)
    return ufuncs.deliver_unconverted(b, total, out)


def _arithmetic(
    ufunc: np.ufunc,
    b: Builder,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    """`np.sum` or `np.prod`."""
    return reduce(b, ufunc, a, axis, dtype, out, keepdims, initial, where)


def _selective(
    ufunc: np.ufunc,
    b: Builder,
    a: Value,
    axis: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    """A reduction that has no `dtype` parameter, such as `np.max` or `np.any`."""
    return reduce(b, ufunc, a, axis, None, out, keepdims, initial, where)


replaces(np.sum, "sum")(partial(_arithmetic, np.add))
replaces(np.prod, "prod")(partial(_arithmetic, np.multiply))
replaces(np.max, np.amax, "max")(partial(_selective, np.maximum))
replaces(np.min, np.amin, "min")(partial(_selective, np.minimum))
replaces(np.nanmax)(partial(_selective, np.fmax))
replaces(np.nanmin)(partial(_selective, np.fmin))
replaces(np.any, "any")(partial(_selective, np.logical_or))
replaces(np.all, "all")(partial(_selective, np.logical_and))


@replaces(sum_of_products)
def _sum_of_products(b: Builder, products: Value, axis: Value = None, keepdims: Value = False) -> Value:
    source, keeps_axes = as_array(b, products), to_flag(b, keepdims, "`keepdims`")
    reduced, element, zero = reduced_axes(b, axis, source), arrays.reader(b, source), constant(0, source.dtype)
    return reduce_elements(
        b, "add", source.shape, source.order, reduced, element, zero, keepdims=keeps_axes, terms="contraction"
    )


@replaces(np.mean, "mean")
def mean(
    b: Builder,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    *,
    where: Value = True,
) -> ArrayOrScalar:
    source = as_array(b, a)
    reduced = to_axes(b, axis, source.ndim)
    dtype = FLOAT64 if dtype is None and source.dtype.kind in "biu" else dtype
    total = reduce(b, np.add, source, reduced, dtype, keepdims=keepdims, where=where)
    if where is True:
        count = v.number(np.int64, index_value(product(source.shape[k] for k in reduced)))
    else:
        ones = arrays.deferred(b, INT64, source.shape, arrays.everywhere(constant(1, INT64)), source.order)
        count = reduce(b, np.add, ones, reduced, keepdims=keepdims, where=where)
    result, wide = v.dtype_of(total), np.result_type(v.dtype_of(total), FLOAT64)

    def kernel(numerator: Expr, denominator: Expr) -> Expr:
        return cast(operation("divide", wide, numerator, denominator), result)

    return ufuncs.deliver_unconverted(b, ufuncs.compute(b, kernel, [total, count], [wide, wide], result), out)


@member(np.ufunc, "accumulate")
def accumulate(
    b: Builder, ufunc: np.ufunc, array: Value, axis: Value = 0, dtype: Value = None, out: Value = None
) -> ArrayOrScalar:
    """`ufunc.accumulate`. The loop along the axis stands where that axis is in memory, between maps over the others."""
    source = as_array(b, array)
    if not source.shape or axis is None:
        raise UnsupportedError(f"{ufunc.__name__}.accumulate without an axis", "give it one")
    along, result = to_axis(b, axis, source.ndim), result_dtype(b, ufunc.accumulate, source, dtype)
    name, element = step_name(ufunc, source, result), arrays.reader(b, source)
    totals = b.allocate(result, source.shape, source.order)
    depth = source.order.index(along)
    outer = [extent if k in source.order[:depth] else ONE for k, extent in enumerate(source.shape)]
    inner = [extent if k in source.order[depth + 1 :] else ONE for k, extent in enumerate(source.shape)]

    def sweep(base: Position, step: Index) -> None:
        """Store the totals at one step along the axis."""
        with b.nest(inner, source.order) as rest:
            at = [step if k == along else base[k] + rest[k] for k in range(source.ndim)]
            value = cast(element(at), result)
            if step is not ZERO:
                before = Read(result, totals.stored[0].at([*at[:along], step - 1, *at[along + 1 :]]))
                value = operation(name, result, before, value)
            arrays.store_element(b, totals, at, value)

    with b.when(at_most(1, source.shape[along])), b.nest(outer, source.order) as base:
        sweep(base, ZERO)
        with b.nest([source.shape[along] - 1], kind=partial(nodes.Loop, is_sum=ufunc is np.add)) as (step,):
            sweep(base, step + 1)
    return ufuncs.deliver_unconverted(b, totals, out)


def _cumulative(
    ufunc: np.ufunc, b: Builder, a: Value, axis: Value = None, dtype: Value = None, out: Value = None
) -> Value:
    """`np.cumsum` or `np.cumprod`."""
    return accumulate(b, ufunc, *along_axis(b, a, axis), dtype, out)


replaces(np.cumsum, "cumsum")(partial(_cumulative, np.add))
replaces(np.cumprod, "cumprod")(partial(_cumulative, np.multiply))


def _running(
    ufunc: np.ufunc, b: Builder, x: Value, /, *, axis: Value = None, dtype: Value = None, include_initial: Value = False
) -> Value:
    """`np.cumulative_sum` or `np.cumulative_prod`."""
    source = atleast_1d(b, x)
    if axis is None and source.ndim > 1:
        b.fail(ValueError, "For arrays which have more than one dimension ``axis`` argument is required.")
    along = to_axis(b, 0 if axis is None else axis, source.ndim)
    totals = accumulate(b, ufunc, source, along, dtype)
    if not to_flag(b, include_initial, "`include_initial`"):
        return totals
    shape = [ONE if k == along else extent for k, extent in enumerate(totals.shape)]
    first = arrays.everywhere(constant(ufunc.identity, totals.dtype))
    return concatenate(b, [arrays.deferred(b, totals.dtype, shape, first, totals.order), totals], along)


replaces(np.cumulative_sum)(partial(_running, np.add))
replaces(np.cumulative_prod)(partial(_running, np.multiply))
