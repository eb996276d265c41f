"""Reading and writing through any index: basic, boolean or integer arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.bitmasks import CountedMask
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.registry import member, replaces
from sdfgjit.frontend.core.scalars import is_integer, to_dtype
from sdfgjit.frontend.core.values import ArrayValue, Element, Position, Selection, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, c_ordered, copied, spread
from sdfgjit.frontend.numpy.shapes import along_axis, as_vector
from sdfgjit.frontend.numpy.slicing import OUT_OF_BOUNDS, basic_view, smaller, wrapped
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, INT64, TRUE, Expr, all_of, at_most, cast, compare, equal, index_value, operation
from sdfgjit.ir.index import ONE, ZERO, Index, product
from sdfgjit.ir.memlet import axes
from sdfgjit.ir.operations import REDUCTIONS

EVERYTHING = slice(None)


class _Gather(NamedTuple):
    """An index with arrays: the result's shape and layout, and where in `base` each of its elements is."""

    base: ArrayValue
    shape: tuple[Index, ...]
    order: tuple[int, ...]
    locate: Callable[[Position], Position]


def get_item(b: Builder, array: ArrayValue, key: Value) -> Value:
    """`array[key]`: a scalar, a view, or for an index with arrays a deferred copy."""
    items, is_element = _normalized(b, array, key)
    if mask := _full_mask(b, array, items):
        return select_where(b, mask, array.dtype, arrays.reader(b, array))
    if not any(isinstance(item, ArrayValue) for item in items):
        view = basic_view(b, arrays.stored(b, array), items)
        if view.shape and any(isinstance(item, ArrayValue) for item in _entries(key)):
            # An integer that comes as an array without axes still asks for a copy.
            return copied(b, view)
        view.region = b.region
        return arrays.scalar_or_array(b, view) if is_element else view
    return _gathered(b, _gather(b, array, items))


def _gathered(b: Builder, gather: _Gather) -> ArrayValue:
    """The deferred array of the elements that an index with arrays picks."""
    element = gather.base.reader()
    return arrays.deferred(b, gather.base.dtype, gather.shape, lambda at: element(gather.locate(at)), gather.order)


def set_item(b: Builder, array: ArrayValue, key: Value, value: Value) -> None:
    """`array[key] = value`."""
    arrays.check_writeable(b, array)
    items, is_element = _normalized(b, array, key)
    if mask := _full_mask(b, array, items):
        _set_where(b, array, mask, value)
    elif any(isinstance(item, ArrayValue) for item in items):
        _scatter(b, _gather(b, array, items, for_writing=True), value)
    else:
        target = basic_view(b, arrays.stored(b, array), items)
        if is_element and (isinstance(value, (tuple, list)) or v.class_of(value) is list):
            raise UnsupportedError("assigning a sequence to one element", "assign a number")
        if is_element and isinstance(value, ArrayValue) and value.shape:
            b.fail(ValueError, "setting an array element with a sequence.")
        if target.dtype.kind in "iu" and isinstance(value, (tuple, list)) and _spells_out(b, value, target.shape):
            # NumPy stores each number as it converts it, so those before one that does not fit stay.
            for position, each in enumerate(value):
                set_item(b, target, position, each)
        else:
            arrays.overwrite(b, target, _source(b, value, target.dtype, target.shape, checked=True))


def _spells_out(b: Builder, value: Value, shape: Sequence[Index]) -> bool:
    """Whether nested sequences have one number for each element of the shape."""
    if not (shape and isinstance(value, (tuple, list))):
        return not shape and is_numeric(value)
    return all(_spells_out(b, each, shape[1:]) for each in value) and b.facts.assume(equal(shape[0], len(value)))


def _source(b: Builder, value: Value, dtype: DType, shape: Sequence[Index], checked: bool = False) -> Element:
    """The elements of an assigned value, broadcast to a shape. With `checked`, a NumPy integer must fit the dtype."""
    if is_numeric(value):
        expr = to_dtype(b, value, dtype, checked)
        return arrays.everywhere(b.materialize(expr) if shape or b.is_fixed(expr) else expr)
    return spread(b, as_array(b, value, dtype), shape)


