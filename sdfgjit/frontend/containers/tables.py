"""Native dicts and sets: hash tables whose entries lie in the order of their insertion.

The *slots* are searched in turn from where a key's hash points. Each holds the number of an entry, counted from 1, or 0
if it is free. Its spare bits hold a *mark*, the rest of the hash, so that most other keys need not be fetched.
An entry that is removed stays as a gap until the table is rebuilt.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.frontend.containers import members
from sdfgjit.frontend.containers.members import Row
from sdfgjit.frontend.containers.series import iterator_at
from sdfgjit.frontend.containers.steps import counting, position, register, repeating
from sdfgjit.frontend.containers.storage import Buffer, Container, Layout, RowVariable, is_reader, row_at, store_row
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.expr import (
    BOOL,
    FALSE,
    INT64,
    TRUE,
    Expr,
    all_of,
    at_most,
    cast,
    compare,
    constant,
    equal,
    index_value,
    operation,
    select,
)
from sdfgjit.ir.index import ZERO, Index, as_index

_FIRST_CAPACITY = 16  # A power of two. There are twice as many slots.
_SLOT = np.dtype(np.uint32)
# From one slot to the next that is searched. It is odd, and so reaches all, and it leaves a run of neighbours at once.
_STEP = members.NEIGHBOURS + 1
_NO_DEFAULT = object()


class _Found(NamedTuple):
    """The end of a search: the slot, the key's mark, and the number of its entry, or 0."""

    slot: Index
    mark: Expr
    number: Index

    def claim(self, b: Builder, slots: Buffer, entry: Index) -> None:
        """Have the slot, which is free, lead to this entry."""
        store_row(b, [slots], self.slot, [cast(operation("add", INT64, self.mark, index_value(entry + 1)), _SLOT)])


def _both(bits: Expr, mask: Expr) -> Expr:
    return operation("bitwise_and", INT64, bits, mask)


