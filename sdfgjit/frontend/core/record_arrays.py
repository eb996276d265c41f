"""Arrays with a structured dtype, their rows and their fields. `frontend/records/` has the lowerings.

Strides count elements, and a packed field's is no whole number of them. So the memory of a record array is held as an
array of unsigned *words*, with one more axis for those of a record. A word is as wide as the fields' offsets allow.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.core import arrays, natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.encoded import Encoded
from sdfgjit.frontend.core.values import ArrayValue, Construction, Value
from sdfgjit.frontend.core.view_identities import mark_views
from sdfgjit.frontend.introspection.classes import is_twin, strided_layout
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Expr, cast, constant, operation
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.memlet import axes

_WIDEST_WORD = 8
_SIZES = "dtype", "ndim", "shape", "size"
# By the `id` of an array of words: a weak reference to the record array that it is the memory of, and one of the two.
# That one keeps its `id` or its identity for as long as the other lives.
_TWINS: dict[int, tuple[weakref.ref[Any], Any, object]] = {}


@dataclass(frozen=True, eq=False)
class Records(Encoded):
    """An array of `dtype`, or without axes a row, whose memory is the stored array `words`.

    If the dtype is a number's, this is a *packed field*: one that no `ArrayValue` can stand for.
    """

    words: ArrayValue
    dtype: DType
    kind: type
    # A place right after the words' container is made, if there is one, where a reference into it can be bound once.
    place: Draft | None = None

    @property
    def python_class(self) -> type:
        return self.kind

    @property
    def description(self) -> str:
        return "a packed field of a record array" if self.is_field else "a record array" if self.shape else "a record"

    @property
    def shape(self) -> tuple[Index, ...]:
        return self.words.shape[:-1]

    @property
    def is_field(self) -> bool:
        return self.dtype.names is None

    @property
    def parts(self) -> Sequence[Value]:
        return (self.words,)

    @property
    def carried(self) -> tuple[Value, ...]:
        return (self.words,)

    @property
    def form(self) -> Hashable:
        return self.kind, self.dtype, self.dtype.type, self.words.dtype, self.words.order, self.words.writeable

    def with_carried(self, carried: Sequence[Any]) -> Self:
        return replace(self, words=carried[0], place=None)

    def construction(self) -> Construction:
        return Construction(partial(_records_of, self.dtype, self.kind), (self.words,), is_made_on_leaving=True)

    def has_field_attribute(self, name: str) -> bool:
        """Whether the attribute is a field. The class's own attributes come first."""
        is_field = self.kind in (np.recarray, np.record) and name in (self.dtype.names or ())
        return is_field and not hasattr(self.kind, name)

    def has_attribute(self, name: str) -> bool:
        is_lowered = name in _SIZES or super().has_attribute(name)
        return self.has_field_attribute(name) or (is_lowered and hasattr(self.kind, name))

    def attribute(self, b: Builder, name: str) -> Value:
        is_data = name in _SIZES or self.has_field_attribute(name)
        return natives.required(b, getattr, self, name) if is_data else super().attribute(b, name)

    def viewed(self, b: Builder, words: ArrayValue, dtype: DType | None = None) -> Records:
        """The view that has these words: an array of the same class, or a row."""
        dtype = self.dtype if dtype is None else dtype
        if words.ndim == 1:
            return Records(words, dtype, dtype.type, self.place)
        mark_views(b, words, [self.words], rebinds=False)
        if words.identity:
            words.identity.is_named = True
        return Records(words, dtype, self.kind if self.shape and dtype.names else np.ndarray, self.place)

    def number_at(self, position: v.Position) -> Expr:
        """The present value of an element of a field."""
        read = self.words.reader()
        return decoded([read([*position, as_index(k)]) for k in range(self.words.shape[-1].offset)], self.dtype)

    def item(self, b: Builder, words: ArrayValue) -> Value:
        """What an index gives that picks these words: a view, or of a field's single element, a number."""
        found = self.viewed(b, words)
        return v.number(self.dtype.type, b.load(found.number_at(()))) if found.is_field and not found.shape else found

    def items(self, b: Builder) -> v.Items:
        rest = self.words.shape[1:]

        def row(position: Index) -> Value:
            return self.item(b, self.words.view([position, *axes(len(rest))], rest))

        def field(position: Index) -> Value:
            return natives.required(b, operator.getitem, self, v.integer(position))

        def later(position: Index) -> Value:
            return Construction(_from, (self, v.integer(position)), is_made_on_leaving=True)

        if self.shape:
            return v.Items(self.shape[0], row, later)
        return v.Items(as_index(len(self.dtype.names or ())), field, later, unroll=True)

    def as_array(self, b: Builder, dtype: DType | None) -> ArrayValue:
        """A deferred copy of a field. A function that could give a view of its argument is never handed one."""
        if not self.is_field:
            return super().as_array(b, dtype)
        return arrays.deferred(b, self.dtype, self.shape, self.number_at)


