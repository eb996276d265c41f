"""The fields of record arrays and rows: views of them, and stores to them.

A field whose strides are whole numbers of its elements is a plain array, in a reference of its dtype into the words.
Any other is *packed*. Its elements are put together from words, which LLVM turns into single loads and stores again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sdfgjit.frontend.core import arrays, record_arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.branching import is_numeric, materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.record_arrays import Records
from sdfgjit.frontend.core.scalars import to_dtype
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.core.view_identities import mark_views
from sdfgjit.frontend.numpy import indexing
from sdfgjit.ir.data import DType, Reference
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import ZERO, Index, as_index
from sdfgjit.ir.memlet import Memlet, axes


def field(b: Builder, records: Records, name: str) -> Value:
    """The value of `records[name]`."""
    part = _part(b, records, name)
    if not part.is_field:
        return part
    array = _as_plain(b, part, records)
    if not part.shape:
        return arrays.scalar_or_array(b, array) if array else part.item(b, part.words)
    if array is None:
        return part
    mark_views(b, array, [records.words], rebinds=True)
    return array


def set_field(b: Builder, records: Records, name: str, value: Value) -> None:
    """Lower `records[name] = value`."""
    part = _part(b, records, name)
    if not (part.shape or is_numeric(value) or not part.is_field):
        raise v.unsupported(f"assigning {v.describe(value)} to a field of one record")
    if part.is_field and (array := _as_plain(b, part, records)):
        indexing.set_item(b, array, Ellipsis if part.shape else (), value)
    else:
        store(b, part, value)


def store(b: Builder, target: Records, value: Value) -> None:
    """Store a value into all of a record array, a row or a packed field."""
    arrays.check_writeable(b, target.words)
    if target.is_field:
        _store_numbers(b, target, value)
    elif isinstance(value, Records) and value.dtype == target.dtype and value.words.dtype == target.words.dtype:
        _copy(b, target, value)
    elif type(value) is tuple and not target.shape and len(value) == len(names := target.dtype.names or ()):
        for name, member in zip(names, materialized(b, value), strict=True):
            set_field(b, target, name, member)
    else:
        raise v.unsupported(f"assigning {v.describe(value)} to {target.description}")


def _store_numbers(b: Builder, target: Records, value: Value) -> None:
    """Store a number or an array into a packed field."""
    if is_numeric(value):
        element = arrays.everywhere(b.materialize(to_dtype(b, value, target.dtype, checked=True)))
    elif target.shape and isinstance(value, (ArrayValue, Records)):
        # The value may read the very memory, so it is computed first.
        copy = b.allocate(target.dtype, target.shape)
        indexing.set_item(b, copy, Ellipsis, value)
        element = copy.reader()
    else:
        raise v.unsupported(f"assigning {v.describe(value)} to {target.description}")
    arrays.prepare_write(b, target.words)
    with b.nest(target.shape) as position:
        number: Expr = b.load(element(position))
        for k, word in enumerate(record_arrays.encoded(number, target.words.dtype)):
            arrays.store_element(b, target.words, [*position, as_index(k)], word)


def _copy(b: Builder, target: Records, source: Records) -> None:
    """Copy records of one dtype. The gaps between fields stay, since another view may have fields there."""
    size = target.words.dtype.itemsize
    for start, stop in _stretches(target.dtype):
        key = Ellipsis, slice(start // size, stop // size)
        indexing.set_item(b, target.words, key, indexing.get_item(b, source.words, key))


def _stretches(dtype: DType) -> list[tuple[int, int]]:
    """The start and the stop of each longest run of a record's bytes that belong to fields."""
    found: list[tuple[int, int]] = []
    for start, stop in sorted(_spans(dtype, 0)):
        if found and start <= found[-1][1]:
            start, earlier = found.pop()
            stop = max(stop, earlier)
        found.append((start, stop))
    return found


def _spans(dtype: DType, start: int) -> Iterator[tuple[int, int]]:
    if dtype.base.names is None:
        yield start, start + dtype.itemsize
    elif dtype.shape:
        for k in range(math.prod(dtype.shape)):
            yield from _spans(dtype.base, start + k * dtype.base.itemsize)
    else:
        for member, offset, *_ in (dtype.fields or {}).values():
            yield from _spans(member, start + offset)


def _part(b: Builder, records: Records, name: str) -> Records:
    """The words of a field, with an axis for each of its own."""
    if name not in (records.dtype.names or ()):
        raise v.unsupported(f"`{name}`, which is no field of {records.description}")
    dtype, offset = records.dtype.fields[name][:2]  # type: ignore[index]
    base, size, rank = dtype.base, records.words.dtype.itemsize, len(records.shape)
    has_attributes = records.kind in (np.recarray, np.record)
    if not (record_arrays.is_number(base) or (base.names and not (has_attributes and dtype.shape))):
        raise v.unsupported(f"a field of the dtype {dtype}")
    own = [*dtype.shape, base.itemsize // size]
    position = axes(rank + len(own))
    steps = (axis * math.prod(own[k + 1 :]) for k, axis in enumerate(position[rank:]))
    last = sum(steps, as_index(offset // size))
    words = records.words.view([*position[:rank], last], [*records.shape, *map(as_index, own)])
    return records.viewed(b, words, np.dtype((np.record, base)) if base.names and has_attributes else base)


def _as_plain(b: Builder, part: Records, whole: Records) -> ArrayValue | None:
    """A field as a plain array, or None if it is better read from its words or has to be."""
    words, dtype = part.words, part.dtype
    ratio = dtype.itemsize // words.dtype.itemsize
    if ratio == 1 and not part.shape:  # One container tells the optimizer more than two that may overlap.
        return None
    memlet, data = words.view([*axes(len(part.shape)), ZERO], part.shape).stored
    shift, width = memlet.subset[-1].offset % ratio, data.shape[-1]
    quotients = _divided([*data.strides[:-1], memlet.subset[-1] - shift], ratio)
    # Boxing tells arrays apart by their windows, so one that fills its records could be mistaken for the words.
    if not quotients or not width.is_constant or width.offset * words.dtype.itemsize == _size(part, whole):
        return None
    *strides, last = quotients
    typed = Reference(
        dtype, (*data.shape[:-1], as_index((width.offset - shift) // ratio)), (*strides, data.strides[-1])
    )
    if not (container := b.recall(key := (memlet.container, typed, shift))):
        first = Memlet.element(memlet.container, [*(ZERO for _ in strides), as_index(shift)])
        if part.place is not None:
            b.will_change(part.place)
        with b.into(b.reserve() if part.place is None else part.place):
            container = b.bind(typed, first, b.aliases.sharing(memlet.container), "field").container
        b.remember(key, container)
    viewed = Memlet(container, (*memlet.subset[:-1], last), memlet.shape)
    return replace(words, dtype=dtype, shape=part.shape, ranks=_ranks(part), memlet=viewed, data=typed)


def _size(part: Records, whole: Records) -> int:
    """The bytes that a field takes in each record."""
    return part.dtype.itemsize * math.prod(extent.offset for extent in part.shape[len(whole.shape) :])


def _ranks(part: Records) -> tuple[int, ...]:
    """The ranks of a field's axes. Those of a field with several share one axis of the words, in C's order."""
    return ranks_of(range(len(part.shape)), part.shape)


def _divided(indices: Sequence[Index], divisor: int) -> list[Index] | None:
    """The exact quotients, if there are any."""
    quotients = [index if index is ZERO else index.exact_quotient(as_index(divisor)) for index in indices]
    return None if None in quotients else [each for each in quotients if each is not None]