def _entries(key: Value) -> tuple[Value, ...]:
    """The members of a subscript."""
    return key if isinstance(key, tuple) else (key,)


def _index_item(b: Builder, item: Value) -> Value:
    """One member of a subscript: None, the ellipsis, a slice, an integer, or an integer or boolean array with axes."""
    if isinstance(item, (list, tuple, v.Range)):
        item = as_array(b, item, INT64 if isinstance(item, v.Range) or not item else None)
    elif isinstance(item, NativeValue) and item.python_class is list:
        item = _listed_indices(b, item)
    if isinstance(item, ArrayValue):
        item = arrays.scalar_or_array(b, item)
    if v.kind_of(item) in (bool, np.bool_):
        raise UnsupportedError("a single boolean as an index", "use an `if`, or convert it with int()")
    if item is None or item is Ellipsis or isinstance(item, slice) or is_integer(item):
        return item
    if isinstance(item, ArrayValue) and item.dtype.kind in "biu":
        return item
    if not (v.is_number(item) or isinstance(item, (ArrayValue, str))):
        raise UnsupportedError(f"{v.describe(item)} as an index", "use integers, slices or arrays")
    b.fail(IndexError, "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")


def _listed_indices(b: Builder, members: NativeValue) -> ArrayValue:
    """The array for a native list in a subscript. An empty list is a valid index, whatever its members would be."""
    items = members.items(b)
    sample: Value = 0
    with b.into(), suppress(Unreachable):  # Only its type is wanted, and a list that is always empty has none.
        sample = items.item(b.counter("k", ZERO, items.length))
    if all(v.kind_of(each) in (int, np.int64) for each in v.possibilities(sample)):
        return as_array(b, members, INT64)
    indices = as_array(b, members)
    if indices.dtype.kind not in "biu":
        raise UnsupportedError("a list of floats as an index", "use integers")
    return indices


def _normalized(b: Builder, array: ArrayValue, key: Value) -> tuple[list[Value], bool]:
    """The key without ellipsis or lists, and whether it names one element."""
    items = [_index_item(b, item) for item in _entries(key)]
    used = sum(map(_axes_used, items))
    dots = [position for position, item in enumerate(items) if item is Ellipsis]
    if used > array.ndim or len(dots) > 1:
        b.fail(IndexError, f"too many indices for a {array.ndim}-dimensional array, or more than one ellipsis")
    is_element = len(items) == array.ndim and all(map(is_integer, items))
    place = dots[0] if dots else len(items)
    if dots and used == array.ndim and 0 < place < len(items) - 1 and any(isinstance(i, ArrayValue) for i in items):
        raise UnsupportedError("an empty ellipsis between index arrays", "remove the ellipsis")
    items[place : place + 1] = [EVERYTHING] * (array.ndim - used)
    return items, is_element


def _axes_used(item: Value) -> int:
    """The number of the array's axes that a member of a subscript stands for."""
    if isinstance(item, ArrayValue) and item.dtype == BOOL:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


# Masks


def _full_mask(b: Builder, array: ArrayValue, items: Sequence[Value]) -> ArrayValue | None:
    """The mask, if the subscript is one boolean array with all the array's axes."""
    if len(items) == 1 and isinstance(mask := items[0], ArrayValue) and mask.dtype == BOOL:
        _check_mask_shape(b, mask, array.shape)
        return mask
    return None


def _check_mask_shape(b: Builder, mask: ArrayValue, shape: Sequence[Index]) -> None:
    for own, wanted in zip(mask.shape, shape, strict=False):
        arrays.check_extents_equal(b, own, wanted, "a boolean index of size {} is on an axis of size {}", IndexError)


def _identity(b: Builder, mask: ArrayValue) -> object:
    """A key that is equal for two masks only if their elements are."""
    element = arrays.reader(b, mask)
    with b.into() as draft:
        expr = element(axes(mask.ndim))
    if draft:
        return mask, b.deferred.epoch
    return expr, tuple(map(b.facts.canonical, mask.shape)), arrays.version(b, expr)


