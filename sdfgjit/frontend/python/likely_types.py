"""Guesses the types with which traced values come back from Python. A wrong guess only costs a continuation."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

from sdfgjit.frontend.core import types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.types import Type
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.data import dense_strides
from sdfgjit.ir.index import as_index

_MOST_SAMPLES = 8
_CONTAINERS: tuple[type, ...] = list, tuple, dict, range, set, frozenset, deque
_CONTAINERS += type({}.keys()), type({}.values()), type({}.items())
# The form in which one of these is pickled has a container with the items that are left.
_SAMPLES: tuple[Iterable[Any], ...] = [], (), range(0), {}, {}.values(), {}.items(), reversed([])
_ITERATORS = frozenset(type(iter(each)) for each in _SAMPLES)


def likely_type_of(value: Value) -> Type:
    """The type of the real value that a traced one stands for."""
    if is_wide(value):
        return types.only(types.WideKind())
    match value:
        case v.Choice():
            return reduce(Type.join, map(likely_type_of, value.parts))
        case v.Number():
            return types.only(types.NumberKind(value.kind))
        case v.ArrayValue():
            return types.only(types.ArrayKind(value.dtype, value.order, value.writeable, _is_dense(value)))
        case v.Opaque():
            return types.only(types.ObjectKind(value.kind, value.hints))
        case v.Foreign():
            return types.type_of(value.value)
        case tuple():
            return types.only(types.TupleKind(type(value), tuple(map(likely_type_of, value))))
        case list():
            return types.only(types.ObjectKind(list, {types.ITEM: likely_type_of(value[0])} if value else {}))
        case dict():
            hints: dict[object, Type] = {k if type(k) is str else types.ITEM: likely_type_of(value[k]) for k in value}
            return types.only(types.ObjectKind(dict, hints))
        case v.Traced():
            return types.ANYTHING
    return types.type_of(value)


def likely_item_type(b: Builder, items: v.Items) -> Type | None:
    """The type that covers the first few items, or None if those cannot be looked at."""
    count = min(items.length.offset, _MOST_SAMPLES) if items.length.is_constant else 1
    if items.runs_code or count < 1:
        return None
    with b.into():  # What reading them emits is thrown away.
        samples = [items.item(as_index(position)) for position in range(count)]
    return reduce(Type.join, map(likely_type_of, samples))


def likely_item_of(value: Value) -> Type | None:
    """The type of the items that iterating over a traced value gives, or None. Nothing is emitted or used up."""
    match value:
        case v.Range():
            return types.instances_of(int)
        case v.ArrayValue(ndim=1):
            return types.only(types.NumberKind(value.dtype.type))
        case v.ArrayValue() if value.ndim:
            order = tuple(axis - 1 for axis in value.order if axis)
            is_dense = _is_dense(value) and value.order[0] == 0
            return types.only(types.ArrayKind(value.dtype, order, value.writeable, is_dense))
        case v.Opaque():
            return None if value.kind is dict else value.hints.get(types.ITEM)
        case v.Foreign():
            with suppress(RuntimeError):  # A dict has changed its size under its iterator.
                return _peeked(value.value)
        case tuple() | list() | dict():
            return next(map(likely_type_of, value), None)
    return None


def tuples_of(members: Iterable[Type | None]) -> Type | None:
    """The type of tuples with these members, if each has one."""
    given = tuple(members)
    return types.only(types.TupleKind(tuple, tuple(filter(None, given)))) if all(given) else None


def _peeked(iterable: Any) -> Type | None:
    """The type of an item of one of Python's own containers or iterators, found without advancing it."""
    kind = type(iterable)
    if kind in _CONTAINERS:
        return next(map(types.type_of, iterable), None)
    if kind is enumerate:
        return tuples_of([types.instances_of(int), _peeked(iterable.__reduce__()[1][0])])
    if kind is zip:
        return tuples_of(map(_peeked, iterable.__reduce__()[1]))
    return _peeked(iterable.__reduce__()[1][0]) if kind in _ITERATORS else None


def _is_dense(array: v.ArrayValue) -> bool:
    """Whether the array is known to have no gaps."""
    return array.memlet is None or array.strides == dense_strides(array.shape, array.order)