def decoded(words: Sequence[Expr], dtype: DType) -> Expr:
    """The number that these words hold, the lowest first."""
    if dtype.kind == "c":
        half, part = len(words) // 2, np.dtype(f"f{dtype.itemsize // 2}")
        return operation("complex", dtype, decoded(words[:half], part), decoded(words[half:], part))
    whole, width = np.dtype(f"u{dtype.itemsize}"), 8 * words[0].dtype.itemsize
    bits = cast(words[0], whole)
    for k, word in enumerate(words[1:], 1):
        shifted = operation("left_shift", whole, cast(word, whole), constant(k * width, whole))
        bits = operation("bitwise_or", whole, bits, shifted)
    return operation("from_bits", dtype, bits) if dtype.kind == "f" else cast(bits, dtype)


def encoded(number: Expr, word: DType) -> list[Expr]:
    """The words that hold a number, the lowest first."""
    dtype = number.dtype
    if dtype.kind == "c":
        part = np.dtype(f"f{dtype.itemsize // 2}")
        return [each for name in ("real", "imag") for each in encoded(operation(name, part, number), word)]
    whole = np.dtype(f"u{dtype.itemsize}")
    bits = operation("to_bits", whole, number) if dtype.kind == "f" else cast(number, whole)
    shifts = range(8 * word.itemsize, 8 * dtype.itemsize, 8 * word.itemsize)
    higher = (operation("right_shift", whole, bits, constant(shift, whole)) for shift in shifts)
    return [cast(each, word) for each in (bits, *higher)]


def is_number(dtype: DType) -> bool:
    """Whether compiled code can compute with a field of this dtype."""
    return dtype in v.DTYPES and not is_twin(dtype)


def leaves(dtype: DType, start: int = 0) -> Iterator[tuple[DType, int]]:
    """Each field with its offset in bytes, and after one that is a record, the fields of its first element."""
    for name in dtype.names or ():
        field, offset = dtype.fields[name][:2]  # type: ignore[index]
        yield field, start + offset
        yield from leaves(field.base, start + offset)


def is_compiled(dtype: DType) -> bool:
    """Whether the dtype is a record's that compiled code can hold, and can compute with some field of."""
    has_numbers = any(is_number(field.base) for field, _ in leaves(dtype))
    return has_numbers and dtype.itemsize > 0 and not dtype.hasobject and dtype.type in (np.void, np.record)


def word_of(dtype: DType) -> DType:
    """The widest word in which each field of a record starts and ends. A complex number has one for each part."""
    sizes = [dtype.itemsize]
    for field, offset in leaves(dtype):
        sizes += offset, field.base.itemsize // (2 if field.base.kind == "c" else 1)
    return np.dtype(f"u{math.gcd(_WIDEST_WORD, *sizes)}")


def is_record_array(value: Any) -> bool:
    """Whether the real value is a record array whose dtype and layout compile. Its fingerprint tells that."""
    if type(value) not in (np.ndarray, np.recarray) or not (value.ndim and is_compiled(value.dtype)):
        return False
    return bool(value.flags.c_contiguous or (value.ndim == 1 and strided_layout(value) and value.strides[0]))


def record_dtype(b: Builder, value: Any) -> DType | None:
    """The dtype that a `dtype` argument names, if that is a record's which compiles."""
    if not (isinstance(value, (np.dtype, list, dict, str)) and v.is_known(value)):
        return None
    with b.running_python():
        dtype: DType = np.dtype(value)  # type: ignore[arg-type]
    return dtype if dtype.names and is_compiled(dtype) else None


def allocated(b: Builder, shape: Sequence[Index], dtype: DType, is_zeroed: bool, kind: type = np.ndarray) -> Records:
    """A new record array, in C's order."""
    if not shape:
        raise v.unsupported("a record array without axes")
    word = word_of(dtype)
    words = b.allocate(word, [*shape, as_index(dtype.itemsize // word.itemsize)], hint="records")
    if is_zeroed:
        arrays.fill(b, words, arrays.everywhere(constant(0, word)))
    return Records(words, dtype, kind, b.reserve())


def words_of(word: DType, array: NDArray[Any]) -> NDArray[Any]:
    """At run time: the memory of a record array. Boxing it gives that very array again."""
    words = np.asarray(array)[..., None].view(word)
    _TWINS[id(words)] = weakref.ref(array), array, weakref.ref(words, partial(_TWINS.pop, id(words)))
    return words


def _records_of(dtype: DType, kind: type, words: NDArray[Any] | None) -> Any:
    """At run time: the real value that has these words. It is one object for as long as they are."""
    if words is None:  # It is there only on another path.
        return None
    if words.ndim == 1:
        return words.view(dtype)[0]
    twin = _TWINS.get(id(words))
    known = twin and twin[0]()
    if known is not None and known.dtype == dtype:
        return known
    made = words.view(dtype)[..., 0]
    made = made if kind is np.ndarray else made.view(kind)
    if twin is None:
        _TWINS[id(words)] = weakref.ref(made, partial(_TWINS.pop, id(words))), words, None
    return made


def _from(records: Any, start: int) -> Any:
    """At run time: the rows of an array from a position on, or the fields of a row."""
    return records[start:] if records.ndim else map(records.__getitem__, range(start, len(records)))
