"""Reading and writing through any index: basic, boolean or integer arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import arrays
from sdfgjit.frontend import values as v
from sdfgjit.frontend.branching import is_numeric
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.facts import EXTENT_RANGE
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.slicing import OUT_OF_BOUNDS, basic_view, wrapped
from sdfgjit.frontend.registry import replaces
from sdfgjit.frontend.scalars import is_integer, to_axis, to_dtype
from sdfgjit.frontend.values import ArrayValue, Element, Position, Selection, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, INT64, Expr, all_of, cast, compare, equal, index_value
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import axes
from sdfgjit.ir.operations import REDUCTIONS

EVERYTHING = slice(None)


@dataclass(frozen=True)
class _Gather:
    """An index with arrays: the result's shape and layout, and where in `base` each of its elements is."""

    base: ArrayValue
    shape: tuple[Index, ...]
    order: tuple[int, ...]
    locate: Callable[[Position], Position]


def get_item(b: Builder, array: ArrayValue, key: Value) -> Value:
    items, is_element = _normalized(b, array, key)
    if mask := _full_mask(b, array, items):
        return select_where(b, mask, array.dtype, arrays.reader(b, array))
    if not any(isinstance(item, ArrayValue) for item in items):
        view = basic_view(b, arrays.stored(b, array), items)
        view.region = b.region
        return arrays.scalar_or_array(b, view) if is_element else view
    gather = _gather(b, array, items)
    element = gather.base.reader()
    return arrays.deferred(b, array.dtype, gather.shape, lambda at: element(gather.locate(at)), gather.order)


def set_item(b: Builder, array: ArrayValue, key: Value, value: Value) -> None:
    if not array.writeable:
        b.fail(ValueError, "assignment destination is read-only")
    items, is_element = _normalized(b, array, key)
    if mask := _full_mask(b, array, items):
        _set_where(b, array, mask, value)
    elif any(isinstance(item, ArrayValue) for item in items):
        _scatter(b, _gather(b, array, items, for_writing=True), value)
    else:
        target = basic_view(b, arrays.stored(b, array), items)
        if is_element and isinstance(value, ArrayValue) and value.shape:
            b.fail(ValueError, "setting an array element with a sequence.")
        arrays.overwrite(b, target, _source(b, value, target.dtype, target.shape))


def _source(b: Builder, value: Value, dtype: DType, shape: Sequence[Index]) -> Element:
    if is_numeric(value):
        expr = to_dtype(b, value, dtype, checked=True)
        expr = b.settle(expr) if shape or b.is_fixed(expr) else expr
        return lambda position: expr
    source = as_array(b, value, dtype)
    arrays.check_broadcasts_to(b, source.shape, shape)
    return arrays.broadcast_reader(b, source, shape)


