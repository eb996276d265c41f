"""Turning values into arrays, and arrays into other dtypes and layouts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Literal, TypeVar

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays, scalars
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import attribute, replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.slicing import range_length
from sdfgjit.ir.data import DType, dense_strides
from sdfgjit.ir.expr import INT64, Expr, Read, all_of, any_of, at_most, cast, equal, index_value, operation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index
from sdfgjit.ir.memlet import Memlet, axes

T = TypeVar("T")
# The result of a function whose operands decide whether it is an array or a scalar. Its caller often knows which.
ArrayOrScalar = Any

_MOST_AXES = 64


def as_array(b: Builder, value: Value, dtype: DType | None = None) -> ArrayValue:
    """The value as an array, like `np.asarray`. The dtype is only used for values that are not arrays yet."""
    if isinstance(value, ArrayValue):
        return value
    if isinstance(value, v.Range):
        return _range_array(b, value, dtype)
    if isinstance(value, (tuple, list)) and value and (element := backing_vector(value)):
        if dtype is None or dtype == v.dtype_of(value[0]):
            return arrays.deferred(b, v.dtype_of(value[0]), [as_index(len(value))], element)
    leaves = dict(_leaves(value, ()))
    dtype = dtype or _common_dtype(list(leaves.values()))
    if is_numeric(value):
        expr = b.materialize(scalars.to_dtype(b, value, dtype))
        return arrays.deferred(b, dtype, (), lambda position: expr)
    out = b.allocate(dtype, _nested_shape(b, value))
    for place, leaf in leaves.items():
        if is_numeric(leaf):
            arrays.store_element(b, out, list(map(as_index, place)), scalars.to_dtype(b, leaf, dtype, checked=True))
            continue
        rest = out.shape[len(place) :]
        arrays.fill(b, out.view([*map(as_index, place), *axes(len(rest))], rest), arrays.reader(b, as_array(b, leaf)))
    return out


def backing_vector(members: Sequence[Value]) -> v.Element | None:
    """The formula for the members of a list, if they are numbers that lie side by side in one vector."""
    first = members[0]
    if type(first) is not v.Number or not isinstance(first.expr, Read) or len(first.expr.memlet.subset) != 1:
        return None
    dtype, container, (start,) = first.expr.dtype, first.expr.memlet.container, first.expr.memlet.subset

    def element(position: v.Position) -> Expr:
        return Read(dtype, Memlet.element(container, [start + position[0]]))

    are_next = (member == v.Number(first.kind, element([as_index(k)])) for k, member in enumerate(members))
    return element if all(type(member) is v.Number for member in members) and all(are_next) else None


def stored_array(b: Builder, value: Value) -> ArrayValue:
    """The value as an array in memory, which a view or a second reader needs."""
    return arrays.stored(b, as_array(b, value))


def copied(b: Builder, array: ArrayValue, order: Sequence[int] | None = None) -> ArrayValue:
    """A deferred copy, by default in the same axis order."""
    return arrays.converted(b, array, array.dtype, order)


def c_ordered(b: Builder, result: Value) -> ArrayOrScalar:
    """A deferred copy of an array, in C's order. A scalar stays as it is."""
    return copied(b, result, range(result.ndim)) if isinstance(result, ArrayValue) else result


def spread(b: Builder, source: ArrayValue, shape: Sequence[Index]) -> v.Element:
    """The elements of an array as it broadcasts to a shape. Raises `ValueError` where it does not."""
    arrays.check_broadcasts_to(b, source.shape, shape)
    return arrays.broadcast_reader(b, source, shape)


def has_shape(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> bool:
    """Whether the array has this shape, as proved or guarded."""
    return array.ndim == len(shape) and all(map(b.facts.are_equal, array.shape, shape))


def dtype_or(b: Builder, dtype: Value, default: T) -> DType | T:
    """What a `dtype` argument names, or the default if it is None."""
    return default if dtype is None else scalars.to_numpy_dtype(b, dtype)


def _range_array(b: Builder, span: v.Range, dtype: DType | None) -> ArrayValue:
    """The numbers of a `range`, as a deferred vector."""
    start, stop, step = (scalars.to_index(b, part) for part in (span.start, span.stop, span.step))
    length = range_length(b, start, stop, step)
    if dtype is None:
        scalars.check_python_agrees(b, at_most(1, length), "an array made from an empty range holds floats")
    elif dtype.kind in "iu" and dtype != INT64:
        raise UnsupportedError(f"a range converted to {dtype}", "use np.arange")
    wanted = dtype or INT64
    return arrays.deferred(b, wanted, [length], lambda at: cast(index_value(start + step * at[0]), wanted))


def _leaves(value: Value, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Value]]:
    """Each number or array in nested sequences, after its position in them."""
    if isinstance(value, (tuple, list)):
        for position, member in enumerate(value):
            yield from _leaves(member, (*place, position))
    elif isinstance(value, ArrayValue) or is_numeric(value):
        yield place, value
    else:
        raise UnsupportedError(f"an array made from {v.describe(value)}", "use numbers and NumPy arrays")


