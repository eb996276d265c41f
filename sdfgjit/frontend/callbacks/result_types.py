"""The types that compiled code expects of a callback's result, and how a value of such a type comes into a trace."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, islice
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfgjit.frontend.boundary.fingerprint import (
    fits_64_bits,
    hides_class,
    is_named_tuple,
    needs_unsigned,
    stands_for_itself,
    strided_layout,
)
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.merge import choice
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.wide.integers import WideInteger
from sdfgjit.frontend.wide.words import UINT64, Words
from sdfgjit.ir.data import DType, Reference, dense_strides
from sdfgjit.ir.expr import INT64, TRUE, compare
from sdfgjit.ir.index import ONE

if TYPE_CHECKING:
    from sdfgjit.frontend.callbacks.result_slots import ResultSlots

_MOST_ALTERNATIVES = 4
_LONGEST_TUPLE = 16
_MOST_HINTS = 64
# In `hints`, the key for the items of a sequence.
ITEM = ()
# What stands in for the next item of an iterator that has none.
EXHAUSTED = type("Exhausted", (), {})()
Outputs = list[Any] | None


class Kind:
    """One alternative of a type."""

    @property
    def key(self) -> Hashable:
        """Alternatives with equal keys would share their storage where paths meet."""
        raise NotImplementedError

    @property
    def blank(self) -> list[Any]:
        """The outputs when the value is of another kind."""
        raise NotImplementedError

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        """What compiled code is given for the value, or None if it is of another kind."""
        raise NotImplementedError

    def arrive(self, slots: ResultSlots) -> Value:
        raise NotImplementedError

    def join(self, other: Any) -> Kind:
        """A kind that covers this one and another with the same key."""
        return self


@dataclass(frozen=True)
class ResultType:
    kinds: tuple[Kind, ...]

    @property
    def blank(self) -> list[Any]:
        return [0] * (len(self.kinds) > 1) + [output for kind in self.kinds for output in kind.blank]

    @property
    def has_fresh_arrays(self) -> bool:
        members = (member for kind in self.kinds if isinstance(kind, TupleKind) for member in kind.members)
        is_fresh = any(isinstance(kind, ArrayKind) and kind.is_fresh for kind in self.kinds)
        return is_fresh or any(member.has_fresh_arrays for member in members)

    @cached_property
    def outputs(self) -> Callable[[Any, Collection[int]], Outputs]:
        """As for a kind. It runs after every callback, so all that can be is worked out here."""
        if len(self.kinds) == 1:
            return self.kinds[0].outputs
        blanks = [kind.blank for kind in self.kinds]
        frames = [
            (kind.outputs, [k, *chain(*blanks[:k])], [*chain(*blanks[k + 1 :])]) for k, kind in enumerate(self.kinds)
        ]

        def tagged(value: Any, fresh: Collection[int]) -> Outputs:
            for outputs, before, after in frames:
                if (own := outputs(value, fresh)) is not None:
                    return before + own + after
            return None

        return tagged

    def arrive(self, slots: ResultSlots) -> Value:
        if len(self.kinds) == 1:
            return self.kinds[0].arrive(slots)
        tag, last = slots.scalar(INT64), len(self.kinds) - 1
        with slots.perhaps():
            values = [kind.arrive(slots) for kind in self.kinds]
        return choice([(TRUE if k == last else compare("equal", tag, k), value) for k, value in enumerate(values)])

    def join(self, other: ResultType) -> ResultType:
        found: dict[Hashable, Kind] = {}
        for kind in (*self.kinds, *other.kinds):
            if kind.key in found:
                kind = found.pop(kind.key).join(kind)
            found[kind.key] = found[kind.key].join(kind) if kind.key in found else kind
        if len(found) > _MOST_ALTERNATIVES:
            return ANYTHING
        # An object of any class would take every value, so it comes last.
        return ResultType(tuple(sorted(found.values(), key=lambda kind: isinstance(kind, ObjectKind))))


def only(kind: Kind) -> ResultType:
    return ResultType((kind,))


@dataclass(frozen=True, eq=False)
class ConstantKind(Kind):
    value: Any

    @property
    def key(self) -> Hashable:
        return id(self.value)

    @property
    def blank(self) -> list[Any]:
        return []

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        return [] if value is self.value else None

    def arrive(self, slots: ResultSlots) -> Value:
        return self.value if self.value is None or self.value is EXHAUSTED else slots.inputs.constant(self.value)


@dataclass(frozen=True)
class NumberKind(Kind):
    kind: Any

    @property
    def key(self) -> Hashable:
        return id(self.kind), "number"

    @property
    def blank(self) -> list[Any]:
        return [0]

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not self.kind or (self.kind is int and not fits_64_bits(value)):
            return None
        return [complex(value) if self.kind is np.complex64 else value]

    def arrive(self, slots: ResultSlots) -> Value:
        return v.Number(self.kind, slots.scalar(v.dtype_of(self.kind(0))))

    def join(self, other: Kind) -> Kind:
        return other


@dataclass(frozen=True)
class WideKind(Kind):
    """A Python integer of 64 bits and a sign."""

    @property
    def key(self) -> Hashable:
        return NumberKind(int).key

    @property
    def blank(self) -> list[Any]:
        return [np.uint64(0)] * 2

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not int or not -(2**64) <= value < 2**64:
            return None
        return [np.uint64(value % 2**64), np.uint64((value >> 64) % 2**64)]

    def arrive(self, slots: ResultSlots) -> Value:
        return WideInteger(Words((slots.scalar(UINT64), slots.scalar(UINT64)), (-(2**64), 2**64 - 1)))


@dataclass(frozen=True)
class ArrayKind(Kind):
    dtype: DType
    order: tuple[int, ...]
    is_dense: bool
    writeable: bool
    is_fresh: bool  # Nothing else can reach its memory.
    ones: frozenset[int]  # The axes of one element.

    @property
    def key(self) -> Hashable:
        return self.dtype, len(self.order), self.writeable

    @property
    def blank(self) -> list[Any]:
        return [None] + [0] * len(self.order) * (1 if self.is_dense else 2)

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not np.ndarray or value.dtype != self.dtype or value.ndim != len(self.order):
            return None
        flags, shape = value.flags, value.shape
        if flags.writeable != self.writeable or not flags.aligned or (self.is_fresh and id(value) not in fresh):
            return None
        if self.ones and any(shape[axis] != 1 for axis in self.ones):
            return None
        if (flags if len(shape) < 2 else value.transpose(self.order).flags).c_contiguous:
            if self.is_dense:
                return [value, *shape]
        elif self.is_dense or (layout := strided_layout(value)) is None or layout[0] != self.order or layout[2]:
            return None
        return [value, *shape, *(stride // value.itemsize for stride in value.strides)]

    def arrive(self, slots: ResultSlots) -> Value:
        first = slots.reference(Reference(self.dtype), is_shared=not self.is_fresh)
        extents = [slots.extent() for _ in self.order]
        shape = tuple(ONE if axis in self.ones else extent for axis, extent in enumerate(extents))
        strides = dense_strides(shape, self.order) if self.is_dense else tuple(slots.stride() for _ in shape)
        data = Reference(self.dtype, shape, strides)
        memlet = slots.bind(data, first, is_shared=not self.is_fresh)
        return v.ArrayValue(self.dtype, shape, v.ranks_of(self.order, shape), memlet, data, writeable=self.writeable)

    def join(self, other: ArrayKind) -> Kind:
        ones = self.ones & other.ones
        if [k for k in self.order if k not in other.ones] == [k for k in other.order if k not in other.ones]:
            order = self.order
        elif [k for k in self.order if k not in self.ones] == [k for k in other.order if k not in self.ones]:
            order = other.order
        else:
            return ObjectKind(np.ndarray)
        is_dense, is_fresh = self.is_dense and other.is_dense, self.is_fresh and other.is_fresh
        return replace(self, order=order, is_dense=is_dense, is_fresh=is_fresh, ones=ones)


@dataclass(frozen=True)
class TupleKind(Kind):
    kind: Any
    members: tuple[ResultType, ...]

    @property
    def key(self) -> Hashable:
        return self.kind, len(self.members)

    @property
    def blank(self) -> list[Any]:
        return [output for member in self.members for output in member.blank]

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not self.kind or len(value) != len(self.members):
            return None
        found: list[Any] = []
        for member, part in zip(self.members, value):  # noqa: B905  (A keyword is slow.)
            if (own := member.outputs(part, fresh)) is None:
                return None
            found += own
        return found

    def arrive(self, slots: ResultSlots) -> Value:
        return tuple.__new__(self.kind, [member.arrive(slots) for member in self.members])

    def join(self, other: TupleKind) -> Kind:
        return replace(self, members=tuple(map(ResultType.join, self.members, other.members)))


@dataclass(frozen=True)
class ObjectKind(Kind):
    kind: type | None = None
    hints: Mapping[object, ResultType] = field(default_factory=dict, compare=False)

    @property
    def key(self) -> Hashable:
        return object

    @property
    def blank(self) -> list[Any]:
        return [None]

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        return [value] if self.kind is None or (type(value) is self.kind and _has_own_methods(value)) else None

    def arrive(self, slots: ResultSlots) -> Value:
        return slots.object(self.kind, self.hints)

    def join(self, other: ObjectKind) -> Kind:
        return other if self.kind is other.kind else ObjectKind()


ANYTHING = only(ObjectKind())
NOTHING = only(ConstantKind(None))


def type_of(value: Any, fresh: Collection[int] = (), depth: int = 0) -> ResultType:
    return only(_kind_of(value, fresh, depth))


def _kind_of(value: Any, fresh: Collection[int], depth: int) -> Kind:
    kind: Any = type(value)
    if hides_class(kind):
        return ObjectKind(kind)
    if value is None or value is EXHAUSTED or (stands_for_itself(value) and isinstance(value, (ModuleType, type))):
        return ConstantKind(value)
    if isinstance(value, (np.dtype, np.ufunc)) and stands_for_itself(value):
        return ConstantKind(value)
    if kind is int and needs_unsigned(value):
        return WideKind()
    if kind in v.PYTHON_DTYPES or (isinstance(value, (np.number, np.bool_)) and _is_plain_scalar(value)):
        return NumberKind(kind) if kind is not int or fits_64_bits(value) else ObjectKind(int)
    if kind is np.ndarray and value.dtype in v.DTYPES and value.flags.aligned:
        return _array_kind(value, id(value) in fresh)
    if (kind is tuple or is_named_tuple(kind)) and len(value) <= _LONGEST_TUPLE and depth < 4:
        return TupleKind(kind, tuple(type_of(member, fresh, depth + 1) for member in value))
    return ObjectKind(kind, hints_of(value, depth)) if _has_own_methods(value) else ObjectKind()


def _is_plain_scalar(value: Any) -> bool:
    return value.dtype in v.DTYPES and type(value) is v.DTYPES[value.dtype].type


def _array_kind(array: Any, is_fresh: bool) -> Kind:
    if array.flags.c_contiguous or array.flags.f_contiguous:
        order = tuple(range(array.ndim))[:: 1 if array.flags.c_contiguous else -1]
    elif (layout := strided_layout(array)) and not layout[2]:
        order = layout[0]
    else:
        return ObjectKind(np.ndarray)
    ones = frozenset(axis for axis, extent in enumerate(array.shape) if extent == 1)
    is_dense = array.transpose(order).flags.c_contiguous
    return ArrayKind(v.DTYPES[array.dtype], order, is_dense, array.flags.writeable, is_fresh, ones)


def hints_of(value: Any, depth: int = 0) -> dict[object, ResultType]:
    """The types of an object's attributes and items, found without running any of its code."""
    members: Iterable[tuple[object, Any]] = ()
    if depth < 2:
        if issubclass(type(value), dict):
            members = ((key if type(key) is str else ITEM, member) for key, member in dict.items(value))
        elif type(value) in (list, tuple):
            members = ((ITEM, member) for member in value[:1])
        else:
            members = _instance_dict(value).items()
    return {key: type_of(member, (), depth + 1) for key, member in islice(members, _MOST_HINTS)}


def _instance_dict(value: Any) -> dict[str, Any]:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def _has_own_methods(value: Any) -> bool:
    """Whether no attribute of the object hides a method of its class, which the trace may follow."""
    kind: type = type(value)
    return not kind.__dictoffset__ or _method_names(kind).isdisjoint(_instance_dict(value))


@lru_cache(maxsize=256)
def _method_names(kind: type) -> frozenset[str]:
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    return frozenset(name for name, member in members if isinstance(member, FunctionType))


def fresh_arrays(holder: Any, found: set[int] | None = None) -> set[int]:
    """The identities of the arrays in a list or tuple whose memory can be reached in no other way."""
    found = set() if found is None else found
    for position in range(min(len(holder), _LONGEST_TUPLE)):
        # One reference is the holder's, and the other the argument's.
        if sys.getrefcount(holder[position]) == 2:
            member = holder[position]
            if type(member) is np.ndarray:
                if member.flags.owndata or (
                    type(member.base) is np.ndarray and member.base.flags.owndata and sys.getrefcount(member.base) == 2
                ):
                    found.add(id(member))
            elif type(member) is tuple or (isinstance(member, tuple) and is_named_tuple(type(member))):
                fresh_arrays(member, found)
    return found
