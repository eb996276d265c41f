"""Views with other shapes and axis orders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.branching import conditional
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import attribute, replaces
from sdfgjit.frontend.core.retracing import Refusal
from sdfgjit.frontend.core.scalars import check_python_agrees, one_or_several, to_axes, to_axis, to_index, to_shape
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import (
    ArrayOrScalar,
    as_array,
    atleast_1d,
    axis_order,
    c_ordered,
    contiguity,
    has_shape,
    listed,
    stored_array,
)
from sdfgjit.frontend.numpy.slicing import choose, larger, smaller
from sdfgjit.ir.data import Reference, dense_strides
from sdfgjit.ir.expr import INT64, TRUE, Expr, all_of, any_of, at_most, compare, equal, index_value, negation, operation
from sdfgjit.ir.index import ONE, ZERO, Index, product
from sdfgjit.ir.memlet import axes


def _read_only(view: ArrayValue) -> ArrayValue:
    view.writeable = False
    return view


def _like(b: Builder, original: Value, result: ArrayValue) -> Value:
    """The result, as a scalar if it has no axes and the original was one of NumPy's scalars."""
    return arrays.scalar_or_array(b, result) if issubclass(v.kind_of(original), np.generic) else result


@replaces(np.shape)
@attribute("shape")
def shape_of(b: Builder, a: Value) -> Value:
    return tuple(v.integer(b.facts.canonical(extent)) for extent in as_array(b, a).shape)


@replaces(np.ndim)
@attribute("ndim")
def ndim_of(b: Builder, a: Value) -> Value:
    return as_array(b, a).ndim


@replaces(np.size)
@attribute("size")
def size_of(b: Builder, a: Value, axis: Value = None) -> Value:
    array = as_array(b, a)
    return v.integer(b.facts.canonical(product(array.shape[k] for k in to_axes(b, axis, array.ndim))))


def permuted(b: Builder, array: ArrayValue, order: Sequence[int]) -> ArrayValue:
    """The view whose axis k is the array's axis `order[k]`."""
    placeholders = axes(array.ndim)
    position = [placeholders[list(order).index(axis)] for axis in range(array.ndim)]
    return arrays.stored(b, array).view(position, [array.shape[axis] for axis in order])


@replaces(np.transpose)
@attribute("T")
def transpose(b: Builder, a: Value, axes: Value = None) -> ArrayOrScalar:
    array = as_array(b, a)
    order = to_axes(b, axes, array.ndim)
    if len(order) != array.ndim:
        b.fail(ValueError, "axes don't match array")
    return _like(b, a, permuted(b, array, order[::-1] if axes is None else order))


@replaces(np.matrix_transpose)
@attribute("mT")
def matrix_transpose(b: Builder, a: Value, /) -> ArrayValue:
    a = as_array(b, a)
    if a.ndim < 2:
        b.fail(ValueError, "matrix transpose with ndim < 2 is undefined")
    return swapaxes(b, a, -1, -2)


@replaces("transpose")
def transpose_method(b: Builder, a: Value, *order: Value) -> Value:
    return transpose(b, a, order[0] if len(order) == 1 else order or None)


@replaces(np.swapaxes, "swapaxes")
def swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> ArrayValue:
    array = as_array(b, a)
    first, second = to_axis(b, axis1, array.ndim), to_axis(b, axis2, array.ndim)
    return permuted(b, array, [{first: second, second: first}.get(axis, axis) for axis in range(array.ndim)])


@replaces(np.moveaxis)
def moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> ArrayValue:
    array = as_array(b, a)
    with b.running_python():
        moved = dict(zip(to_axes(b, destination, array.ndim), to_axes(b, source, array.ndim), strict=True))
    others = (axis for axis in range(array.ndim) if axis not in moved.values())
    return permuted(b, array, [moved[axis] if axis in moved else next(others) for axis in range(array.ndim)])


@replaces(np.flip)
def flip(b: Builder, m: Value, axis: Value = None) -> ArrayOrScalar:
    array = stored_array(b, m)
    flipped = to_axes(b, axis, array.ndim)
    position = [array.shape[k] - 1 - own if k in flipped else own for k, own in enumerate(axes(array.ndim))]
    return arrays.scalar_or_array(b, array.view(position, array.shape))


