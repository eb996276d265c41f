"""Sorting, `min` and `max`, `heapq` and `bisect`, on native containers."""

import bisect
import heapq
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sdfgjit.frontend.containers import lists, members
from sdfgjit.frontend.containers.members import Field, MemberType, Row
from sdfgjit.frontend.containers.series import List
from sdfgjit.frontend.containers.steps import counting, holds_for_any, position, register, repeating
from sdfgjit.frontend.containers.storage import Buffer, Container, RowVariable, load_row, row_at, store_row
from sdfgjit.frontend.containers.tables import Dict, Set, View
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.registry import Entry
from sdfgjit.frontend.core.scalars import check_python_agrees, to_flag, to_index
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.expr import (
    FALSE,
    INT64,
    Expr,
    all_of,
    any_of,
    at_most,
    cast,
    compare,
    index_value,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ZERO, Index, minimum

# Gives the condition that one row has to come before another.
Precedes = Callable[[Row, Row], Expr]


def _order(member: MemberType, is_reversed: bool = False) -> Precedes:
    return lambda left, right: members.is_less(member, *((right, left) if is_reversed else (left, right)))


def _check_no_nan(b: Builder, series: List) -> None:
    """Have Python take over if any member has a NaN, since the result then depends on each comparison that is made."""
    (start, length), member = series.extent(), series.layout.member
    if member and any(field.dtype.kind == "f" for field in members.fields(member)):
        found = holds_for_any(b, length, lambda k: members.has_nan(member, row_at(series.buffers, start + k)))
        members.check_no_nan(b, found)


# Sorting


def _merge_sorted(
    b: Builder, rows: Callable[[Index], Row], length: Index, precedes: Precedes
) -> Callable[[Index], Row]:
    """The rows in order, by a stable merge sort. Each pass merges runs from one half of a buffer into the other."""
    halves = [Buffer.allocated(b, each.dtype, 2 * length) for each in rows(ZERO)]
    with counting(b, length) as k:
        store_row(b, halves, k, rows(k))
    run, side = register(b, "run", 1), register(b, "side", 0)
    with repeating(b) as leave_if:
        width, source, done = run.get(b), side.get(b), register(b, "done", 0)
        leave_if(at_most(length, width))
        with repeating(b) as end_pass:
            first = done.get(b)
            end_pass(at_most(length, first))
            middle, stop = (position(b, index_value(minimum(first + n * width, length))) for n in (1, 2))
            _merge(b, halves, (source + first, source + middle, source + stop), length - source + first, precedes)
            done.set(b, stop)
        run.set(b, 2 * width)
        side.set(b, length - source)
    result = side.get(b)
    return lambda k: row_at(halves, result + k)


def _merge(b: Builder, columns: Sequence[Buffer], bounds: Sequence[Index], target: Index, precedes: Precedes) -> None:
    """Merge the two runs between these bounds into the rows from `target` on, without a branch."""
    first, middle, stop = bounds
    left, right = register(b, "left", first), register(b, "right", middle)
    with counting(b, stop - first) as k:
        i, j = left.get(b), right.get(b)
        is_better = precedes(row_at(columns, minimum(j, stop - 1)), row_at(columns, minimum(i, middle - 1)))
        takes_right = b.load(any_of(at_most(middle, i), all_of(compare("less", j, stop), is_better)))
        chosen = position(b, select(takes_right, index_value(j), index_value(i)))
        store_row(b, columns, target + k, row_at(columns, chosen))
        step = position(b, cast(takes_right, INT64))
        left.set(b, i + 1 - step)
        right.set(b, j + step)


def _append_keys(keys: Any, function: Any, items: Any) -> None:
    for item in items:
        keys.append(function(item))


def _keys(b: Builder, series: List, key: Value) -> List:
    """The list of each member's key. Python shows the function an empty list, so it must not look at this one."""
    unsorted, keys = List(b, series.read(), "unsorted"), List(b, role="keys")
    unsorted.push_range(series, *series.extent())
    with series.unused():
        b.trace_call(_append_keys, keys, key, unsorted)
    return keys


@lowers(List, "sort")
def _sort(b: Builder, series: List, /, *, key: Value = None, reverse: Value = False) -> None:
    is_reversed = to_flag(b, reverse, "`reverse`")
    keys = series if key is None else _keys(b, series, key)
    _check_no_nan(b, keys)
    (start, length), first_key, member = series.extent(), keys.extent()[0], keys.layout.member
    if member is None:
        return
    width = 0 if keys is series else len(keys.buffers)

    def rows(k: Index) -> Row:
        return [*row_at(keys.buffers[:width], first_key + k), *row_at(series.buffers, start + k)]

    result = _merge_sorted(b, rows, length, _order(member, is_reversed))
    series.change()
    with counting(b, length) as k:
        store_row(b, series.buffers, start + k, result(k)[width:])


def _in_any_order(iterable: Value) -> Value:
    """What to iterate over where the order of distinct members makes no difference."""
    return View(iterable, "keys") if isinstance(iterable, Set) else iterable


def _value_of(b: Builder, table: Dict, key: Value) -> Value:
    return table.value_at(table.find(key)[0])


def _own_values(iterable: Value, key: Value) -> Value:
    """For the key function `d.get` on the keys of `d`, one that never gives None. For any other, None."""
    table = iterable.owner if isinstance(iterable, View) and iterable.name == "keys" else iterable
    if isinstance(table, Dict) and isinstance(key, v.Method) and key.owner is table:
        if isinstance(key.function, Entry) and key.function.name == "get":
            return v.Method(table, Entry("__getitem__", _value_of, takes_choices=True))
    return None


@lowers(Container, sorted)
@lowers(View, sorted)
def _sorted(b: Builder, iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    made = List(b)
    lists.extend(b, made, iterable if key is not None else _in_any_order(iterable))
    _sort(b, made, key=_own_values(iterable, key) or key, reverse=reverse)
    return made


def _extreme(is_max: bool, b: Builder, *iterables: Value, **options: Value) -> Value:
    """The value of `max` or `min` of one container. The first of equal or unordered members wins."""
    if options or len(iterables) != 1:
        return NotImplemented
    source: Any = _in_any_order(iterables[0])
    items = source.items(b)
    check_python_agrees(b, at_most(1, items.length), "the container is empty")
    member = members.type_of(items.item(ZERO))
    assert member

    def row_of(k: Index) -> Row:
        return members.converted(member, items.item(k))[:-1]

    if not isinstance(member, Field) and members.has_nan(member, row_of(ZERO)) is not FALSE:
        members.check_no_nan(b, holds_for_any(b, items.length, lambda k: members.has_nan(member, row_of(k))))
    best = RowVariable(b, row_of(ZERO))
    with counting(b, items.length) as k, b.when(_order(member, is_max)(row := row_of(k), best.current)):
        best.set(row)
    return best.value(member)


for _kind in (Container, View):
    lowers(_kind, max)(partial(_extreme, True))
    lowers(_kind, min)(partial(_extreme, False))


# Heaps. Where equal members end up can be seen, so the steps are those that `heapq` documents and takes.


def _heap_row(b: Builder, heap: Value, item: Value) -> Row:
    """The row for an item that is to go on the heap."""
    if not isinstance(heap, List):
        raise v.unsupported("a heap that is no native list")
    row = heap.row_for(item)
    if isinstance(heap.layout.member, tuple):
        members.check_no_nan(b, members.has_nan(heap.layout.member, row))
    return row


def _rise(b: Builder, heap: List, row: Row, hole: Index, top: Index) -> None:
    """Store the row at a position, or as far up towards `top` as it is less than the parents."""
    start, cursor = heap.start.get(b), register(b, "hole", hole)
    assert heap.layout.member
    with repeating(b) as leave_if:
        child = cursor.get(b)
        leave_if(at_most(child, top))
        parent = position(b, operation("right_shift", INT64, index_value(child - 1), index_value(1)))
        above = load_row(b, heap.buffers, start + parent)
        leave_if(negation(members.is_less(heap.layout.member, row, above)))
        store_row(b, heap.buffers, start + child, above)
        cursor.set(b, parent)
    store_row(b, heap.buffers, start + cursor.get(b), row)


def _sink(b: Builder, heap: List, row: Row, top: Index) -> None:
    """Put the row in place of the member at `top`: the lesser children move up, and it rises from the leaf."""
    (start, length), cursor = heap.extent(), register(b, "hole", top)
    assert heap.layout.member
    with repeating(b) as leave_if:
        parent = cursor.get(b)
        left = 2 * parent + 1
        leave_if(at_most(length, left))
        right = minimum(left + 1, length - 1)
        is_left = members.is_less(heap.layout.member, *(row_at(heap.buffers, start + k) for k in (left, right)))
        child = position(b, select(is_left, index_value(left), index_value(right)))
        store_row(b, heap.buffers, start + parent, row_at(heap.buffers, start + child))
        cursor.set(b, child)
    _rise(b, heap, row, cursor.get(b), top)


def _least(b: Builder, heap: List) -> Value:
    start, length = heap.extent()
    b.check(at_most(1, length), IndexError, "index out of range")
    return heap.member_at(start)


@lowers(List, heapq.heappush)
def _push(b: Builder, heap: List, item: Value, /) -> None:
    row = _heap_row(b, heap, item)
    _rise(b, heap, row, heap.push(row), ZERO)


@lowers(List, heapq.heappop)
def _pop(b: Builder, heap: List, /) -> Value:
    least, (start, length) = _least(b, heap), heap.extent()
    last = load_row(b, heap.buffers, start + length - 1)
    heap.resize()
    heap.length.set(b, length - 1)
    _sink(b, heap, last, ZERO)
    return least


@lowers(List, heapq.heapreplace)
def _replace(b: Builder, heap: List, item: Value, /) -> Value:
    row, least = _heap_row(b, heap, item), _least(b, heap)
    heap.change()
    _sink(b, heap, row, ZERO)
    return least


@lowers(List, heapq.heappushpop)
def _push_and_pop(b: Builder, heap: List, item: Value, /) -> Value:
    row, (start, length), member = _heap_row(b, heap, item), heap.extent(), heap.layout.member
    assert member
    least = RowVariable(b, row)
    heap.change()
    with b.when(at_most(1, length)), b.when(members.is_less(member, row_at(heap.buffers, start), row)):
        least.set(row_at(heap.buffers, start))
        _sink(b, heap, row, ZERO)
    return least.value(member)


@lowers(List, heapq.heapify)
def _heapify(b: Builder, heap: List, /) -> None:
    _check_no_nan(b, heap)
    start, length = heap.extent()
    heap.change()
    if heap.layout.member:
        with counting(b, length // 2) as k:
            top = length // 2 - 1 - k
            _sink(b, heap, load_row(b, heap.buffers, start + top), top)


# Binary search


def _bisect(is_right: bool, b: Builder, a: Value, x: Value, lo: Value = 0, hi: Value = None) -> Value:
    if not isinstance(a, List):
        raise v.unsupported("a search in anything but a native list")
    row, (start, length), member = a.probe(x), a.extent(), a.layout.member
    first, stop = to_index(b, lo), length if hi is None else to_index(b, hi)
    is_within = all_of(at_most(0, first), at_most(first, length), at_most(0, stop), at_most(stop, length))
    check_python_agrees(b, is_within, "the bounds of a search are outside the list")
    low, high = register(b, "low", first), register(b, "high", stop)
    if row and member:
        with repeating(b) as leave_if:
            below, above = low.get(b), high.get(b)
            leave_if(at_most(above, below))
            middle = position(b, index_value((below + above) // 2))
            there = row_at(a.buffers, start + middle)
            goes_up = negation(members.is_less(member, row, there)) if is_right else members.is_less(member, there, row)
            goes_up = b.load(goes_up)
            low.set(b, select(goes_up, index_value(middle + 1), index_value(below)))
            high.set(b, select(goes_up, index_value(above), index_value(middle)))
    return v.integer(low.get(b))


def _insort(is_right: bool, b: Builder, a: Value, x: Value, lo: Value = 0, hi: Value = None) -> None:
    if isinstance(a, List):
        a.row_for(x)
    lists.insert(b, a, _bisect(is_right, b, a, x, lo, hi), x)  # type: ignore[arg-type]


for _side, _is_right in (("left", False), ("right", True)):
    lowers(List, getattr(bisect, f"bisect_{_side}"))(partial(_bisect, _is_right))
    lowers(List, getattr(bisect, f"insort_{_side}"))(partial(_insort, _is_right))
