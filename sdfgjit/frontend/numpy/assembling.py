"""New arrays put together from blocks of others."""

from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays, scalars
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import (
    as_array,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    copied,
    listed,
    spread,
    stored_array,
    with_leading_axes,
)
from sdfgjit.frontend.numpy.shapes import along_axis, diagonal, diagonal_start, expand_dims, ravel, reshape, transpose
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import INT64, Read, all_of, at_most, cast, compare, constant, equal, index_value, operation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index
from sdfgjit.ir.memlet import axes

_MOST_ROWS = 8


def block(array: ArrayValue, spans: dict[int, tuple[Index, Index]]) -> ArrayValue:
    """The view with a (start, length) along some axes."""
    position = [own + spans[k][0] if k in spans else own for k, own in enumerate(axes(array.ndim))]
    return array.view(position, [spans[k][1] if k in spans else extent for k, extent in enumerate(array.shape)])


def _parts(b: Builder, value: Value) -> list[ArrayValue]:
    """The arrays to be joined: the members of a tuple or list, or the rows of an array."""
    if isinstance(value, ArrayValue) and value.shape:
        return _rows(b, value)
    if not isinstance(value, (tuple, list)):
        raise UnsupportedError(f"joining the members of {v.describe(value)}", "pass a list or tuple of arrays")
    if not value:
        b.fail(ValueError, "need at least one array to concatenate")
    return [as_array(b, member) for member in value]


def _rows(b: Builder, array: ArrayValue) -> list[ArrayValue]:
    """A view of each row. Their number becomes a constant of the trace, so it must be small."""
    is_few = b.facts.assume(all_of(at_most(1, array.shape[0]), at_most(array.shape[0], _MOST_ROWS)), essential=True)
    if not is_few or (count := b.facts.fix(array.shape[0])) is None:
        raise UnsupportedError("joining the many rows of an array", "reshape it")
    source, rest = arrays.stored(b, array), array.shape[1:]
    return [source.view([as_index(k), *axes(len(rest))], rest) for k in range(count)]


def _check_extents(b: Builder, parts: Sequence[ArrayValue], but: int | None) -> None:
    """Raise unless the parts have one shape, apart from the axis `but`."""
    for part in parts[1:]:
        if part.ndim != parts[0].ndim:
            b.fail(ValueError, "all the input arrays must have same number of dimensions")
        for k, (own, wanted) in enumerate(zip(part.shape, parts[0].shape, strict=True)):
            if k != but:
                arrays.check_extents_equal(b, own, wanted, "arrays with extents {} and {} cannot be joined")


def _joined_order(b: Builder, parts: Sequence[ArrayValue], along: int) -> tuple[int, ...]:
    """The axis order of a concatenation.

    It is like a ufunc's, but sorted from the other end, which puts an axis that has no say elsewhere.
    """
    mirrored = []
    for part in parts:
        # Here a broadcast axis counts as the fastest.
        ranks = [0 if b.facts.canonical(n) is ONE else rank + 1 for rank, n in zip(part.ranks, part.shape, strict=True)]
        if any(other.copy_order != part.copy_order for other in parts) and b.facts.decide(equal(part.shape[along], 1)):
            ranks[along] = 0
        mirrored.append([-rank for rank in reversed(ranks)])
    last = parts[0].ndim - 1
    return tuple(last - axis for axis in reversed(common_order(mirrored, last + 1)))


@replaces(np.concatenate)
def concatenate(b: Builder, arrays_: Value, /, axis: Value = 0, *, dtype: Value = None) -> ArrayValue:
    parts = _parts(b, arrays_)
    if axis is None:
        if any(v.kind_of(part) in v.PYTHON_DTYPES for part in v.members(arrays_)):
            raise UnsupportedError("Python numbers joined with axis=None", "use np.hstack or np.append")
        parts, axis = [ravel(b, part) for part in parts], 0
    if not parts[0].shape:
        b.fail(ValueError, "zero-dimensional arrays cannot be concatenated")
    along = scalars.to_axis(b, axis, parts[0].ndim)
    _check_extents(b, parts, along)
    shape = list(parts[0].shape)
    shape[along] = sum((part.shape[along] for part in parts), ZERO)
    dtype = scalars.to_numpy_dtype(b, np.result_type(*(part.dtype for part in parts)) if dtype is None else dtype)
    if not all(np.can_cast(part.dtype, dtype, "same_kind") for part in parts):
        b.fail(TypeError, f"cannot cast a part to {dtype}")
    out, start = b.allocate(dtype, shape, _joined_order(b, parts, along)), ZERO
    for part in parts:
        arrays.fill(b, block(out, {along: (start, part.shape[along])}), arrays.reader(b, part))
        start += part.shape[along]
    return out


