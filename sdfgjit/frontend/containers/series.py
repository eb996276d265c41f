"""Native lists and deques. The members lie side by side, with room at both ends."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np

from sdfgjit.frontend.containers import members
from sdfgjit.frontend.containers.members import Field, MemberType, Row
from sdfgjit.frontend.containers.steps import (
    Register,
    counting,
    holds_for_any,
    register,
)
from sdfgjit.frontend.containers.storage import Buffer, Container, Layout, row_at, store_row
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import Cursor
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    FLOAT64,
    TRUE,
    Expr,
    any_of,
    at_most,
    cast,
    negation,
)
from sdfgjit.ir.index import ONE, ZERO, Index, as_index

_FIRST_CAPACITY = 16
# A queue moves to a new buffer whenever it reaches the end, so even a short one gets this much room.
_LEAST_ROOM = 128


class Series(Container):
    """A list or a deque. Its members are the `length` rows from `start` on, among `capacity`."""

    REGISTERS = {"length": 0, "start": 0, "capacity": _FIRST_CAPACITY}  # noqa: RUF012
    # Whether the first member can be taken out by moving `start`.
    may_drop_front = True

    def _first_buffers(self) -> Sequence[Buffer]:
        dtypes = members.column_dtypes(self.layout.member)
        return [Buffer.allocated(self.b, dtype, as_index(_FIRST_CAPACITY)) for dtype in dtypes]

    @property
    def start(self) -> Register:
        return self.registers["start"]

    def extent(self) -> tuple[Index, Index]:
        """The place of the first member, and the number of members, at this point."""
        self.read()
        return self.start.get(self.b), self.length.get(self.b)

    def row_for(self, value: Value) -> Row:
        """The row for a value that is to be put in."""
        if self.python_class is list and v.class_of(value) is list and self.layout.member is None:
            self.widen(Layout(holds_lists=True))
        self.widen(Layout(self.type_for(value)))
        member = self.read().member
        assert member
        return members.packed(self.b, member, value)

    def member_at(self, place: Index) -> Value:
        """The member in a row that is in use."""
        return self.loaded(self.layout.member, self.buffers, place)

    def make_room(self, extra: Index, at_front: bool = False, is_exact: bool = False) -> None:
        """See to it that so many more members fit at one end."""
        b, (start, length), capacity = self.b, self.extent(), self.registers["capacity"]
        is_full = at_most(start + 1, extra) if at_front else at_most(capacity.get(b) + 1, start + length + extra)
        with b.when(is_full):
            size = length + extra if is_exact else 2 * (length + extra) + _LEAST_ROOM
            # A deque that grows at both ends must not move for every member.
            spare = size - length - extra
            first = extra + spare // 2 if at_front else ZERO if isinstance(self, List) else spare // 4
            grown = [Buffer.allocated(b, buffer.dtype, size) for buffer in self.buffers]
            with counting(b, length) as k:
                store_row(b, grown, first + k, row_at(self.buffers, start + k))
            for buffer, source in zip(self.buffers, grown, strict=True):
                buffer.point_at(b, source)
            self.start.set(b, first)
            capacity.set(b, size)

    def push(self, row: Row) -> Index:
        """Add a row at the end, and give its position."""
        self.resize()
        self.make_room(ONE)
        start, length = self.extent()
        store_row(self.b, self.buffers, start + length, row)
        self.length.set(self.b, length + 1)
        return length

    def push_range(self, source: Series, first: Index, count: Index, step: int = 1) -> None:
        """Add `count` members of another list, from the place `first` on."""
        b, theirs = self.b, source.read().member
        self.widen(Layout(theirs))
        if (own := self.read().member) is None or theirs is None:
            return

        def converted(k: Index) -> Row:
            row = row_at(source.buffers, first + step * k)
            return [*row, TRUE] if own == theirs else members.converted(own, members.unpacked(theirs, iter(row)))

        if converted(ZERO)[-1] is not TRUE:
            members.check_exact(b, negation(holds_for_any(b, count, lambda k: negation(converted(k)[-1]))))
        self.resize()
        self.make_room(count)
        start, length = self.extent()
        with counting(b, count) as k:
            store_row(b, self.buffers, start + length + k, converted(k)[:-1])
        self.length.set(b, length + count)

    def remove(self, first: Index, count: Index) -> None:
        """Take out `count` members from a position on."""
        b = self.b
        self.resize()
        start, length = self.extent()
        if first is ZERO and self.may_drop_front:
            self.start.set(b, start + count)
        else:
            with counting(b, length - first - count) as k:
                store_row(b, self.buffers, start + first + k, row_at(self.buffers, start + first + count + k))
        self.length.set(b, length - count)

    def items(self, b: Builder, is_reversed: bool = False) -> v.Items:
        step, (start, length) = self.walk(), self.extent()

        def item(k: Index) -> Value:
            step(k)
            return self.member_at(start + (length - 1 - k if is_reversed else k))

        def rest(k: Index) -> Value:
            return v.Construction(iterator_at, (self, v.integer(k), is_reversed), is_made_on_leaving=True)

        return v.Items(length, item, rest, region=b.region if is_reversed else None)

    def construction(self) -> v.Construction:
        start, length = self.extent()
        columns = tuple(buffer.window(start, length) for buffer in self.buffers)
        return v.Construction(partial(_real_list, self.layout.member), columns)

    def as_array(self, b: Builder, dtype: DType | None) -> ArrayValue:
        (start, length), member = self.extent(), self.layout.member
        if member is None:
            return b.allocate(dtype or FLOAT64, [ZERO])
        parts = members.fields(member)
        if member not in (parts[0], tuple(parts)) or any({str, type(None)} & {*part.classes} for part in parts):
            raise v.unsupported("an array of nested tuples, characters or None")
        natural = np.result_type(*(each for part in parts for each in part.own_dtypes))
        if dtype is None:
            self._check_dtype(natural, start, length)
        elif not (np.can_cast(natural, dtype) or natural.kind == dtype.kind == "f"):
            raise v.unsupported(f"converting the members of a list to {dtype}")
        if not isinstance(member, Field):
            check_python_agrees(b, at_most(1, length), "an empty list gives an array of another rank")
        out = b.allocate(dtype or natural, [length] if isinstance(member, Field) else [length, as_index(len(parts))])
        with b.nest([length]) as (k,):
            row = iter(row_at(self.buffers, start + k))
            for column, part in enumerate(parts):
                number, *_ = islice(row, min(len(part.classes), 2))
                arrays.store_element(b, out, [k, as_index(column)][: out.ndim], cast(number, out.dtype))
        return out

    def _check_dtype(self, dtype: DType, start: Index, length: Index) -> None:
        """Have Python take over unless NumPy would choose this dtype, as it does if some member has it."""
        b, parts = self.b, members.fields(self.layout.member)
        if any(part.own_dtypes == {dtype} for part in parts):
            if dtype != FLOAT64:
                check_python_agrees(b, at_most(1, length), "an empty list gives an array of floats")
            return

        def has_dtype(k: Index) -> Expr:
            assert self.layout.member
            member = members.unpacked(self.layout.member, iter(row_at(self.buffers, start + k)))
            return any_of(*(_has_dtype(part, dtype) for part in v.members(member) or [member]))

        check_python_agrees(b, holds_for_any(b, length, has_dtype), "a list gives an array of another dtype")


def _has_dtype(number: Value, dtype: DType) -> Expr:
    return any_of(*(v.condition_for(number, each) for each in v.possibilities(number) if v.dtype_of(each) == dtype))


class List(Series):
    """A native list."""

    python_class = list

    def cursor(self, b: Builder) -> Cursor | None:
        if not self.read().is_resized_in_loops:
            return None
        taken = register(b, "taken", 0)

        def advance() -> tuple[Value, Value]:
            k = taken.get(b)
            taken.set(b, k + 1)
            rest = v.Construction(_members_from, (self, v.integer(k + 1)), is_made_on_leaving=True)
            return self.member_at(self.extent()[0] + k), rest

        return Cursor(lambda: at_most(self.size(), taken.get(b)), advance)


def _members_from(real: list[Any], position: int) -> Iterator[Any]:
    """At run time: the members from a position on, for as long as the list has one."""
    return map(real.__getitem__, takewhile(lambda k: k < len(real), itertools.count(position)))


class Deque(Series):
    """A native deque. One that `is_bounded` has its `maxlen` in a register."""

    REGISTERS = Series.REGISTERS | {"maxlen": 0}
    python_class = deque
    is_bounded = False

    @property
    def form(self) -> Any:
        return Deque, self.is_bounded

    def construction(self) -> v.Construction:
        bound = v.integer(self.registers["maxlen"].get(self.b)) if self.is_bounded else None
        return v.Construction(deque, (super().construction(), bound))

    def trim(self, at_front: bool) -> None:
        """Drop a member from one end if there is one too many."""
        if self.is_bounded:
            length = self.size()
            with self.b.when(at_most(self.registers["maxlen"].get(self.b) + 1, length)):
                self.remove(ZERO, ONE) if at_front else self.length.set(self.b, length - 1)


def _real_list(member: MemberType | None, *columns: Any) -> list[Any]:
    """At run time: the list for these columns, which are None if it exists only on another path."""
    return [] if any(each is None for each in columns) else members.real_members(member, iter(columns))


def iterator_at(container: Any, position: int, is_reversed: bool = False) -> Iterator[Any]:
    """At run time: an iterator over the container that has given so many items."""
    iterator: Iterator[Any] = reversed(container) if is_reversed else iter(container)
    next(islice(iterator, position, position), None)
    return iterator
