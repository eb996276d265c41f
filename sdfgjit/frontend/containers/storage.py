"""What all native containers share: their buffers and registers, and how the type of their members is found.

The trace knows which container a variable holds, so a container needs no object at run time. It is a few references
and scalars of the SDFG, which change in place. A site learns its `Layout` by retrace hints, and a container that
cannot stay native has its site make a Python object.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from sdfgjit.frontend.containers import members
from sdfgjit.frontend.containers.members import MemberType, Row
from sdfgjit.frontend.containers.steps import MOST_MEMBERS, Register, register
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.moves import WALKED, Movable
from sdfgjit.frontend.core.registry import Entry, Objects, entry_of
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.state import Moment
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType, Reference, Scalar
from sdfgjit.ir.expr import INT64, Read
from sdfgjit.ir.index import ONE, ZERO, Index, as_index
from sdfgjit.ir.memlet import Memlet, axes

# These only iterate over their first argument, or make an array of it.
_READERS = {
    *(all, any, bool, enumerate, functools.reduce, list, math.prod, max, min, sum, tuple),
    *(np.argmax, np.argmin, np.array, np.asarray, np.cumsum, np.diff, np.max, np.mean, np.min, np.std, np.sum, np.var),
}

# Ends a path that reads a member of a container which is always empty, and so is never taken.
_NO_MEMBER = nodes.Failure(AssertionError, "an empty container has no members")


class Layout(NamedTuple):
    """How the containers of a site are stored. A type is None as long as nothing has been put in."""

    member: MemberType | None = None
    # For a dict, whose keys are its members.
    value: MemberType | None = None
    # Whether entries may be removed from a dict or a set.
    has_gaps: bool = False
    # Whether the length of a list may change during a loop over it.
    is_resized_in_loops: bool = False
    # Whether the members of a list are lists; see `nesting.py`.
    holds_lists: bool = False


@dataclass(frozen=True)
class _Revision:
    """The subject of a retrace hint that gives a site a wider layout. It is looked up without that."""

    site: Hashable
    number: int
    layout: Layout = field(default=Layout(), compare=False)


def _latest_revision(b: Builder, site: Hashable) -> _Revision:
    unknown = next(number for number in count() if not b.has_hint(Treatment.LAYOUT, _Revision(site, number)))
    latest = _Revision(site, unknown - 1)
    return next((known for _, known in b.retrace_hints if isinstance(known, _Revision) and known == latest), latest)


def site_layout(b: Builder) -> Layout:
    """What is known of the containers that the expression being lowered makes."""
    return _latest_revision(b, (b.site, "")).layout


class Buffer(NamedTuple):
    """An array that holds one column. A container's own is a reference, which is bound anew when it grows."""

    name: str
    dtype: DType

    @staticmethod
    def allocated(b: Builder, dtype: DType, size: Index) -> Buffer:
        return Buffer(b.allocate(dtype, [size], hint="column").container, dtype)

    @property
    def data(self) -> Reference:
        return Reference(self.dtype, (as_index(MOST_MEMBERS),), (ONE,))

    def at(self, place: Index) -> Memlet:
        return Memlet.element(self.name, [place])

    def point_at(self, b: Builder, other: Buffer) -> None:
        b.emit(nodes.Bind(self.name, self.data, other.at(ZERO)))

    def window(self, first: Index, size: Index) -> ArrayValue:
        """A part of it, as an array."""
        whole = ArrayValue(self.dtype, self.data.shape, (1,), Memlet.whole(self.name, self.data.shape), self.data)
        return whole.view([first + axes(1)[0]], [size])


def row_at(columns: Sequence[Buffer], place: Index) -> Row:
    """The expressions for a row, wherever they are evaluated."""
    return [Read(column.dtype, column.at(place)) for column in columns]


def load_row(b: Builder, columns: Sequence[Buffer], place: Index) -> Row:
    """A row as it is at this point."""
    return [b.load(each, "member") for each in row_at(columns, place)]


def store_row(b: Builder, columns: Sequence[Buffer], place: Index, row: Row) -> None:
    for column, each in zip(columns, row, strict=True):
        b.emit(nodes.Tasklet(column.at(place), each))


class RowVariable:
    """A row in scalars, which may change. `current` reads it."""

    def __init__(self, b: Builder, initial: Row) -> None:
        self._b = b
        self.current = [Read(each.dtype, b.variable(each, "row")) for each in initial]

    def set(self, row: Row) -> None:
        for own, each in zip(self.current, row, strict=True):
            self._b.emit(nodes.Tasklet(own.memlet, each))

    def value(self, member: MemberType) -> Value:
        """The member that it holds at this point."""
        return members.unpacked(member, map(self._b.load, self.current))