class Table(Container):
    """A dict or a set. Of its `capacity` entries, `used` have been filled, and `length` are no gaps."""

    REGISTERS = {"length": 0, "used": 0, "capacity": _FIRST_CAPACITY}  # noqa: RUF012

    def _first_buffers(self) -> Sequence[Buffer]:
        return self._new_buffers(as_index(_FIRST_CAPACITY))

    def _new_buffers(self, capacity: Index) -> Sequence[Buffer]:
        """Free slots, and then the columns of the keys, of the values, and of whether an entry is no gap."""
        b, (key, value, has_gaps, *_) = self.b, self.layout
        slots = Buffer.allocated(b, _SLOT, 2 * capacity)
        with counting(b, 2 * capacity) as k:
            store_row(b, [slots], k, [constant(0, _SLOT)])
        dtypes = [*members.column_dtypes(key), *members.column_dtypes(value), *[BOOL] * has_gaps]
        return [slots, *(Buffer.allocated(b, dtype, capacity) for dtype in dtypes)]

    @property
    def keys(self) -> Sequence[Buffer]:
        return self.buffers[1 : 1 + len(members.column_dtypes(self.layout.member))]

    @property
    def values(self) -> Sequence[Buffer]:
        return self.buffers[1 + len(self.keys) : len(self.buffers) - self.layout.has_gaps]

    def _is_filled(self, entry: Index) -> Expr:
        return row_at(self.buffers, entry)[-1] if self.layout.has_gaps else TRUE

    def _search(self, slots: Buffer, capacity: Index, key: Row, matches: Callable[[Index], Expr] | None) -> _Found:
        """The first slot for the key that is free, or whose entry `matches`."""
        b, mask = self.b, index_value(2 * capacity - 1)
        assert self.layout.member
        hashed = b.load(members.hash_of(self.layout.member, key), "hash")
        mark = b.load(_both(hashed, index_value(2**32 - 2 * capacity)), "mark")
        slot, found = register(b, "slot", _both(hashed, mask)), register(b, "entry", 0)
        with repeating(b) as leave_if:
            place = slot.get(b)
            content = b.load(cast(row_at([slots], place)[0], INT64), "slot")
            leave_if(compare("equal", content, 0))
            if matches:
                number = position(b, operation("bitwise_xor", INT64, content, mark))
                with b.when(at_most(number, capacity)), b.when(matches(number - 1)):
                    found.set(b, number)
                    leave_if(TRUE)
            slot.set(b, _both(index_value(place + _STEP), mask))
        return _Found(slot.get(b), mark, found.get(b))

    def _find(self, key: Row) -> _Found:
        member = self.read().member
        assert member

        def matches(entry: Index) -> Expr:
            return all_of(members.are_equal(member, row_at(self.keys, entry), key), self._is_filled(entry))

        return self._search(self.buffers[0], self.registers["capacity"].get(self.b), key, matches)

    def find(self, key: Value) -> tuple[Index, Expr]:
        """The key's entry, and the condition that there is one."""
        if self.is_walked and type(key) is v.Number and (entry := self.b.recall((self, key))) is not None:
            return entry, TRUE
        if (row := self.probe(key)) is None:
            return ZERO, FALSE
        number = self._find(row).number
        return number - 1, at_most(1, number)

    def put(self, key: Value, value: Value = None, replaces: bool = True) -> Value:
        """Add the key if it is new, with the value for a dict. Unless it `replaces` that, gives the key's value."""
        b = self.b
        self.widen(Layout(self.type_for(key), self.type_for(value) if isinstance(self, Dict) else None))
        key_row, kind = self.probe(key), self.layout.value
        assert key_row
        row = members.packed(b, kind, value) if kind else []
        found = self._find(key_row)
        number = found.number
        if self.is_walked:
            check_python_agrees(b, at_most(1, number), "a dict grows during a loop over it")
            self.change()
        else:
            self.resize()
        result = RowVariable(b, [] if replaces else row)
        if row:
            with b.when(at_most(1, number)):
                store_row(b, self.values, number - 1, row) if replaces else result.set(row_at(self.values, number - 1))
        if not self.is_walked:
            with b.when(equal(number, 0)):
                self._add(found, [*key_row, *row, *[TRUE] * self.layout.has_gaps])
        return result.value(kind) if kind and not replaces else None

    def entry_for(self, key: Value, on_new: Callable[[], None]) -> Index:
        """The key's entry in a set without gaps. If it has to be added, `on_new` emits more."""
        b = self.b
        self.widen(Layout(self.type_for(key)))
        row = self.probe(key)
        assert row
        found, used = self._find(row), self.registers["used"].get(b)
        if self.is_walked:
            check_python_agrees(b, at_most(1, found.number), "a dict grows during a loop over it")
            return found.number - 1
        self.resize()
        with b.when(equal(found.number, 0)):
            self._add(found, row)
            on_new()
        return position(b, select(equal(found.number, 0), index_value(used), index_value(found.number - 1)))

    def _add(self, found: _Found, row: Row) -> None:
        b, used = self.b, self.registers["used"].get(self.b)
        store_row(b, self.buffers[1:], used, row)
        found.claim(b, self.buffers[0], used)
        self.registers["used"].set(b, used + 1)
        self.length.set(b, self.length.get(b) + 1)
        with b.when(equal(used + 1, self.registers["capacity"].get(b))):
            self._rebuild()

    def _rebuild(self) -> None:
        """Move the entries to new buffers without gaps, which are larger unless that leaves half of them free."""
        b, length, old = self.b, self.length.get(self.b), self.registers["capacity"].get(self.b)
        capacity = position(b, select(at_most(2 * length, old), index_value(old), index_value(2 * old)))
        b.check(at_most(capacity, 2**31), MemoryError, "")
        slots, *columns = grown = self._new_buffers(capacity)
        moved = register(b, "moved", 0)
        with counting(b, self.registers["used"].get(b)) as entry, b.when(self._is_filled(entry)):
            place = moved.get(b) if self.layout.has_gaps else entry
            store_row(b, columns, place, row_at(self.buffers[1:], entry))
            self._search(slots, capacity, row_at(self.keys, entry), None).claim(b, slots, place)
            moved.set(b, place + 1)
        self._replace(grown, length, capacity)

    def _replace(self, buffers: Sequence[Buffer], length: Index, capacity: Index) -> None:
        for buffer, source in zip(self.buffers, buffers, strict=True):
            buffer.point_at(self.b, source)
        for name, number in (("length", length), ("used", length), ("capacity", capacity)):
            self.registers[name].set(self.b, number)

    def clear(self) -> None:
        self.resize()
        self._replace(self._first_buffers(), ZERO, as_index(_FIRST_CAPACITY))

    def find_to_remove(self, key: Value) -> tuple[Index, Expr]:
        """Like `find`, for an entry that `remove` may then be given."""
        self.widen(Layout(has_gaps=True))
        return self.find(key)

    def remove(self, entry: Index) -> None:
        self.resize()
        store_row(self.b, self.buffers[-1:], entry, [FALSE])
        self.length.set(self.b, self.length.get(self.b) - 1)

    def value_at(self, entry: Index) -> Value:
        return self.loaded(self.layout.value, self.values, entry)

    def entries(self, part: str) -> v.Items:
        """The "keys", "values" or "items", in the order of their insertion."""
        b, step, length = self.b, self.walk(), self.size()
        if self.layout.has_gaps and self.layout.member:
            with b.when(at_most(length + 1, self.registers["used"].get(b))):
                self._rebuild()

        def item(entry: Index) -> Value:
            step(entry)
            key = None if part == "values" else self.loaded(self.layout.member, self.keys, entry)
            if type(key) is v.Number and not entry.is_constant:  # The loop's body need not search for it.
                b.remember((self, key), entry)
            return key if part == "keys" else self.value_at(entry) if part == "values" else (key, self.value_at(entry))

        def rest(k: Index) -> Value:
            return v.Construction(iterator_at, (View(self, part), v.integer(k)), is_made_on_leaving=True)

        return v.Items(length, item, rest)

    def _construction(self, make: Callable[[list[Any], list[Any]], Any]) -> v.Construction:
        layout, used = self.read(), self.registers["used"].get(self.b)
        columns = tuple(buffer.window(ZERO, used) for buffer in self.buffers[1:])
        return v.Construction(partial(_real_table, make, layout), columns)


