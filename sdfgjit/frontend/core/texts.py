"""Strings and bytes that are known only at run time, as arrays of their codes. `frontend/text/` has the lowerings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.encoded import Encoded
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.values import ArrayValue, Construction, Value
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import INT64, Expr, cast, constant
from sdfgjit.ir.index import ONE, Index
from sdfgjit.ir.memlet import axes

# The codes of bytes and of ASCII strings, and those of any other string.
NARROW, WIDE = np.dtype(np.uint8), np.dtype(np.uint32)
# A loop over a constant string up to this length is unrolled, so each of its characters is a constant too.
MOST_CHARACTERS_UNROLLED = 16
# Up to this length, copying an ASCII string is quicker than describing its memory to NumPy.
_LONGEST_COPIED = 1 << 14
# CPython keeps an ASCII string's characters right after its header, and ends them with a zero.
_ASCII_HEADER = "".__sizeof__() - 1


@dataclass(frozen=True, eq=False)
class Text(Encoded):
    """A `str` or `bytes`: the `length` items of a real one, its `origin`, from `start` on and `step` apart."""

    kind: type
    origin: Value
    # The origin's codes. For an input it is a function, so that a text which is only passed along needs none.
    source: ArrayValue | Callable[[], ArrayValue]
    start: Value = 0
    step: Value = 1
    length: Value = None  # None for the whole origin.
    # Comparing it with a constant is left to Python, which tells the dispatcher to make it a constant itself.
    may_be_option: bool = False

    @property
    def python_class(self) -> type:
        return self.kind

    @property
    def description(self) -> str:
        return f"a {self.kind.__name__} that is known only at run time"

    @property
    def all_codes(self) -> ArrayValue:
        """The codes of the whole origin."""
        return self.source if isinstance(self.source, ArrayValue) else self.source()

    @property
    def parts(self) -> Sequence[Value]:
        return self.origin, self.source, self.start, self.step, self.length

    @property
    def carried(self) -> tuple[Value, ...]:
        length = v.integer(self.all_codes.shape[0]) if self.length is None else self.length
        return self.origin, self.all_codes, self.start, self.step, length

    @property
    def form(self) -> Hashable:
        return self.kind, self.all_codes.dtype

    def with_carried(self, carried: Sequence[Value]) -> Self:
        origin, source, start, step, length = carried
        assert isinstance(source, ArrayValue)
        return type(self)(self.kind, origin, source, start, step, length)

    def construction(self) -> Construction:
        if self.length is None:
            return Construction(self.kind, (self.origin,), is_made_on_leaving=True)
        return Construction(_piece, (self.origin, self.start, self.step, self.length), is_made_on_leaving=True)

    def codes(self, b: Builder) -> ArrayValue:
        """The codes of its own items."""
        if self.length is None:
            return self.all_codes
        start, step = (b.index(v.expr_of(each)) for each in (self.start, self.step))
        length = b.index(v.expr_of(self.length), bounds=EXTENT_RANGE)
        return self.all_codes.view([start + step * axes(1)[0]], [length])

    def piece(self, b: Builder, start: Index, step: Index, length: Index) -> Text:
        """The slice with these bounds, which lie within the text."""
        own_start, own_step = (b.index(v.expr_of(each)) for each in (self.start, self.step))
        first, stride = v.integer(own_start + own_step * start), v.integer(own_step * step)
        return replace(self, start=first, step=stride, length=v.integer(length), may_be_option=False)

    def item(self, b: Builder, position: Index) -> Value:
        """The character or the byte at a position, which lies within the text."""
        code = b.load(self.codes(b).reader()([position]), "code")
        return Character(code) if self.kind is str else v.integer(b.index(code))

    def items(self, b: Builder) -> v.Items:
        length = self.codes(b).shape[0]
        return v.Items(length, lambda k: self.item(b, k), lambda k: self.piece(b, k, ONE, length - k))


@dataclass(frozen=True)
class Character(Encoded):
    """A `str` of one character. Its code is `NARROW` if it is certain to be ASCII, and else `WIDE`."""

    code: Expr

    python_class, description = str, "a character that is known only at run time"

    @property
    def names(self) -> frozenset[str]:
        return v.names_in(self.code)

    @property
    def carried(self) -> tuple[Value, ...]:
        return (v.Number(self.code.dtype.type, self.code),)

    @property
    def form(self) -> Hashable:
        return Character, self.code.dtype

    def with_carried(self, carried: Sequence[Value]) -> Self:
        return type(self)(v.expr_of(carried[0]))

    def construction(self) -> Construction:
        return Construction(chr, (v.number(int, cast(self.code, INT64)),), is_made_on_leaving=True)

    def items(self, b: Builder) -> v.Items:
        return v.Items(ONE, lambda _: self, lambda k: () if k is ONE else (self,))


def is_character(value: Value) -> bool:
    """Whether the value is a string of one character, known or not."""
    return isinstance(value, Character) or (type(value) is str and len(value) == 1)


def code_of(character: Any) -> Expr:
    """The code of a value that `is_character`."""
    return character.code if isinstance(character, Character) else constant(ord(character), WIDE)


def is_long_constant(value: Value) -> bool:
    """Whether the value is a known text that is better read from an array than taken apart."""
    return type(value) is bytes or (type(value) is str and len(value) > MOST_CHARACTERS_UNROLLED)


def constant_text(b: Builder, value: Any) -> Text:
    """A known `str` or `bytes`, as one that can be read at any position."""
    return Text(type(value), value, b.constant_array(value, lambda: codes_of(value)), length=len(value))


def code_dtype(text: str | bytes) -> DType:
    """The dtype of the codes that `codes_of` gives."""
    return NARROW if type(text) is bytes or text.isascii() else WIDE


def codes_of(text: str | bytes) -> NDArray[Any]:
    """At run time: the codes of a text, as an array that is only read."""
    if isinstance(text, bytes):
        return np.frombuffer(text, NARROW)
    if not text.isascii():
        return wide_codes_of(text)
    if len(text) <= _LONGEST_COPIED:
        return np.frombuffer(text.encode(), NARROW)
    memory = {"version": 3, "typestr": NARROW.str, "shape": (len(text),), "data": (id(text) + _ASCII_HEADER, True)}
    return np.asarray(SimpleNamespace(owner=text, __array_interface__=memory))


def wide_codes_of(text: str) -> NDArray[Any]:
    """At run time: a copy of any string's codes."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), WIDE)


def _piece(origin: Any, start: int, step: int, length: int) -> Any:
    """At run time: the real value of a slice."""
    stop = start + step * length
    return origin[start : stop if stop >= 0 else None : step] if length else origin[:0]
