"""Lowers what searches or sorts a list of any length, by loops that are traced like the user's code."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.registry import Objects, replaces
from sdfgjit.frontend.core.scalars import to_flag
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.numpy.tracing_aids import rerun_unless
from sdfgjit.frontend.python.iteration import items_of, one_by_one
from sdfgjit.frontend.python.number_tables import table_of
from sdfgjit.frontend.sequences.collecting import collected
from sdfgjit.frontend.sequences.fixed_lists import FixedList, line_hint
from sdfgjit.frontend.sequences.layouts import Group, Mixed, Numbers
from sdfgjit.ir.index import Index


def _is_plain(members: FixedList) -> bool:
    """Whether the members are numbers, or tuples of them."""
    parts = members.layout.walk()
    return not members.has_objects and all(isinstance(part, (Numbers, Mixed, Group)) for part in parts)


def _search(function: Callable[[Any, Any], Any]) -> Callable[..., Value]:
    """The lowering of a search for a number or a tuple."""

    def lowering(b: Builder, members: Value, wanted: Value, /) -> Value:
        is_plain = all(isinstance(part, tuple) or is_numeric(part) for part in v.within(wanted))
        if not (isinstance(members, FixedList) and _is_plain(members) and is_plain):
            raise v.unsupported(f"searching {v.describe(members)} for {v.describe(wanted)}")
        b.trace_call(_require_no_nan, tuple(part for part in v.within(wanted) if v.is_number(part)))
        return b.trace_call(function, members, wanted)

    return lowering


def _require_no_nan(numbers: tuple[Any, ...]) -> None:
    for number in numbers:
        rerun_unless(number == number, "a list finds a NaN only by its identity")


def _contains(members: Any, wanted: Any) -> bool:
    for member in members:  # noqa: SIM110
        if member == wanted:
            return True
    return False


def _count(members: Any, wanted: Any) -> int:
    count = 0
    for member in members:
        if member == wanted:
            count += 1
    return count


def _index(members: Any, wanted: Any) -> int:
    found = -1
    for position, member in enumerate(members):
        if member == wanted:
            found = position
            break
    rerun_unless(found >= 0, "a list lacks a value, which Python's message shows")
    return found


lowers(FixedList, operator.contains)(_search(_contains))
lowers(FixedList, "count")(_search(_count))
lowers(FixedList, "index")(_search(_index))


def first_extreme(function: Any, members: Any) -> Any:
    """The value of `max` or `min` of an iterable, as a loop."""
    is_empty = True
    for member in members:
        if is_empty or (member > best if function is max else member < best):  # type: ignore[has-type]  # noqa: F821
            best = member
        is_empty = False
    return function(()) if is_empty else best


@replaces(sorted, objects=Objects.NESTED)
def sorted_(b: Builder, iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    is_reversed, items, hint = to_flag(b, reverse, "`reverse`"), items_of(b, iterable), line_hint(b)
    read: Callable[[Index], Value] | None = items.item
    if items.unroll:
        known = list(one_by_one(b, items))
        if not known or (key is None and all(type(member) in (int, str) for member in known)):
            with b.running_python():
                return b.new_list(sorted(known, reverse=is_reversed))  # type: ignore[type-var]
        read = table_of(b, known)
    if read is None or b.has_hint(*hint):
        raise v.unsupported("sorting these members")
    keys = members = collected(b, items.length, read, hint)
    if key is not None:
        keys = collected(b, members.length, lambda k: b.trace_call(_applied, key, members.member(b, k)), hint)
    if not _is_plain(keys):
        raise v.unsupported("sorting by anything but numbers and tuples of them")
    source = b.trace_call(_stable_order, keys, is_reversed).reader()
    bounds = 0, max(b.facts.interval(members.length)[1], 0)
    return collected(b, members.length, lambda k: members.member(b, b.load_index(source([k]), "at", bounds)), hint)


def _applied(function: Any, member: Any) -> Any:
    return function(member)


def _stable_order(keys: Any, is_reversed: bool) -> Any:
    """The positions of the keys in sorted order, by merging runs of doubling width."""
    count = len(keys)
    for position in range(count):
        rerun_unless(keys[position] == keys[position], "where a NaN is sorted to depends on Python's algorithm")
    order, merged, width = np.arange(count), np.empty(count, np.int64), 1
    while width < count:
        start = 0
        while start < count:
            middle = min(start + width, count)
            left, right, stop = start, middle, min(middle + width, count)
            for slot in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    first, second = keys[order[left]], keys[order[right]]
                    takes_right = bool(first < second if is_reversed else second < first)
                merged[slot] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
            start = stop
        order[:] = merged
        width *= 2
    return order