@replaces(np.expand_dims)
def expand_dims(b: Builder, a: Value, axis: Value) -> ArrayValue:
    array = stored_array(b, a)
    ndim = array.ndim + len(one_or_several(axis))
    added, extents = to_axes(b, axis, ndim), iter(array.shape)
    position = [own for k, own in enumerate(axes(ndim)) if k not in added]
    return array.view(position, [ONE if k in added else next(extents) for k in range(ndim)])


@replaces(np.squeeze, "squeeze")
def squeeze(b: Builder, a: Value, axis: Value = None) -> Value:
    array = stored_array(b, a)
    dropped = []
    for k in to_axes(b, axis, array.ndim):
        is_one = equal(array.shape[k], 1)
        if axis is not None:
            b.check(is_one, ValueError, "cannot select an axis to squeeze out which has size not equal to one")
        elif not b.facts.assume(is_one, essential=True):
            if not b.facts.assume(compare("not_equal", array.shape[k], 1), essential=True):
                raise UnsupportedError("squeeze() of extents known only at run time", "pass `axis`")
            continue
        dropped.append(k)
    if not dropped:  # NumPy gives the array itself.
        return _like(b, a, array)
    kept = iter(axes(array.ndim))
    position = [ZERO if k in dropped else next(kept) for k in range(array.ndim)]
    return _like(b, a, array.view(position, [extent for k, extent in enumerate(array.shape) if k not in dropped]))


@replaces(np.broadcast_to)
def broadcast_to(b: Builder, array: Value, shape: Value) -> ArrayValue:
    source, target = stored_array(b, array), to_shape(b, listed(b, shape))
    if source.ndim > len(target):
        b.fail(ValueError, "input operand has more dimensions than allowed by the axis remapping")
    b.check_extents(*target)
    arrays.check_size(b, *target)
    arrays.check_broadcasts_to(b, source.shape, target)
    position = arrays.broadcast_position(b, source.shape, target, axes(len(target)))
    if any(index is not ZERO and not index.name for index in position):
        raise UnsupportedError("broadcast_to of extents known only at run time", "let the operation broadcast")
    return _read_only(source.view(position, target))


@replaces(np.broadcast_shapes)
def broadcast_shapes(b: Builder, *shapes: Value) -> Value:
    given = [to_shape(b, listed(b, shape)) for shape in shapes]
    b.check_extents(*chain(*given))
    return tuple(map(v.integer, arrays.broadcast_shape(b, given)))


@replaces(np.broadcast_arrays)
def broadcast_arrays(b: Builder, *values: Value) -> Value:
    given = [as_array(b, each) for each in values]
    shape = arrays.broadcast_shape(b, [each.shape for each in given])
    extents = tuple(map(v.integer, shape))
    return tuple(each if has_shape(b, each, shape) else broadcast_to(b, each, extents) for each in given)


@replaces(np.diagonal, "diagonal")
def diagonal(b: Builder, a: Value, offset: Value = 0, axis1: Value = 0, axis2: Value = 1) -> ArrayValue:
    array = stored_array(b, a)
    if array.ndim < 2:
        b.fail(ValueError, "diag requires an array of at least two dimensions")
    pair = to_axes(b, (axis1, axis2), array.ndim)
    array = permuted(b, array, [*(k for k in range(array.ndim) if k not in pair), *pair])
    row, column = diagonal_start(b, offset)
    length = larger(b, smaller(b, array.shape[-2] - row, array.shape[-1] - column), ZERO)
    *others, step = axes(array.ndim - 1)
    return _read_only(array.view([*others, row + step, column + step], [*array.shape[:-2], length]))


def diagonal_start(b: Builder, offset: Value) -> tuple[Index, Index]:
    """The row and the column in which the diagonal with this offset starts."""
    shift = to_index(b, offset)
    arrays.check_size(b, shift)
    return larger(b, -shift, ZERO), larger(b, shift, ZERO)