def select_where(b: Builder, mask: ArrayValue, dtype: DType, element: Element) -> ArrayValue:
    """The deferred vector of the elements that a mask keeps. Equal masks are counted only once."""
    identity = _identity(b, mask)
    if not b.recall(identity):
        with b.into():
            is_costly = arrays.is_costly(arrays.reader(b, mask)(axes(mask.ndim)))
        # Vector and scalar code may round an elementary function differently, so it is evaluated only once.
        keep = arrays.reader(b, arrays.stored(b, arrays.converted(b, mask, BOOL), "mask") if is_costly else mask)
        b.remember(identity, CountedMask(b, identity, mask.shape, mask.order, keep))
    counted = b.recall(identity)
    selection = Selection(mask.shape, counted.keep, element, counted, b.deferred.epoch)
    return arrays.selected(b, dtype, counted.count, selection)


def _set_where(b: Builder, array: ArrayValue, mask: ArrayValue, value: Value) -> None:
    """`array[mask] = value`.

    A number, or what the same mask has selected, is stored under the mask, without compaction.
    """
    keep = arrays.reader(b, mask)
    selection = arrays.selection_of(b, value) if isinstance(value, ArrayValue) else None
    if selection and isinstance(selection.mask, CountedMask) and selection.mask.identity == _identity(b, mask):
        arrays.overwrite(b, array, selection.element, keep)
        return
    value = value if is_numeric(value) else as_array(b, value, array.dtype)
    if not isinstance(value, ArrayValue) or not value.shape:
        arrays.overwrite(b, array, _source(b, value, array.dtype, array.shape), keep)
    elif value.ndim > 1:
        b.fail(TypeError, "boolean array indexing assignment requires a 0 or 1-dimensional input")
    else:
        _scatter(b, _gather(b, array, [mask], for_writing=True), value)


@replaces(np.nonzero, "nonzero")
def nonzero(b: Builder, a: Value) -> tuple[ArrayValue, ...]:
    mask = as_array(b, a)
    if not mask.shape:
        b.fail(ValueError, "Calling nonzero on 0d arrays is not allowed.")
    mask = mask if mask.dtype == BOOL else arrays.converted(b, mask, BOOL)
    return tuple(select_where(b, mask, INT64, partial(_coordinate, k)) for k in range(mask.ndim))


def _coordinate(axis: int, position: Position) -> Expr:
    return index_value(position[axis])


@replaces(np.where)
def where(b: Builder, condition: Value, /, *choices: Value) -> Value:
    if len(choices) not in (0, 2):
        b.fail(ValueError, "either both or neither of x and y should be given")
    return ufuncs.where(b, condition, *choices) if choices else nonzero(b, condition)


# Integer arrays


def _gather(
    b: Builder, array: ArrayValue, items: Sequence[Value], for_writing: bool = False, repeats: Index = ONE
) -> _Gather:
    """Resolve a subscript that has arrays, and check their bounds.

    The index arrays broadcast to one block of axes. It stands where the first of them does if they are adjacent, and
    otherwise in front. With `for_writing`, an index that may share the array's memory is copied. The indices are not
    checked if `repeats` is zero.
    """
    arrays.stored(b, array)
    basic: list[Value] = []
    given: dict[int, tuple[ArrayValue, bool]] = {}  # By axis of the basic view; positions from a mask need no check.
    axis = kept = 0
    for item in items:
        if isinstance(item, ArrayValue):
            is_mask = item.dtype == BOOL
            if is_mask:
                _check_mask_shape(b, item, array.shape[axis:])
            for index in nonzero(b, item) if is_mask else (item,):
                given[kept] = (index, is_mask)
                basic.append(EVERYTHING)
                kept += 1
        else:
            basic.append(item)
            kept += 0 if is_integer(item) else 1
        axis += _axes_used(item)
    base = basic_view(b, array, basic)
    block = arrays.broadcast_shape(b, [index.shape for index, _ in given.values()], IndexError)
    readers = {}
    for axis, (index, is_trusted) in given.items():
        if not is_trusted:
            arrays.stored(b, index)
            # An index that is broadcast against an empty one is never used.
            is_used = at_most(1, product(block) * repeats)
            with b.when(TRUE if (index.shape == block and repeats is ONE) or b.facts.assume(is_used) else is_used):
                _check_in_bounds(b, index, base.shape[axis])
        if for_writing and arrays.stored(b, index).container in b.aliases.sharing(array.container):
            index = arrays.stored(b, copied(b, index))
        readers[axis] = arrays.broadcast_reader(b, index, block), is_trusted or index.dtype.kind == "u"
    fancy = [k for k, item in enumerate(items) if isinstance(item, ArrayValue) or is_integer(item)]
    place = min(given) if fancy[-1] - fancy[0] == len(fancy) - 1 else 0
    rest = [axis for axis in range(base.ndim) if axis not in given]
    result_axis = {axis: k if k < place else k + len(block) for k, axis in enumerate(rest)}

    def locate(position: Position) -> Position:
        found = {axis: position[k] for axis, k in result_axis.items()}
        for axis, (read, is_forward) in readers.items():
            index = cast(read(position[place : place + len(block)]), INT64)
            index = index if is_forward else wrapped(index, base.shape[axis])
            found[axis] = b.load_index(index, "position", EXTENT_RANGE)
        return [found[axis] for axis in range(base.ndim)]

    extents = [base.shape[axis] for axis in rest]
    # The indices pass their layout on only if they pick single elements.
    picks_elements = b.facts.canonical(product(extents)) is ONE
    block_order = arrays.result_order(b, [index for index, _ in given.values() if picks_elements], len(block))
    order = (*(place + k for k in block_order), *(result_axis[axis] for axis in base.copy_order if axis in result_axis))
    return _Gather(base, (*extents[:place], *block, *extents[place:]), order, locate)


