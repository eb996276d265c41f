"""How the members of a list lie in columns: arrays whose first axis is the position in the list.

A member is split into *cells*, one for each column. A layout says how to put it together again, while tracing and at
run time. The list `[(k, x[k] / 2) for k in range(n)]` has the layout `Group(tuple, (Numbers(int), Numbers(float64)))`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import TRUE, compare
from sdfgjit.ir.index import Interval


class Owner(Protocol):
    """The list that a member is taken from. It makes the lists inside that member."""

    def inner_list(self, layout: Layout, columns: Sequence[ArrayValue]) -> Value: ...

    def short_list(self, members: Sequence[Value]) -> Value: ...


class Layout(ABC):
    """The form that all the members of one list have."""

    # The number of columns that it takes for itself, before those of its `inner` layouts.
    width = 1
    # Whether each member is an object of its own that can be changed, so that a second copy would not do.
    has_identity = False
    can_be_boxed = True

    @property
    def inner(self) -> Sequence[Layout]:
        """The layouts of a member's parts."""
        return ()

    def walk(self) -> Iterator[Layout]:
        """This layout and all within it, in the order of their columns."""
        yield self
        for part in self.inner:
            yield from part.walk()

    @abstractmethod
    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        """While tracing: the member, given the view of each column at its position."""

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        """At run time: the real members. `shared` has the object for each `Shared` layout."""
        raise NotImplementedError


@dataclass(frozen=True)
class Numbers(Layout):
    """Numbers of one of Python's or NumPy's types."""

    kind: type

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        return v.Number(self.kind, b.load(next(cells).reader()(()), "member"))

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        column = next(columns)
        return column.tolist() if self.kind in v.PYTHON_DTYPES else list(column)


@dataclass(frozen=True)
class Mixed(Layout):
    """Numbers of several types, as `max(x, 0)` gives them. Its own column says which of the `options` each one has."""

    options: tuple[Numbers, ...]

    @property
    def inner(self) -> Sequence[Layout]:
        return self.options

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        tag, last = b.load(next(cells).reader()(()), "tag"), len(self.options) - 1
        numbers = [option.member(b, cells, owner) for option in self.options]
        return v.choice([(TRUE if k == last else compare("equal", tag, k), x) for k, x in enumerate(numbers)])

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        tags = next(columns).tolist()
        options = [option.boxed(count, columns, shared) for option in self.options]
        return [options[tag][position] for position, tag in enumerate(tags)]


@dataclass(frozen=True)
class Group(Layout):
    """Tuples or short lists of one length, with a layout for each place."""

    kind: Any
    places: tuple[Layout, ...]

    width = 0

    @property
    def inner(self) -> Sequence[Layout]:
        return self.places

    @property
    def has_identity(self) -> bool:  # type: ignore[override]
        return self.kind is list

    @property
    def can_be_boxed(self) -> bool:  # type: ignore[override]
        return self.kind in (tuple, list)  # The trace may have only a model of a named tuple's class.

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        parts = [place.member(b, cells, owner) for place in self.places]
        return owner.short_list(parts) if self.kind is list else tuple.__new__(self.kind, parts)

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        rows = zip(*(place.boxed(count, columns, shared) for place in self.places), strict=True)
        return list(map(self.kind, rows))


@dataclass(frozen=True)
class Arrays(Layout):
    """New arrays of one shape, each of which is a row of the column."""

    dtype: DType

    has_identity = True

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        return next(cells)

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        column = next(columns)
        return [np.copy(column[position, ...]) for position in range(count)]


@dataclass(frozen=True)
class Nested(Layout):
    """Lists of one length, whose own columns are the rows of these."""

    members: Layout

    width, has_identity = 0, True

    @property
    def inner(self) -> Sequence[Layout]:
        return (self.members,)

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        return owner.inner_list(self.members, self._own(cells))

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        rows = zip(*self._own(columns), strict=True)
        return [self.members.boxed(len(row[0]), iter(row), shared) for row in rows]

    def _own(self, columns: Iterator[Any]) -> list[Any]:
        return [next(columns) for part in self.members.walk() for _ in range(part.width)]


@dataclass(frozen=True, eq=False)
class Shared(Layout):
    """One object that is older than the list, at every position."""

    value: Value

    width = 0

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        return self.value

    def boxed(self, count: int, columns: Iterator[Any], shared: Iterator[Any]) -> list[Any]:
        return [next(shared)] * count


@dataclass(frozen=True, eq=False)
class Views(Layout):
    """Views of an older array. Each is the `template`, with a column for each of the `symbols`, given with bounds."""

    template: ArrayValue
    symbols: tuple[tuple[str, Interval], ...]

    can_be_boxed = False

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.symbols)

    def member(self, b: Builder, cells: Iterator[ArrayValue], owner: Owner) -> Value:
        values = {name: b.load_index(next(cells).reader()(()), "at", bounds) for name, bounds in self.symbols}
        shape = tuple(extent.substitute(values) for extent in self.template.shape)
        return replace(self.template, shape=shape, memlet=self.template.stored[0].substitute(values), region=None)
