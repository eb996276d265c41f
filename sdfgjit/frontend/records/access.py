"""Subscripts and attributes of record arrays, rows and packed fields, and the functions that make a record array."""

import operator
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.frontend.core import arrays, record_arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.record_arrays import Records
from sdfgjit.frontend.core.retracing import Refusal
from sdfgjit.frontend.core.scalars import is_integer, to_constant
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import indexing
from sdfgjit.frontend.numpy.conversion import copied
from sdfgjit.frontend.records import fields
from sdfgjit.ir.index import product

_HEADER = "dtype", "shape", "strides"


def _field_name(b: Builder, records: Records, key: Value) -> str | None:
    """The field that a subscript names, if it does. A row also numbers its fields."""
    names = records.dtype.names or ()
    if not records.shape and is_integer(key) and -len(names) <= (k := to_constant(b, key, "a field")) < len(names):
        return names[k]
    return key if type(key) is str else None


def _is_basic(records: Records, key: Value) -> bool:
    """Whether the subscript has only integers and slices, and so gives a view."""
    entries = key if type(key) is tuple else (key,)
    are_plain = (
        isinstance(x, slice) or (v.is_number(x) and is_integer(x) and v.kind_of(x) is not bool) for x in entries
    )
    return 0 < len(entries) <= len(records.shape) and all(are_plain)


def _is_picking(records: Records, key: Value) -> bool:
    """Whether the subscript is a mask or an array of positions, for a vector."""
    return isinstance(key, ArrayValue) and key.ndim == len(records.shape) == 1


def _words_at(b: Builder, records: Records, key: Value) -> ArrayValue:
    words = indexing.get_item(b, records.words, key)
    assert isinstance(words, ArrayValue)
    return words


def _copy_of(b: Builder, records: Records, words: ArrayValue) -> Value:
    """A new array like `records`, with the contents of these words."""
    words = arrays.stored(b, copied(b, words, range(words.ndim)), "records")
    return Records(words, records.dtype, records.kind, b.reserve())


@lowers(Records, operator.getitem)
def _item(b: Builder, owner: Value, key: Value) -> Any:
    if isinstance(key, Records) and key.is_field:
        key = key.as_array(b, None)
        if isinstance(owner, ArrayValue):
            return indexing.get_item(b, owner, key)
    if not isinstance(owner, Records):
        return NotImplemented
    if (name := _field_name(b, owner, key)) is not None:
        return fields.field(b, owner, name)
    if _is_basic(owner, key):
        return owner.item(b, _words_at(b, owner, key))
    if _is_picking(owner, key) and owner.is_field:
        return indexing.get_item(b, owner.as_array(b, None), key) if _is_mask(key) else _gather(b, owner, key)
    return _copy_of(b, owner, _words_at(b, owner, key)) if _is_picking(owner, key) else NotImplemented


def _is_mask(key: Any) -> bool:
    return bool(key.dtype.kind == "b")


def _gather(b: Builder, field: Records, positions: Value) -> ArrayValue:
    """The elements of a packed field at some positions. Only their words are copied."""
    words = arrays.stored(b, _words_at(b, field, positions))
    return Records(words, field.dtype, np.ndarray).as_array(b, None)


@lowers(Records, operator.setitem)
def _set_item(b: Builder, owner: Value, key: Value, value: Value) -> Any:
    if not isinstance(owner, Records):
        return NotImplemented
    if (name := _field_name(b, owner, key)) is not None:
        return fields.set_field(b, owner, name, value)
    arrays.check_writeable(b, owner.words)
    if _is_basic(owner, key):
        return fields.store(b, owner.viewed(b, _words_at(b, owner, key)), value)
    if not (owner.is_field and _is_picking(owner, key) and _is_mask(key)):
        return NotImplemented
    copy = arrays.stored(b, owner.as_array(b, None))
    indexing.set_item(b, copy, key, value)
    return fields.store(b, owner, copy)


@lowers(Records, len)
def _len(b: Builder, records: Records, /) -> Value:
    return v.integer(b.facts.canonical(records.shape[0])) if records.shape else len(records.dtype.names or ())


@lowers(Records, "copy")
def _copy(b: Builder, records: Records, /) -> Value:
    if records.is_field:
        return copied(b, records.as_array(b, None), range(len(records.shape)))
    return _copy_of(b, records, records.words)


def _like(is_zeroed: bool, b: Builder, *operands: Value, **keywords: Value) -> Any:
    match operands:
        case [Records(is_field=False, shape=[length]) as like] if not keywords:
            return record_arrays.allocated(b, [length], like.dtype, is_zeroed, like.kind)
    return NotImplemented


lowers(Records, np.empty_like)(partial(_like, False))
lowers(Records, np.zeros_like)(partial(_like, True))


@lowers(Records, getattr)
def _attribute(b: Builder, *operands: Value) -> Any:
    match operands:
        case [Records() as records, str() as name] if records.has_field_attribute(name):
            return fields.field(b, records, name)
        case [Records() as records, "shape"]:
            return tuple(v.integer(b.facts.canonical(extent)) for extent in records.shape)
        case [Records() as records, "size"]:
            return v.integer(b.facts.canonical(product(records.shape)))
        case [Records() as records, "ndim"]:
            return len(records.shape)
        case [Records() as records, "dtype"]:
            return records.dtype
    return NotImplemented


@lowers(Records, setattr)
def _set_attribute(b: Builder, records: Value, name: Value, value: Value) -> Any:
    if not isinstance(records, Records) or type(name) is not str:
        return NotImplemented
    if name in _HEADER:
        _refuse_new_header(b)
    return fields.set_field(b, records, name, value) if records.has_field_attribute(name) else NotImplemented


@lowers(Records, "resize", "setflags")
def _refuse_new_header(b: Builder, /, *operands: Value, **keywords: Value) -> None:
    raise Refusal("changing an array's shape, dtype or flags in place", "make a new array or view")
