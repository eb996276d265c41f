"""`FixedList`: a list of any length that nothing changes, held in columns; and the operations that read it."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.scalars import is_integer, to_index
from sdfgjit.frontend.core.values import ArrayValue, Construction, Value
from sdfgjit.frontend.numpy.slicing import resolve_slice, wrapped
from sdfgjit.frontend.sequences.layouts import Arrays, Group, Layout, Shared, Views
from sdfgjit.frontend.sequences.stacking import stacked
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import all_of, at_most, compare, index_value
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import axes

_CHANGING_METHODS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}


@dataclass(eq=False)
class Access:
    """Who has had the members of a list, where those have identities. Boxing copies them, so only one side may."""

    by_compiled_code: bool = False
    by_python: bool = False


@dataclass(eq=False)
class FixedList(NativeValue):
    """A list whose members have one layout.

    If the program changes it after all, the trace is made again with `change_hint`. If Python would keep it, that
    happens with its `retrace_hint`.
    """

    length: Index
    layout: Layout
    columns: tuple[ArrayValue, ...]
    change_hint: RetraceHint
    retrace_hint: RetraceHint | None
    created_at: int
    # The number of loops around the place that made it.
    open_loops: int = 0
    access: Access = field(default_factory=Access)
    # After a join it may be the same list as another value, and then Python must not get two.
    may_be_alias: bool = False

    python_class, description = list, "a list"
    is_mutable, has_hooks = True, False

    @classmethod
    def made_here(
        cls, b: Builder, length: Index, layout: Layout, columns: Sequence[ArrayValue], *hints: RetraceHint
    ) -> Self:
        """A new list. One hint serves as both, and so does the first of two if no real list could replace this."""
        made = cls(length, layout, tuple(columns), hints[0], hints[-1], b.timestamp(), b.open_loops)
        return made if made.can_be_an_object else replace(made, retrace_hint=made.change_hint)

    @property
    def has_objects(self) -> bool:
        """Whether its members have identities."""
        return any(part.has_identity for part in self.layout.walk())

    @property
    def shared(self) -> tuple[Value, ...]:
        """The older objects that it holds."""
        return tuple(part.value for part in self.layout.walk() if isinstance(part, Shared))

    @property
    def names(self) -> frozenset[str]:
        views = [part for part in self.layout.walk() if isinstance(part, Views)]
        return self.length.symbols.union(*(part.template.names - dict(part.symbols).keys() for part in views))

    @property
    def parts(self) -> Sequence[Value]:
        return *self.columns, *self.shared

    @property
    def carried(self) -> tuple[Value, ...] | None:
        is_plain = not any(isinstance(part, (Shared, Views)) for part in self.layout.walk())
        return self.columns if is_plain and not self.has_objects else None

    @property
    def form(self) -> Hashable:
        return FixedList, self.layout

    def with_carried(self, carried: Sequence[Any]) -> Self:
        return replace(self, length=carried[0].shape[0], columns=tuple(carried), may_be_alias=True)

    @property
    def can_be_an_object(self) -> bool:
        """Whether Python may keep a boxed copy in place of it."""
        return all(part.can_be_boxed and not part.has_identity for part in self.layout.walk())

    def construction(self) -> Construction | None:
        if self.may_be_alias or self.access.by_compiled_code or not all(x.can_be_boxed for x in self.layout.walk()):
            return None
        self.access.by_python = True
        box = partial(_boxed, _without_values(self.layout))
        made = Construction(box, (v.integer(self.length), self.columns, self.shared))
        return Construction(list, (_Members(made, self.retrace_hint),)) if self.has_objects else made

    def is_costly_to_copy(self, b: Builder) -> bool:
        return b.open_loops > self.open_loops

    def member(self, b: Builder, position: Index) -> Value:
        """The member at a position that is within the list."""
        self.hand_out_members()
        return self.peek(b, position)

    def peek(self, b: Builder, position: Index) -> Value:
        """Like `member`, for a caller that only reads it."""
        rows = (column.view([position, *axes(column.ndim - 1)], column.shape[1:]) for column in self.columns)
        return self.layout.member(b, rows, self)

    def hand_out_members(self) -> None:
        """Record that compiled code may hold members apart from this list."""
        if self.has_objects:
            if self.access.by_python:
                raise Retrace(self.change_hint)
            self.access.by_compiled_code = True

    def inner_list(self, layout: Layout, columns: Sequence[ArrayValue]) -> Value:
        """A member that is a list. Reading it again gives another value for the same list."""
        return replace(self, length=columns[0].shape[0], layout=layout, columns=tuple(columns), may_be_alias=True)

    def short_list(self, members: Sequence[Value]) -> Value:
        """A member that is a destructured list. It belongs to no region, so nothing can change it."""
        made = v.TracedList(members)
        made.created_at, made.retrace_hint = self.created_at, self.change_hint
        return made

    def items(self, b: Builder) -> v.Items:
        def rest(position: Index) -> Value:
            return Construction(_iterator_from, (self, v.integer(position)), is_made_on_leaving=True)

        return v.Items(self.length, partial(self.member, b), rest)

    def as_array(self, b: Builder, dtype: DType | None) -> ArrayValue:
        return stacked(b, self.length, self.layout, self.columns, partial(self.peek, b), dtype)

    def has_attribute(self, name: str) -> bool:
        return name in _CHANGING_METHODS or super().has_attribute(name)

    def attribute(self, b: Builder, name: str) -> Value:
        return _change(b, self) if name in _CHANGING_METHODS else super().attribute(b, name)


@dataclass(eq=False)
class _Members(NativeValue):
    """The copies of members that have identities. Boxing refuses them wherever Python could keep one."""

    made: Construction
    retrace_hint: RetraceHint | None

    is_mutable = True

    def construction(self) -> Construction:
        return self.made


def line_hint(b: Builder) -> RetraceHint:
    """The hint under which the functions and operators on the present line make no fixed lists."""
    return Treatment.OBJECT, (FixedList, b.line)


def _without_values(layout: Layout) -> Layout:
    """The layout without its traced values, which a compiled program must not keep alive."""
    if isinstance(layout, Shared):
        return Shared(None)
    return replace(layout, places=tuple(map(_without_values, layout.places))) if isinstance(layout, Group) else layout


def _boxed(layout: Layout, count: int, columns: tuple[Any, ...], shared: tuple[Any, ...]) -> list[Any]:
    """At run time: the real list."""
    return layout.boxed(count, iter(columns), iter(shared))


def _iterator_from(members: list[Any], position: int) -> Iterator[Any]:
    iterator = iter(members)
    iterator.__setstate__(position)  # type: ignore[attr-defined]
    return iterator


@lowers(FixedList, operator.iadd, operator.imul, operator.setitem, operator.delitem)
def _change(b: Builder, target: Value, *operands: Value) -> Value:
    if isinstance(target, FixedList):
        raise Retrace(target.change_hint)
    return NotImplemented


@lowers(FixedList, len)
def _length(b: Builder, members: FixedList) -> Value:
    return v.integer(b.facts.canonical(members.length))


@lowers(FixedList, operator.getitem)
def _item(b: Builder, members: Value, key: Value) -> Value:
    if not isinstance(members, FixedList):
        return NotImplemented
    if isinstance(key, slice):
        return _slice(b, members, key)
    if not is_integer(key):
        return NotImplemented
    index, length = to_index(b, key), members.length
    b.check(all_of(at_most(-length, index), compare("less", index, length)), IndexError, "list index out of range")
    if (is_forward := b.facts.decide(at_most(0, index))) is not None:
        return members.member(b, index if is_forward else index + length)
    bounds = 0, max(b.facts.interval(length)[1], 0)
    return members.member(b, b.index(wrapped(index_value(index), length), "position", bounds))


@lowers(FixedList, "copy")
def _slice(b: Builder, members: FixedList, key: slice = slice(None)) -> Value:
    """A new list of some of the members. It shares the columns, which never change."""
    if b.has_hint(*(hint := line_hint(b))):
        raise v.unsupported("a copy of a list that is changed later")
    start, step, length = resolve_slice(b, key, members.length)
    members.hand_out_members()

    def sliced(column: ArrayValue) -> ArrayValue:
        first, *rest = axes(column.ndim)
        return column.view([start + step * first, *rest], [length, *column.shape[1:]])

    columns = tuple(map(sliced, members.columns))
    return replace(FixedList.made_here(b, length, members.layout, columns, hint), access=members.access)


def _rows(b: Builder, members: FixedList, is_stacked: bool) -> ArrayValue | None:
    """The array of the members, if they are arrays in C's order that can be joined by way of it."""
    match members.layout:
        case Arrays():
            sample = members.columns[0]
        case Views(sample) | Shared(ArrayValue() as sample) if is_stacked:  # They may differ in length.
            pass
        case _:
            return None
    if sample.copy_order != tuple(range(sample.ndim)):
        return None
    b.check(at_most(1, members.length), ValueError, "need at least one array to join")
    return members.as_array(b, None)


@lowers(FixedList, np.stack)
def _stack(b: Builder, members: Value, axis: Value = 0, *outputs: Value, **options: Value) -> Value:
    if not isinstance(members, FixedList) or type(axis) is not int or axis or outputs or options:
        return NotImplemented
    return _rows(b, members, is_stacked=True) or NotImplemented


def _join(function: Any, b: Builder, members: Value, *arguments: Value, **options: Value) -> Value:
    """The value of `np.vstack`, `np.hstack` or `np.concatenate` along the first axis of the members."""
    if not isinstance(members, FixedList) or arguments or options or not (rows := _rows(b, members, False)):
        return NotImplemented
    if function is np.vstack and rows.ndim == 2:
        return rows
    if rows.ndim < 2 or (function is np.hstack and rows.ndim > 2):
        return NotImplemented
    count, height, *rest = rows.shape
    joined = b.allocate(rows.dtype, [count * height, *rest])
    block, row, *inner = axes(rows.ndim)
    arrays.fill(b, joined.view([block * height + row, *inner], rows.shape), rows.reader())
    return joined


for _function in (np.concatenate, np.hstack, np.vstack):
    lowers(FixedList, _function)(partial(_join, _function))
