"""Moves: how a join carries a mutable value whose state is in scalars and references of its own.

If a variable may be different such values, and one was made on the way to the join, each edge *moves* the state into
the join's storage. That is right only if the value is never used again by another name, which is checked here.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.graph import CLOCK, Edge
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import Read

# The builder remembers under this key the movable values that the enclosing loops go over.
WALKED = "walked"


class Move(NamedTuple):
    """A move on the edge that was taken at `time`, into the join that was planned at `planned`."""

    time: int
    planned: int


class Movable(NativeValue):
    """The base of the values that a join can move. Every operation on one has to call `note_use`."""

    def begin_life(self, b: Builder) -> None:
        """Record that the value is made here."""
        self.created_at, self.open_loops = b.timestamp(), b.open_loops
        self._used = next(CLOCK)
        self._moves: tuple[Move, ...] = ()

    def give_up(self) -> NoReturn:
        """Trace again, with a Python object in its place."""
        raise NotImplementedError

    def shared_form(self, group: Sequence[Self]) -> Hashable:
        """What the values of one `form` that meet at a join have in common, once they are stored alike."""
        raise NotImplementedError

    def state(self) -> tuple[list[Read], list[ArrayValue]]:
        """Its scalars and its arrays."""
        raise NotImplementedError

    def with_state(self, form: Any, scalars: Sequence[Value], arrays: Sequence[ArrayValue]) -> Self:
        """A new value of this `shared_form`, which takes that state over."""
        raise NotImplementedError

    def note_recursion(self) -> None:
        """Record that a recursive function is called during a loop over the value."""

    def note_use(self, b: Builder) -> None:
        if self._moves:
            self.give_up()
        b.will_change(self)
        self._used = next(CLOCK)

    @contextmanager
    def unused(self) -> Iterator[None]:
        """A context that has to do without the value."""
        before = self._used
        yield
        if self._used != before:
            self.give_up()

    def note_taken(self, b: Builder) -> None:
        """Record that another value has taken its state over, here."""
        self.note_move(b, Edge(b.draft, {}), next(CLOCK), None)

    def note_move(self, b: Builder, edge: Edge, planned: int, loop_mark: int | None) -> None:
        """Record a move into a join. `loop_mark` is its mark, if it is the head of a loop."""
        is_gone = any(x.time == edge.time or (x.time < edge.time and x.planned != planned) for x in self._moves)
        # A later trip of a loop would find what has been moved away.
        is_needed_again = self.open_loops < b.open_loops
        if loop_mark is not None and self.created_at <= loop_mark:
            is_needed_again |= self._used > planned or edge.time > planned
        if is_gone or is_needed_again:
            self.give_up()
        b.will_change(self)
        self._moves += (Move(edge.time, planned),)


@dataclass(frozen=True)
class _Changing(v.Number):
    """A read of a scalar that may change. It is in no scope, so a join always copies it."""

    created_at = 2**63


@dataclass(frozen=True, eq=False)
class Moving(NativeValue):
    """A movable value on an edge, in the shape in which a join carries native values."""

    value: Movable
    shared_form: Hashable

    created_at = 2**63

    def __post_init__(self) -> None:
        vars(self)["retrace_hint"] = self.value.retrace_hint

    @property
    def form(self) -> Hashable:
        return self.shared_form

    @property
    def carried(self) -> tuple[Value, ...]:
        scalars, arrays = self.value.state()
        return *(_Changing(int, each) for each in scalars), *arrays

    def with_carried(self, carried: Sequence[Value]) -> Any:
        arrays = [each for each in carried if isinstance(each, ArrayValue)]
        return self.value.with_state(self.shared_form, carried[: len(carried) - len(arrays)], arrays)


def movables_in(value: Value) -> list[Movable]:
    """The movable values that a variable is, or has in its tuples."""
    if isinstance(value, (tuple, v.Choice)):
        parts = value if isinstance(value, tuple) else value.parts
        return [each for part in parts for each in movables_in(part)]
    return [value] if isinstance(value, Movable) else []


def require_all_movable(values: Sequence[Value], movables: Sequence[Movable]) -> None:
    """Trace again if a variable is a movable value on some paths, and on others one of that class that could be."""
    classes = {each.python_class for each in movables}
    others = (x for value in values for x in v.possibilities(value) if v.class_of(x) in classes)
    if wanted := list(filter(None, map(hint_to_be_movable, others))):
        raise Retrace(*wanted)


def hint_to_be_movable(value: Value) -> RetraceHint | None:
    """The hint that takes a list or dict a step towards being a native container, if there is one."""
    hint = v.retrace_hint_of(value)
    # A list that nothing changes has a hint for when something does.
    return getattr(value, "change_hint", hint if hint and hint[0] is Treatment.NATIVE else None)


def replacing_movables(value: Value, replacement: Callable[[Movable], Value]) -> Value:
    """The value, with each of `movables_in` it replaced."""
    if isinstance(value, v.Choice):
        return v.Choice(tuple((when, replacing_movables(part, replacement)) for when, part in value.alternatives))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [replacing_movables(part, replacement) for part in value])
    return replacement(value) if isinstance(value, Movable) else value
