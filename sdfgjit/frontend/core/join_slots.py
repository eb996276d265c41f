"""The kinds of storage that carry a variable through a join."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.retracing import RetraceHint
from sdfgjit.frontend.core.types import ArrayKind
from sdfgjit.frontend.core.values import Number, Unmergeable, Value
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir.data import DType
from sdfgjit.ir.index import Index


@dataclass(frozen=True)
class Cell:
    """A scalar container. Values that are equal on every edge share one, so equal extents stay equal."""

    number: int
    dtype: DType
    bounds: tuple[int, int] = INT64_RANGE


@dataclass(frozen=True, eq=False)
class Kept:
    """A value that is the same on every edge. For a number, the cell `wide` may hold it in a wider dtype too."""

    value: Value
    wide: Cell | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kept) and identical(self.value, other.value) and self.wide == other.wide


@dataclass(frozen=True)
class NumberSlot:
    """A number of one type, in a cell."""

    kind: type
    cell: Cell
    origins: tuple[object, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class WideSlot:
    """A Python integer that does not fit int64 on some edge, with a cell for each of its words."""

    bounds: tuple[int, int]
    cells: tuple[Cell, ...]
    origins: tuple[object, ...] = field(compare=False)
    narrowing: RetraceHint | None = field(compare=False)


@dataclass(frozen=True)
class ArraySlot:
    """An array, carried by the reference with this `number` and by a cell for each extent or stride that varies."""

    number: int
    kind: ArrayKind
    element_dtype: DType  # Unlike the kind's, it is complex for the real part of a complex array.
    shape: tuple[Index | Cell, ...]
    strides: tuple[Index | Cell, ...] | None  # None if it is dense.
    partners: frozenset[str]
    siblings: frozenset[int]  # The earlier slots that it may share memory with.
    identity: Cell | None  # The number of its `ViewIdentity`, if it is a view on some edge.
    may_be_whole: bool


@dataclass(frozen=True)
class ObjectSlot:
    """A Python object, carried by the reference with this `number`."""

    number: int
    kind: type | None
    is_own: bool
    is_unseen: bool
    finalizes: bool
    hints: Mapping[object, Any] = field(compare=False)


@dataclass(frozen=True)
class TupleSlot:
    """A tuple, whose members are carried one by one."""

    kind: Any
    members: tuple[Form, ...]


Slot = Kept | NumberSlot | WideSlot | ArraySlot | ObjectSlot | TupleSlot


@dataclass(frozen=True)
class Form:
    """How one variable is carried: a slot for each type that it may have."""

    slots: Mapping[object, Slot]
    tag: Cell | None = None

    def with_indices(self, change: Callable[[Index], Index]) -> Form:
        """The form, with a change made to each extent and stride that its arrays have on every edge."""

        def changed(parts: tuple[Index | Cell, ...]) -> tuple[Index | Cell, ...]:
            return tuple(change(part) if isinstance(part, Index) else part for part in parts)

        slots = dict(self.slots)
        for key, slot in self.slots.items():
            if isinstance(slot, ArraySlot):
                slots[key] = replace(slot, shape=changed(slot.shape), strides=slot.strides and changed(slot.strides))
        return Form(slots, self.tag)


def identical(left: Any, right: Any) -> bool:
    """Whether two values are certain to be the same at run time."""
    if left is right or type(left) is not type(right):
        return left is right
    if isinstance(left, (Number, str, Unmergeable)):
        return bool(left == right)
    if v.is_number(left):
        return repr(left) == repr(right)
    return isinstance(left, tuple) and len(left) == len(right) and all(map(identical, left, right))