def _check_in_bounds(b: Builder, index: ArrayValue, extent: Index) -> None:
    """Raise `IndexError` unless every element of an index array lies within the extent, from either end."""

    def holds(element: Expr) -> Expr:
        position = cast(element, INT64)
        lowest = -extent if index.dtype.kind == "i" else ZERO
        return all_of(compare("greater_equal", position, lowest), compare("less", position, extent))

    ufuncs.check_all(b, index, holds, IndexError, OUT_OF_BOUNDS, index_value(extent))


def _detached_source(b: Builder, gather: _Gather, value: Value, dtype: DType) -> Element:
    """The values to scatter, in a form that the scatter cannot change."""
    if not is_numeric(value):
        value = as_array(b, value, dtype)
        if not value.memlet or value.memlet.container in b.aliases.sharing(gather.base.container):
            value = arrays.stored(b, copied(b, value))
    return _source(b, value, dtype, gather.shape)


def _scatter(b: Builder, gather: _Gather, value: Value) -> None:
    """Store a value through an index with arrays."""
    element = _detached_source(b, gather, value, gather.base.dtype)
    arrays.prepare_write(b, gather.base)
    # In order, so that the last of several stores to one element wins.
    with b.nest(gather.shape, kind=nodes.Loop) as position:
        arrays.store_element(b, gather.base, gather.locate(position), element(position))


@member(np.ufunc, "at")
def ufunc_at(b: Builder, ufunc: np.ufunc, a: Value, indices: Value, operand: Value = None, /) -> None:
    """`ufunc.at`. Exact integer updates commute, and so form a map with a WCR. Any others stay in order."""
    if not isinstance(a, ArrayValue) or ufunc.nin != (1 if operand is None else 2) or not ufuncs.is_lowered(ufunc):
        raise UnsupportedError(f"this form of {ufunc.__name__}.at", "give an array, indices and values")
    if not a.writeable:  # What NumPy then does depends on its version.
        raise UnsupportedError(f"{ufunc.__name__}.at on a read-only array", "pass a copy")
    items, _ = _normalized(b, a, indices)
    if any(isinstance(item, ArrayValue) for item in items):
        gather = _gather(b, a, items, for_writing=True)
    else:
        view = basic_view(b, arrays.stored(b, a), items)
        gather = _Gather(view, view.shape, view.order, lambda position: position)
    operand = as_array(b, False if operand is None else operand)
    if ufunc is np.power and np.result_type(a.dtype, operand.dtype).kind == "i":
        ufuncs.leave_at_negative_exponent(b, operand)
    element = _detached_source(b, gather, operand, operand.dtype)
    arrays.prepare_write(b, gather.base)
    is_exact = ufunc.__name__ in REDUCTIONS and a.dtype.kind in "iu" and operand.dtype.kind in "iub"
    is_exact &= operand.dtype == a.dtype or (ufunc is np.add and np.result_type(a.dtype, operand.dtype).kind != "f")
    is_exact &= not ufunc.__name__.startswith("logical")
    with b.nest(gather.shape, kind=nodes.Map if is_exact else partial(nodes.Loop, is_sum=ufunc is np.add)) as position:
        place = gather.locate(position)
        if is_exact:
            arrays.store_element(b, gather.base, place, element(position), ufunc.__name__)
        else:
            operands = gather.base.reader()(place), element(position)
            numbers = (v.number(expr.dtype.type, b.load(expr)) for expr in operands[: ufunc.nin])
            arrays.store_element(b, gather.base, place, v.expr_of(ufuncs.apply(b, ufunc, *numbers)))