def _real_table(make: Callable[[list[Any], list[Any]], Any], layout: Layout, *columns: Any) -> Any:
    """At run time: the dict or set for these columns, which are None if it exists only on another path."""
    if any(each is None for each in columns):
        return None
    remaining = (each[columns[-1]] if layout.has_gaps else each for each in columns)
    return make(members.real_members(layout.member, remaining), members.real_members(layout.value, remaining))


class Set(Table):
    """A native set. Python's order follows from the members that were added, in their order, unless any was removed."""

    python_class = set

    def items(self, b: Builder) -> v.Items:
        self.give_up()

    def listed(self) -> v.Construction:
        """The list of the members, in the order of their insertion."""
        return self._construction(lambda keys, _: keys)

    def construction(self) -> v.Construction | None:
        return None if self.read().has_gaps else self._construction(lambda keys, _: set(keys))


class Dict(Table):
    """A native dict, `Counter` or `defaultdict`. The last has a `factory`, which is a class of numbers."""

    python_class: type = dict
    factory: type | None = None

    @property
    def form(self) -> Any:
        return self.python_class, self.factory

    def items(self, b: Builder) -> v.Items:
        return self.entries("keys")

    def construction(self) -> v.Construction:
        make: Any = partial(defaultdict, self.factory) if self.factory else self.python_class
        if make is dict:
            return self._construction(lambda keys, values: dict(zip(keys, values, strict=True)))
        return self._construction(lambda keys, values: make(dict(zip(keys, values, strict=True))))


