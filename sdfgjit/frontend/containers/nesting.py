"""Native lists of lists, and `defaultdict(list)`.

The inner lists are stretches of one *pool*, and move to its end when they grow. The outer container can only grow, so
an inner list is known by its position, and the pool has no more garbage than growing leaves.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sdfgjit.frontend.containers import lists, members
from sdfgjit.frontend.containers.members import MemberType
from sdfgjit.frontend.containers.series import List, iterator_at
from sdfgjit.frontend.containers.steps import counting, position
from sdfgjit.frontend.containers.storage import Buffer, Layout, is_reader, row_at, store_row
from sdfgjit.frontend.containers.tables import Set, View
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.moves import hint_to_be_movable
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.expr import at_most, index_value
from sdfgjit.ir.index import ZERO, Index

# The columns of the outer container. An inner list's capacity is the place where its stretch ends.
_COLUMNS = "length", "start", "capacity"


class _Cell(NamedTuple):
    """An element of a column, in the part of a register."""

    column: Buffer
    place: Index

    def get(self, b: Builder) -> Index:
        return position(b, row_at([self.column], self.place)[0])

    def set(self, b: Builder, value: Index | int) -> None:
        store_row(b, [self.column], self.place, [index_value(value)])


class _Outer(NativeValue):
    """A container of lists. It passes a join only by being the same on every path."""

    is_mutable, has_hooks = True, False

    def __init__(self, b: Builder) -> None:
        self.stretches = List(b, Layout(members.type_of((0,) * len(_COLUMNS))), "stretches")
        self.pool = List(b, role="pool")
        self.b, self.created_at, self.retrace_hint = b, b.timestamp(), self.pool.retrace_hint

    def accepts(self, function: Value, operands: Sequence[Value]) -> bool:
        return is_reader(self, function, operands)

    def is_costly_to_copy(self, b: Builder) -> bool:
        return self.pool.is_costly_to_copy(b)

    def add_stretch(self, first: Index, length: Index) -> None:
        self.stretches.push([index_value(each) for each in (length, first, first + length)])

    def _inner_lists(self) -> _InnerLists:
        count, (_, size) = self.stretches.size(), self.pool.extent()
        columns = [each.window(ZERO, count) for each in self.stretches.buffers[:2]]
        columns += [each.window(ZERO, size) for each in self.pool.buffers]
        made = v.Construction(partial(_real_lists, self.pool.layout.member), tuple(columns))
        return _InnerLists(made, self.retrace_hint)


@dataclass(eq=False)
class _InnerLists(NativeValue):
    """The copies of the inner lists. Boxing refuses them wherever Python could keep one."""

    made: v.Construction
    retrace_hint: RetraceHint | None

    is_mutable = True

    def construction(self) -> v.Construction:
        return self.made


def _real_lists(member: MemberType | None, lengths: Any, starts: Any, *pool: Any) -> list[list[Any]]:
    """At run time: the inner lists. The room between them holds no members."""
    ends = np.cumsum(lengths)
    places = np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum())
    flat = members.real_members(member, (column[places] for column in pool))
    return [flat[first:stop] for first, stop in pairwise([0, *ends.tolist()])]


class Inner(List):
    """One of the lists in an outer container. What the trace knows of it, it knows of the whole pool."""

    may_drop_front = False

    def __init__(self, outer: _Outer, place: Index, key: Value) -> None:
        self.b, self._outer, self._pool, self._place_in_outer, self._key = outer.b, outer, outer.pool, place, key
        self.created_at, self.retrace_hint = outer.b.timestamp(), outer.retrace_hint
        cells = (_Cell(column, place) for column in outer.stretches.buffers)
        self.registers: Any = dict(zip(_COLUMNS, cells, strict=True))

    layout = property(lambda self: self._pool.layout)
    buffers = property(lambda self: self._pool.buffers)

    @property
    def parts(self) -> Sequence[Value]:
        return self._outer, self._key

    def construction(self) -> v.Construction:
        return v.Construction(operator.getitem, (self._outer, self._key))

    def is_costly_to_copy(self, b: Builder) -> bool:
        return self._pool.is_costly_to_copy(b)

    def give_up(self) -> NoReturn:
        self._pool.give_up()

    def shared_form(self, group: Sequence[Any]) -> Hashable:
        self.give_up()

    @property
    def form(self) -> Hashable:
        return Inner

    def note_use(self, b: Builder) -> None:
        self._pool.note_use(b)

    def unused(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._pool.unused()

    def read(self) -> Layout:
        return self._pool.read()

    def widen(self, needed: Layout) -> None:
        self._pool.widen(needed) if not needed.holds_lists else self.give_up()

    def resize(self) -> None:
        self._pool.resize()

    def walk(self) -> Callable[[Index], None]:
        return self._pool.walk()

    def make_room(self, extra: Index, at_front: bool = False, is_exact: bool = False) -> None:
        b, pool, (start, length), end = self.b, self._pool, self.extent(), self.registers["capacity"]
        with b.when(at_most(end.get(b) + 1, start + length + extra)):
            size = 2 * (length + extra)
            pool.make_room(size)
            first = pool.size()
            with counting(b, length) as k:
                store_row(b, pool.buffers, first + k, row_at(pool.buffers, start + k))
            pool.length.set(b, first + size)
            self.start.set(b, first)
            end.set(b, first + size)


class Nest(_Outer):
    """A native list of lists."""

    python_class, description = list, "a list"

    def items(self, b: Builder, is_reversed: bool = False) -> v.Items:
        step, length = self.stretches.walk(), self.stretches.size()

        def item(k: Index) -> Value:
            step(k)
            place = length - 1 - k if is_reversed else k
            return Inner(self, place, v.integer(place))

        def rest(k: Index) -> Value:
            return v.Construction(iterator_at, (self, v.integer(k), is_reversed), is_made_on_leaving=True)

        return v.Items(length, item, rest, region=b.region if is_reversed else None)

    def construction(self) -> v.Construction:
        return v.Construction(list, (self._inner_lists(),))


lowers(_Outer, len)(lambda b, outer: v.integer(outer.stretches.size()))
lowers(Nest, reversed)(lambda b, nest: nest.items(b, is_reversed=True))


@lowers(Nest, "append")
def append(b: Builder, nest: Nest, inner: Value, /) -> None:
    """Copy a list into the pool. It has to be one that nothing uses by its old name afterwards."""
    if type(inner) is not List:
        if v.class_of(inner) is list and (hint := hint_to_be_movable(inner)):
            raise Retrace(hint)
        nest.pool.give_up()
    first, (start, length) = nest.pool.size(), inner.extent()
    nest.pool.push_range(inner, start, length)
    nest.add_stretch(first, length)
    inner.note_taken(b)


@lowers(Nest, operator.getitem)
def _item(b: Builder, nest: Value, key: Value) -> Value:
    if not isinstance(nest, Nest):
        raise v.unsupported("a list of lists as an index")
    place = lists.position_of(b, key, nest.stretches.size(), "list index out of range")
    return Inner(nest, place, v.integer(place))


class Groups(_Outer):
    """A native `defaultdict(list)`. Each key's entry has the position of its list."""

    python_class, description = defaultdict, "a defaultdict"

    def __init__(self, b: Builder) -> None:
        self.keys = Set(b, role="keys")
        super().__init__(b)

    def size(self) -> Index:
        return self.keys.size()

    def entries(self, part: str) -> v.Items:
        """The "keys", "values" or "items"."""
        keys = self.keys.entries("keys")

        def item(entry: Index) -> Value:
            key = keys.item(entry)
            return {"keys": key, "values": (inner := Inner(self, entry, key)), "items": (key, inner)}[part]

        def rest(k: Index) -> Value:
            return v.Construction(iterator_at, (View(self, part), v.integer(k)), is_made_on_leaving=True)

        return replace(keys, item=item, rest=rest)

    def items(self, b: Builder) -> v.Items:
        return self.entries("keys")

    def construction(self) -> v.Construction:
        return v.Construction(_real_groups, (self.keys.listed(), self._inner_lists()))


def _real_groups(keys: list[Any], groups: list[Any]) -> Any:
    return defaultdict(list, zip(keys, groups, strict=True))


for _name in ("keys", "values", "items"):
    lowers(Groups, _name)(partial(lambda name, b, groups, /: View(groups, name), _name))


@lowers(Groups, operator.contains)
def _contains(b: Builder, groups: Value, key: Value) -> Value:
    return v.number(bool, groups.keys.find(key)[1]) if isinstance(groups, Groups) else NotImplemented


@lowers(Groups, operator.getitem)
def _group(b: Builder, groups: Value, key: Value) -> Value:
    if not isinstance(groups, Groups):
        raise v.unsupported("a dict as an index")
    entry = groups.keys.entry_for(key, partial(groups.add_stretch, ZERO, ZERO))
    return Inner(groups, entry, key)
