"""The type lattice: what compiled code has to know about a value in order to hold it.

A `Kind` is one way to hold a value: as a constant, a number, an array, a tuple or a Python object. A `Type` is a union
of a few kinds, distinguished by a tag at run time, and `ANYTHING` is the top. Two things use the lattice:

- A callback expects a type of its result. `type_of` finds that of a real value, and `Type.join` widens it.
- A join gives a variable a slot for each kind that it may have. `kind_of_traced` finds that of a traced value.

To pass a new kind of value between Python and compiled code, subclass `Kind` and add a case to those two functions.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, islice
from types import FunctionType, MemberDescriptorType, ModuleType, NoneType
from typing import Any, Literal, Protocol

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.integers import WideInteger
from sdfgjit.frontend.core.values import ArrayValue, Opaque, Value, choice
from sdfgjit.frontend.introspection import classes
from sdfgjit.frontend.introspection.classes import Category, fits_64_bits, is_named_tuple, strided_layout
from sdfgjit.frontend.wide.words import UINT64, Words
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import INT64, TRUE, Expr, compare
from sdfgjit.ir.index import ONE

_MOST_ALTERNATIVES = 4
_LONGEST_TUPLE, _DEEPEST_TUPLE = 16, 4
_MOST_LINKED = 32
_MOST_HINTS, _MOST_DEEP_HINTS, _DEEPEST_HINTS = 64, 4, 3
# In `hints`, the key for the items of a sequence.
ITEM = ()
# The key for a dict's keys.
KEY = ((),)
# What stands in for the next item of an iterator that has none.
EXHAUSTED = type("Exhausted", (), {})()
# The plain numbers, arrays and objects that compiled code is given for a value; None if it has another type.
Outputs = list[Any] | None


class Receiver(Protocol):
    """Makes the containers that take the outputs of a value, in the order of `Kind.outputs`."""

    def scalar(self, dtype: DType) -> Expr: ...

    def array(self, kind: ArrayKind) -> ArrayValue: ...

    def object(self, kind: type | None, hints: Mapping[Any, Type]) -> Opaque: ...

    def constant(self, value: Any) -> Value: ...

    def perhaps(self) -> AbstractContextManager[None]:
        """A context for the outputs that are there on some paths only."""


class Kind(ABC):
    """One alternative of a type."""

    @property
    def key(self) -> Hashable:
        """What the kinds that `join` can merge have in common. A type has one kind for each key."""
        return self

    @property
    def blank(self) -> Sequence[Any]:
        """The outputs when the value is of another kind."""
        return ()

    @abstractmethod
    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        """At run time: the outputs for a real value. `fresh` is what `fresh_arrays` has found in it."""

    @abstractmethod
    def receive(self, receiver: Receiver) -> Value:
        """While tracing: the traced value that those outputs make up."""

    def join(self, other: Any) -> Kind:
        """A kind that covers this one and another with the same key."""
        return self


@dataclass(frozen=True)
class Type:
    """A union of kinds. With more than one, the first output is a tag, and the outputs of each kind follow."""

    kinds: tuple[Kind, ...]

    @property
    def blank(self) -> list[Any]:
        """The outputs when the value is of another type."""
        tag = [0] if len(self.kinds) > 1 else []
        return tag + [output for kind in self.kinds for output in kind.blank]

    @property
    def has_fresh_arrays(self) -> bool:
        """Whether it expects an array whose memory nothing else can reach."""
        members = (member for kind in self.kinds if isinstance(kind, TupleKind) for member in kind.members)
        is_fresh = any(isinstance(kind, ArrayKind) and kind.is_fresh for kind in self.kinds)
        return is_fresh or any(member.has_fresh_arrays for member in members)

    @cached_property
    def outputs(self) -> Callable[[Any, Collection[int]], Outputs]:
        """The function that `Kind.outputs` is for a kind. It runs after every callback, so it is prepared once."""
        if len(self.kinds) == 1:
            return self.kinds[0].outputs
        blanks = [kind.blank for kind in self.kinds]
        layouts = []
        for tag, kind in enumerate(self.kinds):
            layouts.append((kind.outputs, [tag, *chain(*blanks[:tag])], [*chain(*blanks[tag + 1 :])]))

        def tagged(value: Any, fresh: Collection[int]) -> Outputs:
            for outputs, before, after in layouts:
                if (own := outputs(value, fresh)) is not None:
                    return before + own + after
            return None

        return tagged

    def receive(self, receiver: Receiver) -> Value:
        """The traced value that the outputs make up: a `Choice`, if there are several kinds."""
        if len(self.kinds) == 1:
            return self.kinds[0].receive(receiver)
        tag, last = receiver.scalar(INT64), len(self.kinds) - 1
        with receiver.perhaps():
            values = [kind.receive(receiver) for kind in self.kinds]
        return choice([(TRUE if k == last else compare("equal", tag, k), value) for k, value in enumerate(values)])

    def join(self, other: Type) -> Type:
        """The least type that covers both, or one for any object if that would have too many kinds."""
        found: dict[Hashable, Kind] = {}
        for kind in (*self.kinds, *other.kinds):
            if kind.key in found:
                kind = found.pop(kind.key).join(kind)
            found[kind.key] = found[kind.key].join(kind) if kind.key in found else kind
        if len(found) > _MOST_ALTERNATIVES:
            # A loop has to go on telling the end of its iterator from an item.
            end = constant_kind(EXHAUSTED)
            return Type((end, *ANYTHING.kinds)) if end in found else ANYTHING
        # An object of any class would take every value, so it comes last.
        return Type(tuple(sorted(found.values(), key=lambda kind: isinstance(kind, ObjectKind))))


def only(kind: Kind) -> Type:
    """The type that has just this kind."""
    return Type((kind,))


@dataclass(frozen=True)
class ConstantKind(Kind):
    """One particular object, which needs no storage. Make it with `constant_kind`."""

    value: Any = field(compare=False)
    identity: Hashable

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        return [] if value is self.value else None

    def receive(self, receiver: Receiver) -> Value:
        return self.value if self.value is None or self.value is EXHAUSTED else receiver.constant(self.value)


def constant_kind(value: Any) -> ConstantKind:
    """The kind of this very object. Equal strings count as one."""
    return ConstantKind(value, (type(value), value) if isinstance(value, str) else id(value))


@dataclass(frozen=True)
class NumberKind(Kind):
    """A scalar of exactly one of Python's or NumPy's types. A Python integer fits int64."""

    kind: Any

    blank = (0,)

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not self.kind or (self.kind is int and not fits_64_bits(value)):
            return None
        return [complex(value) if self.kind is np.complex64 else value]

    def receive(self, receiver: Receiver) -> Value:
        return v.Number(self.kind, receiver.scalar(v.dtype_of(self.kind(0))))

    def join(self, other: Kind) -> Kind:
        return other


@dataclass(frozen=True)
class WideKind(Kind):
    """A Python integer of 64 bits and a sign."""

    key, blank = NumberKind(int), (np.uint64(0), np.uint64(0))

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not int or not -(2**64) <= value < 2**64:
            return None
        return [np.uint64(value % 2**64), np.uint64((value >> 64) % 2**64)]

    def receive(self, receiver: Receiver) -> Value:
        return WideInteger(Words((receiver.scalar(UINT64), receiver.scalar(UINT64)), (-(2**64), 2**64 - 1)))


@dataclass(frozen=True)
class ArrayKind(Kind):
    """An array of one dtype, rank and memory order. Its outputs are the object, its shape, and perhaps its strides."""

    dtype: DType
    order: tuple[int, ...]  # The axes, slowest first.
    writeable: bool
    # Known only of a real array:
    is_dense: bool = False
    is_fresh: bool = False  # Nothing else can reach its memory.
    ones: frozenset[int] = frozenset()  # The axes of one element.
    # Known only of a traced one:
    broadcast: frozenset[int] = frozenset()  # The axes whose stride is zero.
    part: Literal["real", "imag"] | None = None

    @property
    def key(self) -> Hashable:
        return self.dtype, len(self.order), self.writeable

    @property
    def blank(self) -> list[Any]:
        return [None] + [0] * len(self.order) * (1 if self.is_dense else 2)

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        if type(value) is not np.ndarray or value.dtype != self.dtype or value.ndim != len(self.order):
            return None
        if value.dtype is not self.dtype and classes.is_twin(value.dtype):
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

    def receive(self, receiver: Receiver) -> Value:
        return receiver.array(self)

    def join(self, other: ArrayKind) -> Kind:
        """A kind for both arrays, or a Python object if their memory orders conflict."""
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
    """A tuple or named tuple of one length, with a type for each member."""

    kind: Any
    members: tuple[Type, ...]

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

    def receive(self, receiver: Receiver) -> Value:
        return tuple.__new__(self.kind, [member.receive(receiver) for member in self.members])

    def join(self, other: TupleKind) -> Kind:
        return replace(self, members=tuple(map(Type.join, self.members, other.members)))


@dataclass(frozen=True)
class ObjectKind(Kind):
    """A Python object of exactly one class, or of any. `hints` are the likely types of its attributes and items."""

    kind: type | None = None
    hints: Mapping[object, Type] = field(default_factory=dict, compare=False)

    key, blank = object, (None,)

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        return [value] if self.kind is None or (type(value) is self.kind and has_own_methods(value)) else None

    def receive(self, receiver: Receiver) -> Value:
        return receiver.object(self.kind, self.hints)

    def join(self, other: ObjectKind) -> Kind:
        return other if self.kind is other.kind else ObjectKind()


ANYTHING = only(ObjectKind())
NOTHING = only(constant_kind(None))


def instances_of(kind: type) -> Type:
    """The type of any instance of a built-in class."""
    if kind is NoneType:
        return NOTHING
    return only(NumberKind(kind) if kind in v.PYTHON_DTYPES else ObjectKind(kind))


def type_of(value: Any, fresh: Collection[int] = (), depth: int = 0) -> Type:
    """The narrowest type of a real value. `fresh` is what `fresh_arrays` has found in it."""
    return only(_kind_of(value, fresh, depth))


def _kind_of(value: Any, fresh: Collection[int], depth: int) -> Kind:
    kind: Any = type(value)
    category = classes.category_of(kind)
    if category is Category.PROXY:
        return ObjectKind(kind)
    if value is None or value is EXHAUSTED:
        return constant_kind(value)
    if isinstance(value, (ModuleType, type, np.dtype, np.ufunc)) and classes.stands_for_itself(value):
        return constant_kind(value)
    if kind is int and not fits_64_bits(value):
        return WideKind() if classes.needs_unsigned(value) else ObjectKind(int)
    if category is Category.NUMBER and (kind in v.PYTHON_DTYPES or _is_plain_scalar(value)):
        return NumberKind(kind)
    if category is Category.ARRAY and value.dtype in v.DTYPES and value.flags.aligned:
        return ObjectKind(kind) if classes.is_twin(value.dtype) else _array_kind(value, id(value) in fresh)
    if category is Category.TUPLE and len(value) <= _LONGEST_TUPLE and depth < _DEEPEST_TUPLE:
        return TupleKind(kind, tuple(type_of(member, fresh, depth + 1) for member in value))
    return ObjectKind(kind, hints_of(value, depth)) if has_own_methods(value) else ObjectKind()


def kind_of_traced(value: Value) -> Kind:
    """The kind of a traced value that is no `Choice`. It leaves a tuple's members and an object's class open."""
    if v.is_number(value):
        return NumberKind(v.kind_of(value))
    if isinstance(value, ArrayValue):
        axes = enumerate(zip(value.ranks, value.shape, strict=True))
        broadcast = frozenset(axis for axis, (rank, extent) in axes if not rank and extent is not ONE)
        return ArrayKind(value.dtype, value.order, value.writeable, broadcast=broadcast, part=value.part)
    if isinstance(value, Opaque):
        return ObjectKind()
    if isinstance(value, tuple):
        return TupleKind(type(value), (ANYTHING,) * len(value))
    return constant_kind(value)


def _is_plain_scalar(value: Any) -> bool:
    """Whether the NumPy scalar has the very type that compiled code gives for its dtype."""
    return value.dtype in v.DTYPES and type(value) is v.DTYPES[value.dtype].type


def _array_kind(array: Any, is_fresh: bool) -> Kind:
    """The kind of a real array. One whose elements overlap stays a Python object."""
    order = classes.dense_order(array)
    if order is None:
        layout = strided_layout(array)
        if layout is None or layout[2]:  # Its elements overlap.
            return ObjectKind(np.ndarray)
        order = layout[0]
    ones = frozenset(axis for axis, extent in enumerate(array.shape) if extent == 1)
    is_dense = array.transpose(order).flags.c_contiguous
    return ArrayKind(v.DTYPES[array.dtype], order, array.flags.writeable, is_dense, is_fresh, ones)


def hints_of(value: Any, depth: int = 0) -> dict[object, Type]:
    """The types of an object's attributes and items, found without running any of its code."""
    if depth >= _DEEPEST_HINTS:
        return {}
    # Deep down, as for the vectors of a list of bodies, only a few attributes count, since they branch out.
    members = _sample_members(value, _MOST_HINTS if depth < _DEEPEST_HINTS - 1 else _MOST_DEEP_HINTS)
    return {key: type_of(member, (), depth + 1) for key, member in members}