@dataclass(frozen=True, eq=False)
class View(NativeValue):
    """The result of `keys()`, `values()` or `items()`."""

    owner: Any
    name: str

    is_mutable, has_hooks = True, False

    def __post_init__(self) -> None:
        vars(self).update(created_at=self.owner.created_at, retrace_hint=self.owner.retrace_hint)

    @property
    def python_class(self) -> type:
        return type(getattr({}, self.name)())

    def items(self, b: Builder) -> v.Items:
        found: v.Items = self.owner.entries(self.name)
        return found

    def construction(self) -> v.Construction:
        return v.Construction(operator.methodcaller(self.name), (self.owner,))

    def accepts(self, function: Value, operands: Sequence[Value]) -> bool:
        return is_reader(self, function, operands)

    def is_costly_to_copy(self, b: Builder) -> bool:
        return bool(self.owner.is_costly_to_copy(b))


for _name in ("keys", "values", "items"):
    lowers(Dict, _name)(partial(lambda name, b, table, /: View(table, name), _name))
lowers(View, len)(lambda b, view: v.integer(view.owner.size()))
lowers(Table, "clear")(lambda b, table, /: table.clear())


@lowers(Table, operator.contains)
@lowers(View, operator.contains)
def _contains(b: Builder, table: Value, key: Value) -> Value:
    table = table.owner if isinstance(table, View) and table.name == "keys" else table
    if not isinstance(table, Table):
        raise v.unsupported(f"`in` {v.describe(table)}")
    return v.number(bool, table.find(key)[1])


@lowers(Dict, "get")
def _get(b: Builder, table: Dict, key: Value, default: Value = None, /) -> Value:
    entry, is_found = table.find(key)
    return conditional(b, is_found, lambda: table.value_at(entry), lambda: default)


def _require(b: Builder, is_found: Expr) -> None:
    """Leave it to Python to raise the KeyError, which holds the key."""
    check_python_agrees(b, is_found, "a key is missing")


@lowers(Dict, operator.getitem)
def _item(b: Builder, table: Value, key: Value) -> Value:
    if not isinstance(table, Dict):
        raise v.unsupported("a dict as an index")
    if table.factory:
        return table.put(key, table.factory(), replaces=False)
    if table.python_class is Counter:
        return _get(b, table, key, 0)
    entry, is_found = table.find(key)
    _require(b, is_found)
    return table.value_at(entry)


@lowers(Dict, operator.setitem)
def _store(b: Builder, table: Value, key: Value, value: Value) -> Value:
    return table.put(key, value) if isinstance(table, Dict) else NotImplemented


lowers(Dict, "setdefault")(lambda b, table, key, default=None, /: table.put(key, default, replaces=False))
lowers(Set, "add")(lambda b, table, key, /: table.put(key))


@lowers(Dict, "pop")
def _pop(b: Builder, table: Dict, key: Value, default: Value = _NO_DEFAULT, /) -> Value:
    entry, is_found = table.find_to_remove(key)

    def taken() -> Value:
        value = table.value_at(entry)
        table.remove(entry)
        return value

    if default is not _NO_DEFAULT:
        return conditional(b, is_found, taken, lambda: default)
    _require(b, is_found)
    return taken()


@lowers(Set, "discard")
def _discard(b: Builder, table: Table, key: Value, /) -> None:
    entry, is_found = table.find_to_remove(key)
    with b.when(is_found):
        table.remove(entry)


@lowers(Set, "remove")
@lowers(Dict, operator.delitem)
def _remove(b: Builder, table: Table, key: Value, /) -> None:
    if table.python_class is Counter:
        return _discard(b, table, key)
    entry, is_found = table.find_to_remove(key)
    _require(b, is_found)
    table.remove(entry)


def _add_all(table: Any, iterable: Any) -> None:
    for key in iterable:
        table.add(key)


def _count_all(table: Any, iterable: Any) -> None:
    for key in iterable:
        table[key] += 1


@lowers(Table, "update")
def update(b: Builder, table: Table, iterable: Value, /) -> None:
    """Add each item to a set, or count it in a `Counter`. Python treats a dict or a set as a whole."""
    if isinstance(iterable, (Table, dict)) or table.python_class not in (set, Counter):
        table.give_up()
    b.trace_call(_add_all if isinstance(table, Set) else _count_all, table, iterable)