def _common_dtype(leaves: Sequence[Value]) -> DType:
    """The dtype of an array made of these. It must be the same whichever alternative each one takes."""
    options = {frozenset(map(v.dtype_of, v.possibilities(leaf))) for leaf in leaves}
    found = {np.result_type(*dtypes) if dtypes else np.dtype(float) for dtypes in product(*options)}
    if len(found) > 1:
        raise UnsupportedError("an array whose dtype depends on the path taken", "give it a dtype")
    return v.supported(found.pop())


def _nested_shape(b: Builder, value: Value) -> tuple[Index, ...]:
    """The shape of nested sequences. Raises `ValueError` where their members' shapes differ."""
    if not isinstance(value, (tuple, list)):
        return value.shape if isinstance(value, ArrayValue) else ()
    first, *others = [_nested_shape(b, member) for member in value] or [()]
    for other in others:
        same = all_of(equal(len(first), len(other)), *map(equal, first, other))
        b.check(same, ValueError, "setting an array element with a sequence: the shape is inhomogeneous")
    return (as_index(len(value)), *first)


def contiguity(b: Builder, array: ArrayValue, order: Sequence[int]) -> Expr:
    """The condition under which the array is dense in this axis order."""
    arrays.stored(b, array)
    scale = 2 if array.part else 1
    triples = zip(array.shape, array.strides, dense_strides(array.shape, order), strict=True)
    canonical = b.facts.canonical
    fits = [any_of(equal(canonical(s * scale), canonical(dense)), equal(canonical(n), 1)) for n, s, dense in triples]
    return any_of(all_of(*fits), equal(canonical(array.size), 0))


def proven_layout(b: Builder, array: ArrayValue) -> str:
    """The letter "C" or "F" if the array is certain to be dense in that order, and else "A", as in Numba's types."""
    orders = {"C": range(array.ndim), "F": range(array.ndim)[::-1]}
    return next((name for name, order in orders.items() if b.facts.prove(contiguity(b, array, order))), "A")


def is_contiguous(b: Builder, array: ArrayValue, order: Sequence[int]) -> bool:
    """Whether the array is dense in this axis order. The answer becomes a guard."""
    long_axes = [[k for k in each if array.shape[k] is not ONE] for each in (array.order, order)]
    if array.memlet is None and long_axes[0] == long_axes[1]:
        return True
    condition = contiguity(b, array, order)
    if b.facts.assume(condition, essential=True):
        return True
    return scalars.to_flag(b, v.number(bool, condition), "whether the array is contiguous")


def axis_order(b: Builder, order: Value, like: ArrayValue | None, ndim: int) -> tuple[int, ...]:
    """The axes, slowest first, that an `order` argument asks for. "A" and "K" follow the array `like`."""
    rows = tuple(range(ndim))
    if order == "A" and like:
        order = "F" if is_contiguous(b, like, rows[::-1]) and not is_contiguous(b, like, rows) else "C"
    if order in ("K", None):
        return like.copy_order if like and like.ndim == ndim else rows
    if order not in ("C", "F"):
        raise UnsupportedError(f"order={order!r} here", "use 'C' or 'F'")
    return rows if order == "C" else rows[::-1]


@replaces(np.array)
def array(
    b: Builder, object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K", ndmin: Value = 0
) -> ArrayValue:
    wanted = dtype_or(b, dtype, None)
    source = as_array(b, object, wanted)
    layout = axis_order(b, order, source, source.ndim)
    must_copy = source is object and copy is not None and scalars.to_flag(b, copy, "`copy`")
    fits = not must_copy and (wanted or source.dtype) == source.dtype
    fits = fits and (order in ("K", "A", None) or is_contiguous(b, source, layout))
    if copy is False and not (fits and source is object):
        b.fail(ValueError, "Unable to avoid copy while creating an array as requested.")
    if not fits:
        source = arrays.converted(b, source, wanted or source.dtype, layout)
    return with_leading_axes(b, source, scalars.to_constant(b, ndmin, "`ndmin`"))


def with_leading_axes(b: Builder, source: ArrayValue, ndim: int) -> ArrayValue:
    """The array with axes of one element in front, so that it has at least `ndim`."""
    if source.ndim >= ndim:
        return source
    return arrays.stored(b, source).view(
        axes(ndim)[ndim - source.ndim :], [ONE] * (ndim - source.ndim) + list(source.shape)
    )


@replaces(np.asarray, np.asanyarray)
def asarray(b: Builder, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None) -> ArrayValue:
    return array(b, a, dtype, copy=copy, order=order)


@replaces(np.ascontiguousarray)
def ascontiguousarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    return array(b, a, dtype, copy=None, order="C", ndmin=1)


@replaces(np.asfortranarray)
def asfortranarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    return array(b, a, dtype, copy=None, order="F", ndmin=1)


def atleast_1d(b: Builder, a: Value) -> ArrayValue:
    return with_leading_axes(b, as_array(b, a), 1)