def _sample_members(value: Any, most_named: int) -> Iterable[tuple[object, Any]]:
    """The first item of a container, with a dict's key, and so many of the members that have names."""
    if issubclass(type(value), dict):
        pairs = list(islice(dict.items(value), most_named))
        first = [each for key, member in pairs[:1] for each in ((KEY, key), (ITEM, member))]
        return first + [(key, member) for key, member in pairs if type(key) is str]
    if type(value) in (list, tuple, set, frozenset, deque):
        return [(ITEM, member) for member in islice(value, 1)]
    return list(islice(attributes_of(value), most_named))


def attributes_of(value: Any) -> Iterator[tuple[str, Any]]:
    """The names and values in an object's dict and in its `__slots__`, found without running any of its code."""
    yield from list(_instance_dict(value).items())
    for base in type(value).__mro__:
        for name, slot in list(vars(base).items()) if "__slots__" in vars(base) else ():
            with suppress(AttributeError):
                yield from [(name, slot.__get__(value))] if type(slot) is MemberDescriptorType else ()


def is_linked(value: Any) -> bool:
    """Whether the object is a node of a long chain or a large tree of its class, which no trace can take apart."""
    found, seen = [value], {id(value)}
    for node in found:
        for _, member in attributes_of(node) if not isinstance(node, (type, ModuleType, FunctionType)) else ():
            if type(member) is type(value) and id(member) not in seen:
                seen.add(id(member))
                found.append(member)
        if len(found) > _MOST_LINKED:
            return has_own_methods(value)
    return False


def _instance_dict(value: Any) -> dict[str, Any]:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def has_own_methods(value: Any) -> bool:
    """Whether no attribute of the object hides a method of its class, which the trace may follow."""
    kind: type = type(value)
    return not kind.__dictoffset__ or method_names(kind).isdisjoint(_instance_dict(value))


@lru_cache(maxsize=256)
def method_names(kind: type) -> frozenset[str]:
    """The names of the functions that a class has or inherits."""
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
                if member.flags.owndata or _is_only_view(member):
                    found.add(id(member))
            elif type(member) is tuple or (isinstance(member, tuple) and is_named_tuple(type(member))):
                fresh_arrays(member, found)
    return found


def _is_only_view(array: Any) -> bool:
    """Whether nothing but this view refers to the array that owns its memory."""
    return type(array.base) is np.ndarray and array.base.flags.owndata and sys.getrefcount(array.base) == 2