class Container(Movable):
    """A native container. A subclass has its `REGISTERS`, of which one is `length`, with their first values."""

    REGISTERS: ClassVar[dict[str, int]]
    is_mutable, has_hooks = True, False

    def __init__(self, b: Builder, layout: Layout = Layout(), role: str = "") -> None:  # noqa: B008
        """Make an empty container for the expression being lowered. One with a `role` is only a step on the way."""
        if b.site is None or b.has_hint(Treatment.OBJECT, b.site):
            raise v.unsupported(f"making {self.description} here")
        self.b, self.sites = b, frozenset([(b.site, role)])
        self.layout = self._union(layout, _latest_revision(b, (b.site, role)).layout)
        if self.layout.holds_lists:  # It is a copy, or is otherwise made in a way that only numbers can be.
            self.give_up()
        self._begin(list(self.REGISTERS.values()))
        # Where its buffers are made, as long as no code depends on its layout.
        self._place = b.reserve()
        self._is_layout_open = True
        self._allocate()

    def _begin(self, initial: Sequence[Any]) -> None:
        """Take an identity and registers of its own."""
        b = self.b
        self.begin_life(b)
        self.retrace_hint = min(self._object_hints, key=str)
        self.registers = {name: register(b, name, x) for name, x in zip(self.REGISTERS, initial, strict=True)}
        b.changing_state.update({x.name: (Scalar(INT64), self.created_at) for x in self.registers.values()})
        # The number of operations traced so far that may have changed its length.
        self._resizes = 0
        self._in_recursion: frozenset[str] = frozenset()

    def _allocate(self) -> None:
        self.b.will_change(self._place)
        self._place.cut(0)
        with self.b.into(self._place):
            self._adopt(self._first_buffers())

    def _adopt(self, sources: Sequence[Buffer]) -> None:
        """Take references of its own to these buffers."""
        self.buffers = tuple(Buffer(self.b.names.fresh("members"), source.dtype) for source in sources)
        for buffer, source in zip(self.buffers, sources, strict=True):
            self.b.changing_state[buffer.name] = buffer.data, self.created_at
            buffer.point_at(self.b, source)

    def _first_buffers(self) -> Sequence[Buffer]:
        """Emit the buffers of an empty container."""
        raise NotImplementedError

    @property
    def description(self) -> str:
        return f"a {getattr(self.python_class, '__name__', 'container')}"

    @property
    def length(self) -> Register:
        return self.registers["length"]

    def attribute(self, b: Builder, name: str) -> Value:
        method: Any = super().attribute(b, name)
        return v.Method(self, replace(method.function, takes_choices=True))

    def accepts(self, function: Value, operands: Sequence[Value]) -> bool:
        return is_reader(self, function, operands)

    def is_costly_to_copy(self, b: Builder) -> bool:
        return b.open_loops > self.open_loops

    # The layout

    @property
    def _object_hints(self) -> list[RetraceHint]:
        return [(Treatment.OBJECT, site) for site, _ in self.sites]

    def give_up(self) -> NoReturn:
        raise Retrace(*self._object_hints)

    def _union(self, one: Layout, other: Layout) -> Layout:
        def both(left: MemberType | None, right: MemberType | None) -> MemberType | None:
            return (members.union(left, right) or self.give_up()) if left and right else left or right

        flags = (mine or theirs for mine, theirs in zip(one[2:], other[2:], strict=True))
        return Layout(both(one.member, other.member), both(one.value, other.value), *flags)

    def type_for(self, value: Value) -> MemberType:
        """The type of a value that is to be put in."""
        return members.type_of(value) or self.give_up()

    def widen(self, needed: Layout) -> None:
        """Have the layout cover this one too, by tracing again if any code depends on the old."""
        b, wider = self.b, self._union(self.layout, needed)
        if wider == self.layout:
            return
        if not self._is_layout_open or wider.holds_lists:
            raise Retrace(*self._revisions(wider))
        b.will_change(self)
        self.layout = wider
        self._allocate()

    def _revisions(self, layout: Layout) -> list[RetraceHint]:
        latest = [_latest_revision(self.b, site) for site in self.sites]
        return [(Treatment.LAYOUT, _Revision(x.site, x.number + 1, self._union(x.layout, layout))) for x in latest]

    def read(self) -> Layout:
        """The layout, for code that is about to depend on it."""
        self.note_use(self.b)
        self._is_layout_open = False
        return self.layout

    def size(self) -> Index:
        """The number of members at this point."""
        self.note_use(self.b)
        return self.length.get(self.b)

    def loaded(self, member: MemberType | None, columns: Sequence[Buffer], place: Index) -> Value:
        """The value of a row that is in use."""
        self.read()
        if member is None:
            self.b.stop(_NO_MEMBER, python_checks=False)
        return members.unpacked(member, iter(load_row(self.b, columns, place)))

    def probe(self, value: Value) -> Row | None:
        """The row of a value to compare the members with, or None if there can be no members."""
        kind, member = members.type_of(value), self.read().member
        common = kind and member and members.union(kind, member)
        if member is None and kind:
            return None
        if not (member and common and all(each.is_comparable for each in members.fields(common))):
            raise v.unsupported(f"looking for {v.describe(value)} in {self.description}")
        if [each.dtype for each in members.fields(common)] != [each.dtype for each in members.fields(member)]:
            self.widen(Layout(common))
        row = members.packed(self.b, member, value)
        members.check_no_nan(self.b, members.has_nan(member, row))
        return row

    # Changes and iteration

    def change(self) -> None:
        """Record that members are about to be replaced."""
        self.read()
        store_pending(self.b)

    def resize(self) -> None:
        """Record that the length may be about to change. A loop over the `items` would not notice."""
        self.change()
        if self.is_walked:
            self.widen(Layout(is_resized_in_loops=self.python_class is list))
            self.give_up()
        self._resizes += 1
        self._note_in_recursion("resized")

    @property
    def is_walked(self) -> bool:
        """Whether tracing stands in a loop over the container."""
        return self in (self.b.recall(WALKED) or ())

    def walk(self) -> Callable[[Index], None]:
        """Begin an iteration. Gives a function to call with the position of each item."""
        self.read()
        return partial(self._step, self._resizes, self.b.now())

    def _step(self, resizes: int, began: Moment, position: Index) -> None:
        b = self.b
        self.read()
        if resizes != self._resizes:
            self.give_up()
        if b.changes.has_call_since(began):
            self.note_recursion()
        if not position.is_constant:
            b.remember(WALKED, (*(b.recall(WALKED) or ()), self))

    def note_recursion(self) -> None:
        self._note_in_recursion("walked")

    def _note_in_recursion(self, event: str) -> None:
        """Give up if one level of a recursion may change the length while another iterates."""
        if any(self.created_at <= mark for mark in self.b.recursions):
            self._in_recursion |= {event}
            if len(self._in_recursion) > 1:
                self.give_up()

    # Joins

    @property
    def form(self) -> Hashable:
        return type(self), self.python_class

    def shared_form(self, group: Sequence[Self]) -> Hashable:
        layout = functools.reduce(self._union, (each.read_layout() for each in group))
        if hints := [hint for each in group if each.layout != layout for hint in each._revisions(layout)]:
            raise Retrace(*hints)
        return self.form, layout, frozenset().union(*(each.sites for each in group))

    def read_layout(self) -> Layout:
        """Like `read`, for code that does not look at the members."""
        self.b.will_change(self)
        self._is_layout_open = False
        return self.layout

    def state(self) -> tuple[list[Read], list[ArrayValue]]:
        scalars = [Read(INT64, Memlet.element(each.name)) for each in self.registers.values()]
        return scalars, [buffer.window(ZERO, as_index(MOST_MEMBERS)) for buffer in self.buffers]

    def with_state(self, form: Any, scalars: Sequence[Value], arrays: Sequence[ArrayValue]) -> Self:
        moved = copy.copy(self)
        moved.sites = form[-1]
        moved._begin([v.expr_of(each) for each in scalars])
        self.b.changing_state.update({array.container: (array.stored[1], moved.created_at) for array in arrays})
        moved._adopt([Buffer(array.container, array.dtype) for array in arrays])
        return moved


def is_reader(container: Value, function: Value, operands: Sequence[Value]) -> bool:
    """Whether the general lowering of a function, which knows nothing of native containers, is right for this one."""
    if isinstance(function, Entry):  # A method.
        return not (isinstance(operands[0], (ArrayValue, np.ufunc)) or v.is_number(operands[0]))
    entry = entry_of(function)
    if not entry.lowering or entry.objects is not Objects.NONE or getattr(function, "__module__", "") == "_operator":
        return True
    return function in _READERS and not any(each is container for each in operands[1:])
