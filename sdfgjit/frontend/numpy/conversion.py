"""Turning values into arrays, and arrays into other dtypes and layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import values as v
from sdfgjit.frontend.arrays import converted, deferred, fill, reader, stored
from sdfgjit.frontend.branching import is_numeric
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.merge import alternatives
from sdfgjit.frontend.registry import attribute, replaces
from sdfgjit.frontend.scalars import to_constant, to_dtype, to_flag, to_numpy_dtype
from sdfgjit.frontend.values import ArrayValue, Value
from sdfgjit.ir.data import DType, dense_strides
from sdfgjit.ir.expr import Expr, all_of, any_of, cast, equal, operation
from sdfgjit.ir.index import ONE, Index, as_index
from sdfgjit.ir.memlet import axes


def as_array(b: Builder, value: Value, dtype: DType | None = None) -> ArrayValue:
    """`np.asarray`. The dtype is only used for values that are not arrays yet."""
    if isinstance(value, ArrayValue):
        return value
    if isinstance(value, v.Range) and v.is_known((value.start, value.stop, value.step)):
        value = list(range(value.start, value.stop, value.step))
    leaves = dict(_leaves(value, ()))
    dtype = dtype or _common_dtype(list(leaves.values()))
    if is_numeric(value):
        expr = b.settle(to_dtype(b, value, dtype))
        return deferred(b, dtype, (), lambda position: expr)
    out = b.allocate(dtype, _nested_shape(b, value))
    for place, leaf in leaves.items():
        element = reader(b, as_array(b, leaf, dtype))
        rest = out.shape[len(place) :]
        fill(b, out.view([*map(as_index, place), *axes(len(rest))], rest), element)
    return out


def _leaves(value: Value, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Value]]:
    if isinstance(value, (tuple, list)):
        for position, member in enumerate(value):
            yield from _leaves(member, (*place, position))
    elif isinstance(value, ArrayValue) or is_numeric(value):
        yield place, value
    else:
        raise UnsupportedError(f"an array made from {v.describe(value)}", "use numbers and NumPy arrays")


def _common_dtype(leaves: Sequence[Value]) -> DType:
    options = {frozenset(v.dtype_of(member) for _, member in alternatives(leaf)) for leaf in leaves}
    found = {np.result_type(*dtypes) if dtypes else np.dtype(float) for dtypes in product(*options)}
    if len(found) > 1:
        raise UnsupportedError("an array whose dtype depends on the path taken", "give it a dtype")
    return v.supported(found.pop())


def _nested_shape(b: Builder, value: Value) -> tuple[Index, ...]:
    if not isinstance(value, (tuple, list)):
        return value.shape if isinstance(value, ArrayValue) else ()
    first, *others = [_nested_shape(b, member) for member in value] or [()]
    for other in others:
        same = all_of(equal(len(first), len(other)), *map(equal, first, other))
        b.check(same, ValueError, "setting an array element with a sequence: the shape is inhomogeneous")
    return (as_index(len(value)), *first)


def contiguity(b: Builder, array: ArrayValue, order: Sequence[int]) -> Expr:
    """The condition under which the array is dense in this axis order."""
    stored(b, array)
    scale = 2 if array.part else 1
    triples = zip(array.shape, array.strides, dense_strides(array.shape, order), strict=True)
    canonical = b.facts.canonical
    fits = [any_of(equal(canonical(s * scale), canonical(dense)), equal(canonical(n), 1)) for n, s, dense in triples]
    return any_of(all_of(*fits), equal(canonical(array.size), 0))


def is_contiguous(b: Builder, array: ArrayValue, order: Sequence[int]) -> bool:
    if array.memlet is None and [k for k in array.order if array.shape[k] is not ONE] == [
        k for k in order if array.shape[k] is not ONE
    ]:
        return True
    condition = contiguity(b, array, order)
    if b.facts.assume(condition, essential=True):
        return True
    return to_flag(b, v.number(bool, condition), "whether the array is contiguous")


def axis_order(b: Builder, order: Value, like: ArrayValue | None, ndim: int) -> tuple[int, ...]:
    """The layout that an `order` argument asks for."""
    rows = tuple(range(ndim))
    if order == "A" and like:
        order = "F" if is_contiguous(b, like, rows[::-1]) and not is_contiguous(b, like, rows) else "C"
    if order in ("K", None):
        return like.order if like and like.ndim == ndim else rows
    if order not in ("C", "F"):
        raise UnsupportedError(f"order={order!r} here", "use 'C' or 'F'")
    return rows if order == "C" else rows[::-1]


@replaces(np.array)
def array(
    b: Builder, object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K", ndmin: Value = 0
) -> Value:
    wanted = None if dtype is None else to_numpy_dtype(b, dtype)
    source = as_array(b, object, wanted)
    layout = axis_order(b, order, source, source.ndim)
    fits = (wanted or source.dtype) == source.dtype and (order in ("K", None) or is_contiguous(b, source, layout))
    if not fits and copy is False:
        b.fail(ValueError, "Unable to avoid copy while creating an array as requested.")
    if not fits or (source is object and copy is not None and to_flag(b, copy, "`copy`")):
        source = converted(b, source, wanted or source.dtype, layout)
    return with_leading_axes(b, source, to_constant(b, ndmin, "`ndmin`"))


def with_leading_axes(b: Builder, source: ArrayValue, ndim: int) -> ArrayValue:
    if source.ndim >= ndim:
        return source
    return stored(b, source).view(axes(ndim)[ndim - source.ndim :], [ONE] * (ndim - source.ndim) + list(source.shape))


@replaces(np.asarray, np.asanyarray)
def asarray(b: Builder, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None) -> Value:
    return array(b, a, dtype, copy=copy, order=order)


@replaces(np.ascontiguousarray)
def ascontiguousarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    return array(b, a, dtype, copy=None, order="C", ndmin=1)


@replaces(np.asfortranarray)
def asfortranarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    return array(b, a, dtype, copy=None, order="F", ndmin=1)


@replaces(np.atleast_1d)
def atleast_1d(b: Builder, a: Value, /) -> ArrayValue:
    return with_leading_axes(b, as_array(b, a), 1)


@replaces(np.atleast_2d)
def atleast_2d(b: Builder, a: Value, /) -> ArrayValue:
    return with_leading_axes(b, as_array(b, a), 2)


@replaces(np.copy)
def copy(b: Builder, a: Value, order: Value = "K") -> Value:
    return array(b, a, order=order)


@replaces("copy")
def copy_method(b: Builder, a: Value, order: Value = "C") -> Value:
    return array(b, a, order=order) if isinstance(a, ArrayValue) else a


@replaces("astype", np.astype)
def astype(b: Builder, a: Value, dtype: Value, order: Value = "K", *, copy: Value = True) -> Value:
    wanted = to_numpy_dtype(b, dtype)
    if not isinstance(a, ArrayValue):
        return v.number(wanted.type, cast(v.expr_of(a), wanted))
    return array(b, a, wanted, copy=to_flag(b, copy, "`copy`") or None, order=order)


@replaces("item")
def item(b: Builder, a: Value) -> Value:
    source = as_array(b, a)
    b.check(equal(source.size, 1), ValueError, "can only convert an array of size 1 to a Python scalar")
    if source.dtype == np.uint64:
        raise UnsupportedError("item() of a uint64", "use int()")
    kind = type(source.dtype.type(0).item())
    return v.number(kind, b.load(cast(reader(b, source)([as_index(0)] * source.ndim), v.PYTHON_DTYPES[kind])))


def complex_part(b: Builder, value: Value, part: Any) -> Value:
    dtype = v.dtype_of(value)
    if dtype.kind != "c" and part == "real":
        return value
    real_dtype = np.empty(0, dtype).real.dtype
    if isinstance(value, ArrayValue) and dtype.kind == "c":
        source = stored(b, value)
        return replace(source, dtype=real_dtype, part=part, selection=None, region=None)
    if isinstance(value, ArrayValue):
        zeros = deferred(b, dtype, value.shape, lambda position: v.expr_of(0, dtype), value.order)
        zeros.writeable = False
        return zeros
    kind = type(getattr(v.kind_of(value)(0), part))
    return v.number(kind, operation(part, real_dtype, v.expr_of(value))) if dtype.kind == "c" else kind(0)


@replaces(np.real)
@attribute("real")
def real(b: Builder, val: Value) -> Value:
    return complex_part(b, val if v.is_number(val) else as_array(b, val), "real")


@replaces(np.imag)
@attribute("imag")
def imag(b: Builder, val: Value) -> Value:
    return complex_part(b, val if v.is_number(val) else as_array(b, val), "imag")


@attribute("dtype")
def dtype_attribute(b: Builder, a: Value) -> Value:
    return v.dtype_of(a)


@attribute("itemsize")
def itemsize(b: Builder, a: Value) -> Value:
    return v.dtype_of(a).itemsize


@replaces(np.iscomplexobj)
def iscomplexobj(b: Builder, x: Value) -> Value:
    return as_array(b, x).dtype.kind == "c"


@replaces(np.result_type)
def result_type(b: Builder, *arrays_and_dtypes: Value) -> Value:
    samples = [
        each.dtype if isinstance(each, ArrayValue) else v.kind_of(each)(0) if v.is_number(each) else each
        for each in arrays_and_dtypes
    ]
    with b.running_python():
        return np.result_type(*samples)