def _normalized(b: Builder, array: ArrayValue, key: Value) -> tuple[list[Value], bool]:
    """The key without ellipsis or lists, and whether it names one element."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, (list, tuple)):
            item = as_array(b, item, None if item else INT64)
        if v.kind_of(item) in (bool, np.bool_) or (
            isinstance(item, ArrayValue) and item.dtype == BOOL and not item.shape
        ):
            raise UnsupportedError("a single boolean as an index", "use an `if`, or convert it with int()")
        if isinstance(item, ArrayValue) and is_integer(item):
            item = arrays.scalar_or_array(b, item)
        is_basic = item is None or item is Ellipsis or isinstance(item, slice) or is_integer(item)
        if not (is_basic or (isinstance(item, ArrayValue) and item.dtype.kind in "biu")):
            if not (v.is_number(item) or isinstance(item, (ArrayValue, str))):
                raise UnsupportedError(f"{v.describe(item)} as an index", "use integers, slices or arrays")
            b.fail(IndexError, "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")
        items.append(item)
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
    if isinstance(item, ArrayValue) and item.dtype == BOOL:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


# Masks


def _full_mask(b: Builder, array: ArrayValue, items: Sequence[Value]) -> ArrayValue | None:
    if len(items) == 1 and isinstance(mask := items[0], ArrayValue) and mask.dtype == BOOL:
        _check_mask_shape(b, mask, array.shape)
        return mask
    return None


def _check_mask_shape(b: Builder, mask: ArrayValue, shape: Sequence[Index]) -> None:
    for own, wanted in zip(mask.shape, shape, strict=False):
        if not b.facts.are_equal(own, wanted):
            b.check(
                equal(own, wanted), IndexError, "a boolean index of size {} is used on an axis of size {}", own, wanted
            )


def _identity(b: Builder, mask: ArrayValue) -> object:
    """Something that is equal for two masks only if their elements are."""
    with b.into([]) as draft:
        expr = arrays.reader(b, mask)(axes(mask.ndim))
    return (mask if draft else expr), tuple(map(b.facts.canonical, mask.shape)), b.epoch


def select_where(b: Builder, mask: ArrayValue, dtype: DType, element: Element) -> ArrayValue:
    keep = arrays.reader(b, mask)
    identity = _identity(b, mask)
    count = b.recall(identity) or arrays.count_where(b, mask.shape, mask.order, keep)
    b.remember(identity, count)
    return arrays.selected(b, dtype, count, Selection(mask.shape, keep, element, identity, b.epoch))


def _set_where(b: Builder, array: ArrayValue, mask: ArrayValue, value: Value) -> None:
    keep = arrays.reader(b, mask)
    selection = arrays.selection_of(b, value) if isinstance(value, ArrayValue) else None
    if selection and selection.mask == _identity(b, mask):
        arrays.overwrite(b, array, selection.element, keep)
    elif is_numeric(value) or not as_array(b, value).shape:
        arrays.overwrite(b, array, _source(b, value, array.dtype, array.shape), keep)
    elif as_array(b, value).ndim > 1:
        b.fail(TypeError, "boolean array indexing assignment requires a 0 or 1-dimensional input")
    else:
        _scatter(b, _gather(b, array, [mask], for_writing=True), value)


@replaces(np.nonzero, "nonzero")
def nonzero(b: Builder, a: Value) -> tuple[ArrayValue, ...]:
    mask = as_array(b, a)
    if not mask.shape:
        b.fail(ValueError, "Calling nonzero on 0d arrays is not allowed.")
    mask = mask if mask.dtype == BOOL else arrays.converted(b, mask, BOOL)
    return tuple(select_where(b, mask, INT64, lambda at, k=k: index_value(at[k])) for k in range(mask.ndim))  # type: ignore[misc]


@replaces(np.where)
def where(b: Builder, condition: Value, /, *choices: Value) -> Value:
    if len(choices) not in (0, 2):
        b.fail(ValueError, "either both or neither of x and y should be given")
    return ufuncs.where(b, condition, *choices) if choices else nonzero(b, condition)


# Integer arrays


def _gather(b: Builder, array: ArrayValue, items: Sequence[Value], for_writing: bool = False) -> _Gather:
    arrays.stored(b, array)
    basic: list[Value] = []
    given: dict[int, tuple[ArrayValue, bool]] = {}  # By axis of the basic view; positions from a mask need no check.
    axis = kept = 0
    for item in items:
        if isinstance(item, ArrayValue):
            if is_mask := item.dtype == BOOL:
                _check_mask_shape(b, item, array.shape[axis:])
            for index in nonzero(b, item) if is_mask else (item,):
                given[kept] = (index, is_mask)
                basic.append(EVERYTHING)
                kept += 1
        else:
            basic.append(item)
            kept += not is_integer(item)
        axis += _axes_used(item)
    base = basic_view(b, array, basic)
    block = arrays.broadcast_shape(b, [index.shape for index, _ in given.values()], IndexError)
    readers = {}
    for axis, (index, is_trusted) in given.items():
        if not is_trusted:
            _check_in_bounds(b, index, base.shape[axis])
        if for_writing and arrays.stored(b, index).stored[0].container in b.sharing(array.stored[0].container):
            index = arrays.stored(b, arrays.converted(b, index, index.dtype))
        readers[axis] = arrays.broadcast_reader(b, index, block), is_trusted or index.dtype.kind == "u"
    fancy = [k for k, item in enumerate(items) if isinstance(item, ArrayValue) or is_integer(item)]
    place = min(given) if fancy[-1] - fancy[0] == len(fancy) - 1 else 0
    rest = [axis for axis in range(base.ndim) if axis not in given]
    result_axis = {axis: k + len(block) * (k >= place) for k, axis in enumerate(rest)}

    def locate(position: Position) -> Position:
        found = {axis: position[k] for axis, k in result_axis.items()}
        for axis, (read, is_forward) in readers.items():
            index = cast(read(position[place : place + len(block)]), INT64)
            found[axis] = b.load_index(
                index if is_forward else wrapped(index, base.shape[axis]), "position", EXTENT_RANGE
            )
        return [found[axis] for axis in range(base.ndim)]

    extents = [base.shape[axis] for axis in rest]
    block_order = v.common_order([(0,) * (len(block) - i.ndim) + i.ranks for i, _ in given.values()], len(block))
    order = (*(place + k for k in block_order), *(result_axis[axis] for axis in base.order if axis in result_axis))
    return _Gather(base, (*extents[:place], *block, *extents[place:]), order, locate)


def _check_in_bounds(b: Builder, index: ArrayValue, extent: Index) -> None:
    def holds(element: Expr) -> Expr:
        position = cast(element, INT64)
        lowest = -extent if index.dtype.kind == "i" else ZERO
        return all_of(compare("greater_equal", position, lowest), compare("less", position, extent))

    ufuncs.check_all(b, index, holds, IndexError, OUT_OF_BOUNDS, index_value(extent))


def _detached_source(b: Builder, gather: _Gather, value: Value, dtype: DType) -> Element:
    """The values to scatter, in a form that the scatter cannot change."""
    if not is_numeric(value):
        value = as_array(b, value, dtype)
        if not value.memlet or value.memlet.container in b.sharing(gather.base.stored[0].container):
            value = arrays.stored(b, arrays.converted(b, value, value.dtype))
    return _source(b, value, dtype, gather.shape)


def _scatter(b: Builder, gather: _Gather, value: Value) -> None:
    element = _detached_source(b, gather, value, gather.base.dtype)
    arrays.prepare_write(b, gather.base)
    # In order, so that the last of several stores to one element wins.
    with b.nest(gather.shape, kind=nodes.Loop) as position:
        arrays.store_element(b, gather.base, gather.locate(position), element(position))


def ufunc_at(b: Builder, ufunc: np.ufunc, a: Value, indices: Value, operand: Value = None, /) -> None:
    if not isinstance(a, ArrayValue) or operand is None or ufunc.nin != 2:
        raise UnsupportedError(f"this form of {ufunc.__name__}.at", "give an array, indices and values")
    items, _ = _normalized(b, a, indices)
    if any(isinstance(item, ArrayValue) for item in items):
        gather = _gather(b, a, items, for_writing=True)
    else:
        view = basic_view(b, arrays.stored(b, a), items)
        gather = _Gather(view, view.shape, view.order, lambda position: position)
    operand = as_array(b, operand)
    element = _detached_source(b, gather, operand, operand.dtype)
    arrays.prepare_write(b, gather.base)
    is_exact = ufunc.__name__ in REDUCTIONS and a.dtype.kind in "iu" and operand.dtype.kind in "iub"
    is_exact &= operand.dtype == a.dtype or (ufunc is np.add and np.result_type(a.dtype, operand.dtype).kind != "f")
    is_exact &= not ufunc.__name__.startswith("logical")
    with b.nest(gather.shape, kind=nodes.Map if is_exact else nodes.Loop) as position:
        place = gather.locate(position)
        if is_exact:
            arrays.store_element(b, gather.base, place, element(position), ufunc.__name__)
        else:
            old, new = (
                v.number(expr.dtype.type, b.load(expr)) for expr in (gather.base.reader()(place), element(position))
            )
            arrays.store_element(b, gather.base, place, v.expr_of(ufuncs.apply(b, ufunc, old, new)))


@replaces(np.take, "take")
def take(b: Builder, a: Value, indices: Value, axis: Value = None) -> Value:
    source = as_array(b, a)
    if axis is None and source.ndim != 1:
        raise UnsupportedError("np.take from a flattened array", "pass `axis`, or ravel() the array first")
    index = as_array(b, indices)
    index = arrays.converted(b, index, INT64) if index.dtype == BOOL else index
    taken = get_item(b, source, (EVERYTHING,) * (0 if axis is None else to_axis(b, axis, source.ndim)) + (index,))
    return arrays.converted(b, taken, taken.dtype, range(taken.ndim)) if isinstance(taken, ArrayValue) else taken


@replaces("fill")
def fill(b: Builder, a: Value, value: Value) -> None:
    set_item(b, a, Ellipsis, value)