def atleast_2d(b: Builder, a: Value) -> ArrayValue:
    return with_leading_axes(b, as_array(b, a), 2)


def atleast_3d(b: Builder, a: Value) -> ArrayValue:
    source = atleast_2d(b, a)
    return source if source.ndim > 2 else arrays.stored(b, source).view(axes(2), [*source.shape, ONE])


def _one_or_each(convert: Callable[[Builder, Value], ArrayValue], b: Builder, *values: Value) -> Value:
    """The converted value, or a tuple if there are several, as `np.atleast_1d` and its kin return them."""
    found = tuple(convert(b, each) for each in values)
    return found[0] if len(found) == 1 else found


for _convert in (atleast_1d, atleast_2d, atleast_3d):
    replaces(getattr(np, _convert.__name__))(partial(_one_or_each, _convert))


def listed(b: Builder, value: Value) -> Value:
    """The members of a short vector, for an argument that is usually a tuple. Anything else stays as it is."""
    if not isinstance(value, ArrayValue) or value.ndim != 1:
        return value
    if (length := scalars.to_constant(b, v.integer(value.size), "the length of a shape")) > _MOST_AXES:
        raise UnsupportedError("a long array as a shape", "pass a tuple")
    read = arrays.reader(b, value)
    return tuple(v.number(value.dtype.type, b.load(read([as_index(k)]))) for k in range(length))


@replaces(np.copy)
def copy(b: Builder, a: Value, order: Value = "K") -> Value:
    return array(b, a, order=order)


@replaces("copy")
def copy_method(b: Builder, a: Value, order: Value = "C") -> Value:
    return array(b, a, order=order) if isinstance(a, ArrayValue) else a


@replaces("astype", np.astype)
def astype(b: Builder, a: Value, dtype: Value, order: Value = "K", *, copy: Value = True) -> Value:
    wanted = scalars.to_numpy_dtype(b, dtype)
    if not isinstance(a, ArrayValue):
        return v.number(wanted.type, cast(v.expr_of(a), wanted))
    return array(b, a, wanted, copy=scalars.to_flag(b, copy, "`copy`") or None, order=order)


@replaces("item")
def item(b: Builder, a: Value) -> Value:
    source = as_array(b, a)
    b.check(equal(source.size, 1), ValueError, "can only convert an array of size 1 to a Python scalar")
    element, kind = arrays.reader(b, source)([ZERO] * source.ndim), type(source.dtype.type(0).item())
    if source.dtype == np.uint64:
        return scalars.from_number(b, b.load(element))
    return v.number(kind, b.load(cast(element, v.PYTHON_DTYPES[kind])))


def _complex_part(b: Builder, value: Value, part: Literal["real", "imag"]) -> Value:
    """The real or imaginary part. That of a complex array is a view, which can be stored to."""
    value = value if v.is_number(value) else as_array(b, value)
    dtype = v.dtype_of(value)
    if dtype.kind != "c" and part == "real":
        return v.number(int, v.expr_of(value, INT64)) if v.kind_of(value) is bool else value
    real_dtype = np.empty(0, dtype).real.dtype
    if isinstance(value, ArrayValue) and dtype.kind == "c":
        source = arrays.stored(b, value)
        return replace(source, dtype=real_dtype, part=part, selection=None, region=None)
    if isinstance(value, ArrayValue):
        order = axis_order(b, "A", value, value.ndim)
        zeros = arrays.deferred(b, dtype, value.shape, lambda position: v.expr_of(0, dtype), order)
        zeros.writeable = False
        return zeros
    kind = type(getattr(v.kind_of(value)(0), part))
    return v.number(kind, operation(part, real_dtype, v.expr_of(value))) if dtype.kind == "c" else kind(0)


@replaces(np.real)
@attribute("real")
def real(b: Builder, val: Value) -> Value:
    return _complex_part(b, val, "real")


@replaces(np.imag)
@attribute("imag")
def imag(b: Builder, val: Value) -> Value:
    return _complex_part(b, val, "imag")


@attribute("dtype")
def dtype_attribute(b: Builder, a: Value) -> Value:
    return v.dtype_of(a)


@attribute("itemsize")
def itemsize(b: Builder, a: Value) -> Value:
    return v.dtype_of(a).itemsize


@attribute("nbytes")
def nbytes(b: Builder, a: Value) -> Value:
    return v.integer(b.facts.canonical(as_array(b, a).size) * v.dtype_of(a).itemsize)


@replaces(np.iscomplexobj)
def iscomplexobj(b: Builder, x: Value) -> Value:
    return as_array(b, x).dtype.kind == "c"


@replaces(np.result_type)
def result_type(b: Builder, *arrays_and_dtypes: Value) -> DType:
    with b.running_python():
        return np.result_type(*map(sample_of, arrays_and_dtypes))


def sample_of(value: Value) -> Any:
    """A plain array or number of the value's type, for asking NumPy about types. Anything else stays as it is."""
    if isinstance(value, ArrayValue):
        return np.zeros(1, value.dtype)
    return v.kind_of(value)(0) if v.is_number(value) else value