def as_positions(b: Builder, value: Value) -> ArrayValue:
    """The indices for a function such as `np.take`, to which a boolean is a number."""
    index = as_array(b, value, INT64)
    if index.dtype.kind not in "biu" or index.dtype == np.uint64:
        raise UnsupportedError(f"{index.dtype} numbers as positions", "convert them with astype(int)")
    return arrays.converted(b, index, INT64) if index.dtype == BOOL else index


def confined(b: Builder, index: ArrayValue, extent: Index, mode: Value) -> ArrayValue:
    """The indices, wrapped or clipped into an axis that is not empty."""
    if mode not in ("wrap", "clip"):
        raise UnsupportedError(f"the mode {mode!r}", 'use "raise", "wrap" or "clip"')

    def kernel(k: Expr) -> Expr:
        if mode == "wrap":
            return operation("remainder", INT64, k, index_value(extent))
        return operation("maximum", INT64, operation("minimum", INT64, k, index_value(extent - 1)), index_value(0))

    return ufuncs.elementwise(b, kernel, [index], [INT64], INT64)


@replaces(np.take, "take")
def take(b: Builder, a: Value, indices: Value, axis: Value = None, out: Value = None, mode: Value = "raise") -> Value:
    source, index = as_array(b, a), as_positions(b, indices)
    source, along = along_axis(b, source, axis)
    index = index if mode == "raise" else confined(b, index, source.shape[along], mode)
    key = (EVERYTHING,) * along + (index,)
    if index.shape:
        items, _ = _normalized(b, source, key)
        taken: Value = _gathered(b, _gather(b, source, items, repeats=product(source.shape[:along])))
    else:
        taken = get_item(b, source, key)
    return ufuncs.deliver_unconverted(b, c_ordered(b, taken), out)


@replaces("fill")
def fill(b: Builder, a: Value, value: Value) -> None:
    if not isinstance(a, ArrayValue) or (not is_numeric(value) and as_array(b, value).shape):
        raise UnsupportedError("this form of fill()", "fill an array with one number")
    set_item(b, a, Ellipsis, value)


@replaces(np.fill_diagonal)
def fill_diagonal(b: Builder, a: Value, val: Value) -> None:
    if not isinstance(a, ArrayValue) or a.ndim != 2:
        raise UnsupportedError("np.fill_diagonal of anything but a matrix", "assign to `a[i, i, i]`")
    arrays.check_writeable(b, a)
    arrays.store_pending(b)
    line = arrays.stored(b, a).view(axes(1) * 2, [smaller(b, *a.shape)])
    if is_numeric(val):
        set_item(b, line, Ellipsis, val)
        return
    values = as_array(b, val, a.dtype)
    if values.memlet and values.memlet.container in b.aliases.sharing(a.container):
        raise UnsupportedError("np.fill_diagonal with values from the same matrix", "pass a copy of them")
    values = as_vector(b, values)
    read, count = arrays.reader(b, values), values.shape[0]
    if b.facts.are_equal(count, line.shape[0]):
        arrays.overwrite(b, line, read)
    else:
        # Too few values are repeated.
        with b.when(at_most(1, count)):
            arrays.overwrite(b, line, lambda at: read([at[0] % count]))