@replaces(np.append)
def append(b: Builder, arr: Value, values: Value, axis: Value = None) -> ArrayValue:
    return concatenate(b, _parts(b, (arr, values)), axis)


@replaces(np.hstack)
def hstack(b: Builder, tup: Value, *, dtype: Value = None) -> ArrayValue:
    parts = [atleast_1d(b, part) for part in _parts(b, tup)]
    return concatenate(b, parts, 1 if parts[0].ndim > 1 else 0, dtype=dtype)


@replaces(np.vstack)
def vstack(b: Builder, tup: Value, *, dtype: Value = None) -> ArrayValue:
    return concatenate(b, [atleast_2d(b, part) for part in _parts(b, tup)], dtype=dtype)


@replaces(np.dstack)
def dstack(b: Builder, tup: Value) -> ArrayValue:
    return concatenate(b, [atleast_3d(b, part) for part in _parts(b, tup)], 2)


def as_column(b: Builder, array: ArrayValue) -> Value:
    """A vector or number as a matrix of one column. An array with more axes stays as it is."""
    return array if array.ndim > 1 else transpose(b, atleast_2d(b, array))


@replaces(np.column_stack)
def column_stack(b: Builder, tup: Value) -> ArrayValue:
    return concatenate(b, [as_column(b, part) for part in _parts(b, tup)], 1)


@replaces(np.stack)
def stack(b: Builder, arrays: Value, axis: Value = 0, *, dtype: Value = None) -> ArrayValue:
    parts = _parts(b, arrays)
    _check_extents(b, parts, None)
    return concatenate(b, [expand_dims(b, part, axis) for part in parts], axis, dtype=dtype)


@replaces(np.block)
def block_matrix(b: Builder, arrays: Any) -> ArrayValue:
    is_nested = isinstance(arrays, list) and any(isinstance(row, list) for row in arrays)
    rows = arrays if is_nested else [arrays]
    if not all(isinstance(row, list) and not any(isinstance(each, (tuple, list)) for each in row) for row in rows):
        raise UnsupportedError("this nesting of np.block", "give a list of arrays, or a list of such lists")
    grid = [_parts(b, row) for row in rows]
    parts = list(chain(*grid))
    # NumPy picks one of two methods by size, and only for these do they give the same result.
    if any(part.copy_order != tuple(range(part.ndim)) for part in parts):
        raise UnsupportedError("np.block of arrays that are not in C's order", "use np.concatenate")
    ndim, dtype = (
        max(2 if is_nested else 1, *(part.ndim for part in parts)),
        np.result_type(*(part.dtype for part in parts)),
    )
    if np.result_type(*(np.result_type(*(part.dtype for part in row)) for row in grid)) != dtype:
        raise UnsupportedError("np.block of these dtypes", "convert them to one dtype")
    joined = [concatenate(b, [with_leading_axes(b, part, ndim) for part in row], -1, dtype=dtype) for row in grid]
    return concatenate(b, joined, -2) if is_nested else joined[0]


@replaces(np.roll)
def roll(b: Builder, a: Value, shift: Value, axis: Value = None) -> Value:
    """`np.roll`, as a copy of each block: two for each axis that is rolled."""
    source = stored_array(b, a)
    if axis is None and source.ndim != 1:
        return reshape(b, roll(b, ravel(b, source), shift, 0), tuple(map(v.integer, source.shape)))
    shifts, along = scalars.one_or_several(listed(b, shift)), scalars.one_or_several(0 if axis is None else axis)
    if not all(map(scalars.is_integer, shifts)):
        raise UnsupportedError("np.roll by anything but integers", "convert the shift with int()")
    with b.running_python():
        pairs = np.broadcast(range(len(shifts)), range(len(along)))
    totals: dict[int, Index] = {}
    for i, j in pairs:
        k = scalars.to_axis(b, along[j], source.ndim)
        totals[k] = totals.get(k, ZERO) + scalars.to_index(b, shifts[i])
    pieces = []
    for k, total in totals.items():
        extent = source.shape[k]
        moved = b.index(operation("remainder", INT64, index_value(total), index_value(extent)), "shift", EXTENT_RANGE)
        pieces.append([(k, ZERO, moved, extent - moved), (k, extent - moved, ZERO, moved)])
    out = b.allocate(source.dtype, source.shape, source.copy_order)
    for corner in product(*pieces):
        part = block(source, {k: (start, length) for k, start, _, length in corner})
        arrays.fill(b, block(out, {k: (start, length) for k, _, start, length in corner}), part.reader())
    return out