@replaces(sliding_window_view)
def sliding_windows(b: Builder, x: Value, window_shape: Value, axis: Value = None) -> ArrayValue:
    array, window = stored_array(b, x), to_shape(b, window_shape)
    given = range(array.ndim) if axis is None else one_or_several(axis)
    if len(given) != len(window):
        b.fail(ValueError, "`window_shape` needs one extent for each axis")
    placeholders = axes(array.ndim + len(window))
    shape, position = list(array.shape), list(placeholders[: array.ndim])
    for each, width, offset in zip(given, window, placeholders[array.ndim :], strict=True):
        k = to_axis(b, each, array.ndim)
        b.check_extents(width, message="`window_shape` cannot contain negative values")
        b.check(at_most(width, shape[k]), ValueError, "window shape cannot be larger than input array shape")
        shape[k] -= width - 1
        position[k] += offset
    return _read_only(array.view(position, [*shape, *window]))


# Reshaping


@replaces(np.reshape)
def reshape(b: Builder, a: Value, shape: Value, order: Value = "C") -> ArrayOrScalar:
    array = as_array(b, a)
    target = _complete_shape(b, array, to_shape(b, listed(b, shape)))
    if order == "K":
        b.fail(ValueError, "order 'K' is not permitted for reshaping")
    if order == "A":
        order = "C" if axis_order(b, order, array, array.ndim) == tuple(range(array.ndim)) else "F"
    if axis_order(b, order, None, 2) == (0, 1):
        return _like(b, a, _reshaped(b, array, target))
    return _like(b, a, transpose(b, _reshaped(b, transpose(b, array), target[::-1])))


@replaces("reshape")
def reshape_method(b: Builder, a: Value, *shape: Value, order: Value = "C") -> Value:
    return reshape(b, a, shape[0] if len(shape) == 1 else shape, order)


@replaces(np.ravel, "ravel")
def ravel(b: Builder, a: Value, order: Value = "C") -> ArrayValue:
    array = _in_order(b, as_array(b, a), order)
    if array.ndim == 1 and array.memlet is None:
        return array
    if array.ndim == 1 and b.facts.prove(contiguity(b, array, [0])):
        return array.view(axes(1), array.shape)
    return _view_or_copy(b, array, contiguity(b, array, range(array.ndim)), [array.size], [ONE], [1])


def as_vector(b: Builder, value: Value) -> ArrayValue:
    """The value itself if it is a vector, whatever its stride, and otherwise its elements in C's order."""
    return value if isinstance(value, ArrayValue) and value.ndim == 1 else ravel(b, value)


def along_axis(b: Builder, value: Value, axis: Value) -> tuple[ArrayValue, int]:
    """The array and the axis of a function that works along one axis, or along all elements if `axis` is None."""
    array = atleast_1d(b, value)
    return (as_vector(b, array), 0) if axis is None else (array, to_axis(b, axis, array.ndim))


@replaces("flatten")
def flatten(b: Builder, a: Value, order: Value = "C") -> ArrayValue:
    array = _in_order(b, as_array(b, a), order)
    return _copy_as(b, array, [array.size])


def set_shape(b: Builder, array: ArrayValue, shape: Value) -> None:
    """Assign to `array.shape`, which every name of the array sees."""
    if array.region != b.region:
        raise Refusal("assigning to the shape of an array from elsewhere", "write `a = a.reshape(...)`")
    target = _complete_shape(b, array, to_shape(b, listed(b, shape)))
    if not b.facts.assume(contiguity(b, array, range(array.ndim)), essential=True):
        raise Refusal("assigning to the shape of a strided array", "write `a = a.reshape(...)`")
    view = _rebound_densely(b, array, target)
    b.will_change(array)
    array.shape, array.ranks, array.selection = view.shape, view.ranks, None
    array.memlet, array.data = view.stored


