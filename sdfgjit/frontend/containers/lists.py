"""The operations of native lists and deques."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfgjit.frontend.containers import members
from sdfgjit.frontend.containers.members import Field
from sdfgjit.frontend.containers.series import Deque, List, Series
from sdfgjit.frontend.containers.steps import (
    MOST_MEMBERS,
    counting,
    position,
    register,
    repeating,
)
from sdfgjit.frontend.containers.storage import Container, Layout, load_row, row_at, store_row
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.scalars import check_python_agrees, is_integer, to_constant, to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import indexing
from sdfgjit.ir.expr import (
    INT64,
    Expr,
    all_of,
    at_most,
    compare,
    index_value,
    select,
)
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum


def position_of(b: Builder, key: Value, length: Index, message: str) -> Index:
    """The position that an index names. The program raises if there is none."""
    if not all(map(is_integer, v.possibilities(key))):
        raise v.unsupported(f"{v.describe(key)} as an index into a list")
    index = to_index(b, key)
    if b.facts.prove(at_most(index, -1)):
        index += length
    elif not b.facts.prove(at_most(0, index)):
        index = b.load_index(select(compare("less", index, 0), index_value(index + length), index_value(index)))
    b.check(all_of(at_most(0, index), compare("less", index, length)), IndexError, message)
    return index


def _clamped(b: Builder, bound: Value, length: Index, least: int = 0) -> Index:
    """The position that a bound of a slice names, from `least` up to `length + least`."""
    if not all(map(is_integer, v.possibilities(bound))):
        raise v.unsupported(f"{v.describe(bound)} as the bound of a slice")
    index = to_index(b, bound)
    from_end, from_start = maximum(minimum(index, 0) + length, least), minimum(index, length + least)
    chosen = select(compare("less", index, 0), index_value(from_end), index_value(from_start))
    return b.load_index(chosen, "bound", (least, MOST_MEMBERS))


def _span(b: Builder, key: slice, length: Index) -> tuple[Index, Index, int]:
    """The first position, the number of members and the step of a slice."""
    step = 1 if key.step is None else to_constant(b, key.step, "the step of a slice of a list")
    if step == 0:
        b.fail(ValueError, "slice step cannot be zero")
    least, ends = (0, (ZERO, length)) if step > 0 else (-1, (length - 1, as_index(-1)))
    bounds = zip((key.start, key.stop), ends, strict=True)
    first, stop = (end if bound is None else _clamped(b, bound, length, least) for bound, end in bounds)
    distance = stop - first if step > 0 else first - stop
    return first, position(b, index_value(maximum((distance + abs(step) - 1) // abs(step), 0))), step


def _name(series: Series) -> str:
    return "list" if isinstance(series, List) else "deque"


@lowers(Container, len)
def _length(b: Builder, container: Container) -> Value:
    return v.integer(container.size())


def _indices(b: Builder, array: Any, key: Any) -> ArrayValue:
    """The index array that a list of integers stands for."""
    member = key.read().member
    are_integers = isinstance(member, Field) and all(issubclass(x, (int, np.signedinteger)) for x in member.classes)
    if not (isinstance(array, ArrayValue) and are_integers and bool not in member.classes):
        raise v.unsupported(f"{v.describe(key)} as an index")
    indices: ArrayValue = key.as_array(b, INT64)
    return indices


@lowers(Series, operator.getitem)
def _item(b: Builder, series: Any, key: Value) -> Value:
    if not isinstance(series, Series):
        return indexing.get_item(b, series, _indices(b, series, key))
    start, length = series.extent()
    if isinstance(key, slice) and isinstance(series, List):
        first, count, step = _span(b, key, length)
        return copy_of(b, series, start + first, count, step)
    return series.member_at(start + position_of(b, key, length, f"{_name(series)} index out of range"))


@lowers(Series, operator.setitem)
def _store(b: Builder, series: Any, key: Value, value: Value) -> Value:
    if not isinstance(series, Series):
        if not isinstance(key, Series):
            return NotImplemented
        indexing.set_item(b, series, _indices(b, series, key), value)
        return None
    if isinstance(key, slice):
        series.give_up()
    row, (start, length) = series.row_for(value), series.extent()
    message = "list assignment index out of range" if isinstance(series, List) else "deque index out of range"
    place = start + position_of(b, key, length, message)
    series.change()
    store_row(b, series.buffers, place, row)
    return None


@lowers(Series, operator.delitem)
def _delete(b: Builder, series: Series, key: Value) -> None:
    length = series.size()
    if isinstance(key, slice) and key.step is None and isinstance(series, List):
        series.remove(*_span(b, key, length)[:2])
    else:
        message = "list assignment index out of range" if isinstance(series, List) else "deque index out of range"
        series.remove(position_of(b, key, length, message), ONE)


def copy_of(b: Builder, source: Series, first: Index, count: Index, step: int = 1) -> List:
    """A new list of `count` members of another, from the place `first` on."""
    made = List(b, Layout(source.read().member))
    made.push_range(source, first, count, step)
    return made


@lowers(List, "copy")
@lowers(Series, list)
def _copy(b: Builder, series: Series, /) -> Value:
    return copy_of(b, series, *series.extent())


@lowers(Series, "append")
def append(b: Builder, series: Series, value: Value, /) -> None:
    series.push(series.row_for(value))
    if isinstance(series, Deque):
        series.trim(at_front=True)


@lowers(Deque, "appendleft")
def _append_left(b: Builder, series: Deque, value: Value, /) -> None:
    row = series.row_for(value)
    series.resize()
    series.make_room(ONE, at_front=True)
    start, length = series.extent()
    store_row(b, series.buffers, start - 1, row)
    series.start.set(b, start - 1)
    series.length.set(b, length + 1)
    series.trim(at_front=False)


@lowers(List, "insert")
def insert(b: Builder, series: List, index: Value, value: Value, /) -> None:
    row, place = series.row_for(value), _clamped(b, index, series.size())
    last = series.push(row)
    start = series.start.get(b)
    with counting(b, last - place) as k:
        store_row(b, series.buffers, start + last - k, row_at(series.buffers, start + last - k - 1))
    store_row(b, series.buffers, start + place, row)


@lowers(List, "pop")
def _pop(b: Builder, series: Series, index: Value = -1, /, empty: str = "pop from empty list") -> Value:
    start, length = series.extent()
    b.check(at_most(1, length), IndexError, empty)
    place = position_of(b, index, length, "pop index out of range")
    member = series.member_at(start + place)
    if place is length - 1:
        series.resize()
        series.length.set(b, place)
    else:
        series.remove(place, ONE)
    return member


lowers(Deque, "pop")(lambda b, series, /: _pop(b, series, -1, "pop from an empty deque"))
lowers(Deque, "popleft")(lambda b, series, /: _pop(b, series, 0, "pop from an empty deque"))


@lowers(Series, "clear")
def _clear(b: Builder, series: Series, /) -> None:
    series.resize()
    series.length.set(b, 0)


def _append_all(series: Any, iterable: Any) -> None:
    for member in iterable:
        series.append(member)


@lowers(Series, "extend")
def extend(b: Builder, series: Series, iterable: Value, /) -> None:
    if iterable is series and isinstance(series, List):  # Its members may move as it grows.
        iterable = List(b, role="copy")
        iterable.push_range(series, *series.extent())
    if isinstance(iterable, Series) and isinstance(series, List):
        series.push_range(iterable, *iterable.extent())
    elif type(iterable) in (tuple, v.TracedList) and isinstance(series, List):
        fill(b, series, v.members(iterable), ONE)
    else:
        b.trace_call(_append_all, series, iterable)


def fill(b: Builder, series: List, values: Sequence[Value], times: Index) -> None:
    """Add these values, so many times over."""
    for value in values:
        series.widen(Layout(series.type_for(value)))
    if rows := [series.row_for(value) for value in values]:
        series.resize()
        series.make_room(times * len(rows), is_exact=times is not ONE)
        start, length = series.extent()
        with counting(b, times) as k:
            for offset, row in enumerate(rows):
                store_row(b, series.buffers, start + length + k * len(rows) + offset, row)
        series.length.set(b, length + times * len(rows))


@lowers(Series, operator.iadd)
def _extend_in_place(b: Builder, series: Any, iterable: Value) -> Value:
    # An array would add itself to the list.
    if not (isinstance(series, Series) and isinstance(iterable, (NativeValue, tuple, list, v.Range))):
        return NotImplemented
    extend(b, series, iterable)
    return series


@lowers(List, operator.add)
def _concatenation(b: Builder, left: Value, right: Value) -> Value:
    if not all(v.class_of(each) is list and not v.is_opaque(each) for each in (left, right)):
        return NotImplemented
    made = List(b)
    for part in (left, right):
        kinds = [part.read().member] if isinstance(part, List) else map(made.type_for, v.members(part))
        for kind in kinds:
            made.widen(Layout(kind))
    extend(b, made, left)
    extend(b, made, right)
    return made


@lowers(Series, "reverse")
def _reverse(b: Builder, series: Series, /) -> None:
    start, length = series.extent()
    series.resize() if isinstance(series, Deque) else series.change()
    with counting(b, length // 2) as k:
        places = start + k, start + length - 1 - k
        for place, row in zip(places[::-1], [load_row(b, series.buffers, x) for x in places], strict=True):
            store_row(b, series.buffers, place, row)


@lowers(Series, reversed)
def _reversed(b: Builder, series: Series, /) -> Value:
    return series.items(b, is_reversed=True)


def _search(b: Builder, series: Series, value: Value) -> tuple[Index, Expr]:
    """The position of the first member that equals the value, and the condition that there is one."""
    row, (start, length), cursor = series.probe(value), series.extent(), register(b, "cursor", 0)
    if row and (member := series.layout.member):
        with repeating(b) as leave_if:
            k = cursor.get(b)
            leave_if(at_most(length, k))
            leave_if(members.are_equal(member, row_at(series.buffers, start + k), row))
            cursor.set(b, k + 1)
    found = cursor.get(b)
    return found, compare("less", found, length)


@lowers(Series, operator.contains)
def _contains(b: Builder, series: Value, value: Value) -> Value:
    if not isinstance(series, Series):
        raise v.unsupported("looking for a native list")
    return v.number(bool, _search(b, series, value)[1])


@lowers(Series, "index")
def _index(b: Builder, series: Series, value: Value, /) -> Value:
    place, is_found = _search(b, series, value)
    check_python_agrees(b, is_found, "the value is not in the list")
    return v.integer(place)


@lowers(Series, "remove")
def _remove(b: Builder, series: Series, value: Value, /) -> None:
    series.remove(to_index(b, _index(b, series, value)), ONE)


@lowers(Series, "count")
def _count(b: Builder, series: Series, value: Value, /) -> Value:
    row, (start, length), total = series.probe(value), series.extent(), register(b, "total", 0)
    if row and (member := series.layout.member):
        with counting(b, length) as k, b.when(members.are_equal(member, row_at(series.buffers, start + k), row)):
            total.set(b, total.get(b) + 1)
    return v.integer(total.get(b))