@replaces(np.repeat, "repeat")
def repeat(b: Builder, a: Value, repeats: Value, axis: Value = None) -> ArrayValue:
    source, along = along_axis(b, a, axis)
    if not scalars.is_integer(repeats):
        return _repeat_each(b, source, as_array(b, repeats), along)
    count = scalars.to_index(b, repeats)
    b.check_extents(count)
    arrays.check_size(b, source.shape[along], count)
    element, shape = arrays.reader(b, source), list(source.shape)
    out = b.allocate(source.dtype, [*shape[:along], shape[along] * count, *shape[along + 1 :]])
    with b.nest([*shape[: along + 1], count, *shape[along + 1 :]]) as at:
        before, (own, copy), after = at[:along], at[along : along + 2], at[along + 2 :]
        arrays.store_element(b, out, [*before, own * count + copy, *after], element([*before, own, *after]))
    return out


def _repeat_each(b: Builder, source: ArrayValue, counts: ArrayValue, along: int) -> ArrayValue:
    """`np.repeat` with a count for each element. A running total says where each one's copies start."""
    if counts.ndim != 1 or not np.can_cast(counts.dtype, INT64):
        raise UnsupportedError("np.repeat with these counts", "give a vector of integers")
    extent = source.shape[along]
    count, element = spread(b, counts, [extent]), arrays.reader(b, source)
    starts, total = b.allocate(INT64, [extent + 1], hint="starts"), Read(INT64, b.variable(index_value(0), "total"))
    arrays.store_element(b, starts, [ZERO], total)
    with b.nest([extent], kind=nodes.Loop) as (k,):
        b.emit(nodes.Tasklet(total.memlet, operation("add", INT64, total, cast(count([k]), INT64))))
        arrays.store_element(b, starts, [k + 1], total)
    # A negative count, or a total that wraps around, leaves the sign bit set here.
    signs = Read(INT64, b.variable(index_value(0), "signs"))
    with b.nest([extent]) as (k,):
        bits = operation("bitwise_or", INT64, cast(count([k]), INT64), starts.reader()([k + 1]))
        b.emit(nodes.Tasklet(signs.memlet, bits, "bitwise_or"))
    is_valid = all_of(compare("greater_equal", b.load(signs), 0), compare("less", b.load(total), 2**60))
    b.check(is_valid, ValueError, "the counts of np.repeat are negative, or too large")
    before, after = source.shape[:along], source.shape[along + 1 :]
    out = b.allocate(source.dtype, [*before, b.load_index(total, "total", EXTENT_RANGE), *after])
    with b.nest([*before, extent]) as (*outer, k):
        first, last = (b.load_index(starts.reader()([place]), "start", EXTENT_RANGE) for place in (k, k + 1))
        with b.nest([last - first, *after]) as (copy, *inner):
            arrays.store_element(b, out, [*outer, first + copy, *inner], element([*outer, k, *inner]))
    return out


@replaces(np.tile)
def tile(b: Builder, A: Value, reps: Value) -> ArrayValue:
    counts = scalars.to_shape(b, listed(b, reps))
    source = with_leading_axes(b, as_array(b, A), len(counts))
    counts = (ONE,) * (source.ndim - len(counts)) + counts
    for count, extent in zip(counts, source.shape, strict=True):
        b.check_extents(count)
        arrays.check_size(b, count, extent)
    is_copy = v.number(bool, all_of(*(equal(count, 1) for count in counts)))
    if source.copy_order != tuple(range(source.ndim)) and scalars.to_flag(
        b, is_copy, "whether np.tile repeats anything"
    ):
        return copied(b, source)
    element = arrays.reader(b, source)
    out = b.allocate(source.dtype, [count * extent for count, extent in zip(counts, source.shape, strict=True)])
    with b.nest([extent for pair in zip(counts, source.shape, strict=True) for extent in pair]) as at:
        position = [copy * extent + own for copy, extent, own in zip(at[::2], source.shape, at[1::2], strict=True)]
        arrays.store_element(b, out, position, element(at[1::2]))
    return out


@replaces(np.diag)
def diag(b: Builder, a: Value, /, k: Value = 0) -> ArrayValue:
    source = as_array(b, a)
    if source.ndim == 2:
        return diagonal(b, source, k)
    if source.ndim != 1:
        b.fail(ValueError, "Input must be 1- or 2-d.")
    element, (row, column) = arrays.reader(b, source), diagonal_start(b, k)
    out = b.allocate(source.dtype, [source.shape[0] + row + column] * 2)
    arrays.fill(b, out, arrays.everywhere(constant(0, out.dtype)))
    arrays.fill(b, out.view([row + axes(1)[0], column + axes(1)[0]], source.shape), element)
    return out