def regrouped(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> ArrayValue:
    """A reshape to a shape that is known to fit, for callers that do not care whether it is a view."""
    if view := _with_unit_axes(b, arrays.stored(b, array), shape):
        return view
    if not array.part and b.facts.prove(contiguity(b, array, range(array.ndim))):
        return _rebound_densely(b, array, shape)
    return _copy_as(b, array, shape)


def as_line(b: Builder, source: ArrayValue) -> ArrayValue | None:
    """The elements in C's order as a vector, if that takes no copy."""
    if arrays.stored(b, source).ndim == 1:
        return source
    is_dense = source.ndim > 1 and b.facts.prove(contiguity(b, source, range(source.ndim)))
    return regrouped(b, source, [source.size]) if is_dense else None


def merged_axes(b: Builder, array: ArrayValue, groups: Sequence[Sequence[int]]) -> ArrayValue:
    """The array with one axis for each group of its axes: a view where the strides are sure to allow it."""
    shape = [product(array.shape[k] for k in group) for group in groups]
    arranged = permuted(b, array, list(chain(*groups)))
    if view := _with_unit_axes(b, arranged, shape):
        return view
    long = _long_axes(b, array.shape)
    runs = [[(array.shape[k], array.strides[k]) for k in group if k in long] for group in groups]
    if array.part or not all(is_dense_run(b, run) for run in runs):
        return _copy_as(b, arranged, shape)
    ranks = [max((array.ranks[k] for k in group), default=0) for group in groups]
    return _rebound(b, arranged, shape, [run[-1][1] if run else ONE for run in runs], ranks)


def _in_order(b: Builder, array: ArrayValue, order: Value) -> ArrayValue:
    """The view whose elements in C's order are the array's in the given `order`."""
    if order in ("C", None):
        return array
    return permuted(b, array, array.order if order == "K" else axis_order(b, order, array, array.ndim))


def _complete_shape(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> list[Index]:
    """The shape with its negative extent worked out. Raises where it does not hold the array's elements."""
    size, target = b.facts.canonical(array.size), list(shape)
    unknown = [axis for axis, extent in enumerate(shape) if b.facts.decide(at_most(0, extent)) is False]
    if len(unknown) > 1:
        b.fail(ValueError, "can only specify one unknown dimension")
    for axis, extent in enumerate(shape):
        if axis not in unknown:
            check_python_agrees(b, at_most(0, extent), "an extent of a reshape is negative")
    arrays.check_size(b, *(extent for axis, extent in enumerate(shape) if axis not in unknown))
    message = "cannot reshape an array of size {} into the given shape"
    if unknown:
        known = product(extent for axis, extent in enumerate(shape) if axis not in unknown)
        b.check(compare("not_equal", known, 0), ValueError, message, size)
        quotient = operation("floor_divide", INT64, index_value(size), index_value(known))
        target[unknown[0]] = size.exact_quotient(known) or b.index(quotient, "extent", EXTENT_RANGE)
    b.check(equal(product(target), size), ValueError, message, size)
    return target


def _long_axes(b: Builder, shape: Sequence[Index]) -> list[int]:
    """The axes that may have other than one element."""
    return [axis for axis, extent in enumerate(shape) if b.facts.canonical(extent) is not ONE]


def _with_unit_axes(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> ArrayValue | None:
    """The view, if the two shapes differ only in axes of one element."""
    old, new = _long_axes(b, array.shape), _long_axes(b, shape)
    if [b.facts.canonical(array.shape[axis]) for axis in old] != [b.facts.canonical(shape[axis]) for axis in new]:
        return None
    moved = {before: axes(len(shape))[after] for before, after in zip(old, new, strict=True)}
    return array.view([moved.get(axis, ZERO) for axis in range(array.ndim)], shape)


def _reshaped(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> ArrayValue:
    """The array in another shape: a view wherever NumPy gives one, and otherwise a copy."""
    if view := _with_unit_axes(b, arrays.stored(b, array), shape):
        return view
    old, new = _long_axes(b, array.shape), _long_axes(b, shape)
    conditions, strides, ranks = [], [ONE] * len(shape), [0] * len(shape)
    groups = _matching_groups(b, [array.shape[axis] for axis in old], [shape[axis] for axis in new])
    for before, after in groups:
        step, holds = _even_step(b, [(array.shape[old[k]], array.strides[old[k]]) for k in before])
        if len(before) > 1 and len(after) > 1 and not b.facts.assume(holds, essential=True):
            _require_no_partial_view(b, [array.shape[old[k]] for k in before], [shape[new[k]] for k in after])
        conditions.append(holds)
        rank = max((array.ranks[old[k]] for k in before), default=1)
        for place, k in enumerate(reversed(after)):
            strides[new[k]], step = step, step * shape[new[k]]
            ranks[new[k]] = rank and rank * len(shape) + place
    return _view_or_copy(b, array, any_of(all_of(*conditions), equal(array.size, 0)), shape, strides, ranks)


def _matching_groups(b: Builder, old: Sequence[Index], new: Sequence[Index]) -> list[tuple[range, range]]:
    """The shortest runs of old and of new axes that hold equally many elements."""
    groups, start = [], (0, 0)
    for i in range(1, len(old)):
        for j in range(start[1] + 1, len(new)):
            if b.facts.are_equal(product(old[start[0] : i]), product(new[start[1] : j])):
                groups.append((range(start[0], i), range(start[1], j)))
                start = (i, j)
                break
    return [*groups, (range(start[0], len(old)), range(start[1], len(new)))]


def _require_no_partial_view(b: Builder, old: Sequence[Index], new: Sequence[Index]) -> None:
    """Leave the call to Python where the axes fall into smaller groups at run time: NumPy may then find a view."""
    splits = (equal(product(old[:i]), product(new[:j])) for i in range(1, len(old)) for j in range(1, len(new)))
    check_python_agrees(b, negation(any_of(*splits)), "a reshape of a strided array may be a view")


def _even_step(b: Builder, dimensions: Sequence[tuple[Index, Index]]) -> tuple[Index, Expr]:
    """The stride of several axes taken as one, and the condition under which they have one."""
    if not dimensions:
        return ONE, TRUE
    step = dimensions[0][1]
    for extent, stride in dimensions[1:]:
        step = stride if is_dense_run(b, dimensions) else choose(b, compare("not_equal", extent, 1), stride, step)
    expected, conditions = step, []
    for extent, stride in reversed(dimensions):
        conditions.append(any_of(equal(b.facts.canonical(stride), b.facts.canonical(expected)), equal(extent, 1)))
        expected *= extent
    return step, all_of(*conditions)


def is_dense_run(b: Builder, dimensions: Sequence[tuple[Index, Index]]) -> bool:
    """Whether these pairs of an extent and a stride, slowest first, are certain to step evenly as one axis."""
    return all(b.facts.canonical(outer[1] - inner[0] * inner[1]) is ZERO for outer, inner in pairwise(dimensions))


def _view_or_copy(
    b: Builder, array: ArrayValue, is_view: Expr, shape: Sequence[Index], strides: Sequence[Index], ranks: Sequence[int]
) -> ArrayValue:
    """The view with these strides where `is_view` holds, and otherwise a copy."""
    view = partial(_rebound, b, array, shape, strides, ranks)
    if b.facts.assume(is_view, essential=True):
        return view()
    # The view and the copy may differ in layout. The result is then a choice of two arrays.
    return cast(ArrayValue, conditional(b, is_view, view, partial(_copy_as, b, array, shape)))


def _rebound(
    b: Builder, array: ArrayValue, shape: Sequence[Index], strides: Sequence[Index], ranks: Sequence[int]
) -> ArrayValue:
    """A view of the array's memory through a new reference, which has a shape and strides of its own."""
    memlet, old = array.stored
    data = Reference(old.dtype, tuple(shape), tuple(strides))
    bound = b.bind(data, memlet.first(), b.aliases.sharing(memlet.container))
    return replace(
        array, shape=data.shape, ranks=tuple(ranks), memlet=bound, data=data, selection=None, region=b.region
    )


def _rebound_densely(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> ArrayValue:
    """A view in another shape of an array that is dense in C's order."""
    rows = range(len(shape))
    return _rebound(b, array, shape, dense_strides(shape, rows), ranks_of(rows, shape))


def _copy_as(b: Builder, array: ArrayValue, shape: Sequence[Index]) -> ArrayValue:
    """A copy of the elements in C's order, in another shape."""
    copy = arrays.stored(b, c_ordered(b, array))
    return copy if copy.shape == tuple(shape) else _rebound_densely(b, copy, shape)
