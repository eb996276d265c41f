"""The types of members, and how one is kept as a *row*: a number for each of the container's columns.

A tuple takes the columns of its parts. A number takes one, and if it may be of several classes, another for a tag.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import is_wide, words_of
from sdfgjit.frontend.core.scalars import EXACT_IN_FLOAT, check_python_agrees
from sdfgjit.frontend.core.texts import WIDE, Character, code_of, is_character
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.wide import words
from sdfgjit.frontend.wide.words import INT64_RANGE, UINT64
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FALSE,
    FLOAT64,
    INT64,
    TRUE,
    Expr,
    all_of,
    any_of,
    cast,
    compare,
    constant,
    negation,
    operation,
    select,
)

Row = Sequence[Expr]
_TAG = np.dtype(np.int8)
_MOST_CLASSES, _MOST_COLUMNS = 4, 16
# An odd number near 2**64 over the golden ratio. Multiplying by it spreads any run of integers evenly.
_SPREADER = 0x9E3779B97F4A7C15
NEIGHBOURS = 8


@dataclass(frozen=True)
class Field:
    """The type of a number, or of None: the classes that it may have. Its column holds any of them exactly.

    The class `str` stands for a single character, which is kept as its code.
    """

    classes: tuple[type, ...]

    @cached_property
    def own_dtypes(self) -> set[DType]:
        """The dtypes that its numbers have by themselves."""
        return {WIDE if kind is str else v.dtype_of(kind(0)) for kind in self.classes if kind is not NoneType}

    @cached_property
    def dtype(self) -> DType:
        if len(self.own_dtypes) == 1:
            return min(self.own_dtypes)
        return FLOAT64 if any(dtype.kind == "f" for dtype in self.own_dtypes) else INT64

    @property
    def is_storable(self) -> bool:
        is_odd = any(dtype.kind == "c" or dtype == UINT64 for dtype in self.own_dtypes)
        if str in self.classes:
            return {*self.classes} <= {str, NoneType}
        return len(self.classes) <= _MOST_CLASSES and not (is_odd and len(self.own_dtypes) > 1)

    @property
    def is_comparable(self) -> bool:
        """Whether its numbers compare as those in the column do. NumPy would round a Python number to float32."""
        is_rounded = np.dtype(np.float32) in self.own_dtypes and len(self.classes) > 1
        return NoneType not in self.classes and self.dtype.kind != "c" and not is_rounded


MemberType = Field | tuple["MemberType", ...]


def fields(member: MemberType | None) -> list[Field]:
    """The type's fields, from left to right."""
    if isinstance(member, Field):
        return [member]
    return [field for part in member or () for field in fields(part)]


def column_dtypes(member: MemberType | None) -> list[DType]:
    return [dtype for field in fields(member) for dtype in (field.dtype, _TAG)[: len(field.classes)]]


def type_of(value: Value) -> MemberType | None:
    """The type of a traced value, or None if it cannot be a member."""
    if isinstance(value, v.Choice):
        found, *others = map(type_of, value.parts)
        for other in others:
            found = found and other and union(found, other)
        return found
    if type(value) is tuple:
        parts = tuple(filter(None, map(type_of, value)))
        return parts if value and len(parts) == len(value) and len(fields(parts)) <= _MOST_COLUMNS else None
    if is_character(value):
        return Field((str,))
    kind = v.kind_of(value)
    is_plain = kind in v.PYTHON_DTYPES or any(kind is dtype.type for dtype in v.DTYPES)
    return Field((kind,)) if value is None or is_plain else None


def union(one: MemberType, other: MemberType) -> MemberType | None:
    """The least type that covers both, if there is one."""
    if isinstance(one, Field) and isinstance(other, Field):
        field = Field(tuple(sorted({*one.classes, *other.classes}, key=str)))
        return field if field.is_storable else None
    if isinstance(one, Field) or isinstance(other, Field) or len(one) != len(other):
        return None
    parts = tuple(filter(None, map(union, one, other)))
    return parts if len(parts) == len(one) else None


def packed(b: Builder, member: MemberType, value: Value) -> Row:
    """The row for a value."""
    *row, is_exact = converted(member, value)
    check_exact(b, is_exact)
    return [b.materialize(each) for each in row]


def check_exact(b: Builder, is_exact: Expr) -> None:
    """Have Python take over if an integer is too large for its column."""
    check_python_agrees(b, is_exact, "an integer is too large for the container")


def converted(member: MemberType, value: Value) -> list[Expr]:
    """The row, and after it the condition that it is exact. The tag of a class that the type lacks is arbitrary."""
    if isinstance(value, v.Choice):
        *options, (_, last) = value.alternatives
        row = converted(member, last)
        for condition, option in reversed(options):
            pairs = zip(converted(member, option), row, strict=True)
            row = [own if own is other else select(condition, own, other) for own, other in pairs]
        return row
    if not isinstance(member, Field):
        rows = list(map(converted, member, v.members(value)))
        return [*(each for row in rows for each in row[:-1]), all_of(*(row[-1] for row in rows))]
    kind, fits = v.kind_of(value), TRUE
    if is_character(value):
        kind, number = str, code_of(value)
    elif is_wide(value):
        number, fits = cast(words_of(value).at(0), INT64), words.fits(words_of(value), INT64_RANGE)
    else:
        number = constant(0, member.dtype) if value is None else v.expr_of(value)
    if number.dtype == INT64 and member.dtype == FLOAT64:
        fits = all_of(fits, compare("less", number, EXACT_IN_FLOAT), compare("greater", number, -EXACT_IN_FLOAT))
    tag = constant(member.classes.index(kind) if kind in member.classes else 0, _TAG)
    return [*(cast(number, member.dtype), tag)[: len(member.classes)], fits]


def unpacked(member: MemberType, row: Iterator[Expr]) -> Value:
    """The value of a row that never changes."""
    if not isinstance(member, Field):
        return tuple(unpacked(part, row) for part in member)
    number = next(row)
    tag = next(row) if len(member.classes) > 1 else None
    options = []
    for code, kind in enumerate(member.classes):
        condition = compare("equal", tag, code) if tag and kind is not member.classes[-1] else TRUE
        options.append((condition, _held(kind, number)))
    return v.choice(options)


def _held(kind: type, number: Expr) -> Value:
    if kind is str:
        return Character(number)
    return None if kind is NoneType else v.Number(kind, cast(number, v.dtype_of(kind(0))))


def numbers(member: MemberType, row: Row) -> list[Expr]:
    """The row without its tags, for a comparison."""
    found, column = [], 0
    for field in fields(member):
        if not field.is_comparable:
            raise v.unsupported("comparing the members of this container")
        found.append(row[column])
        column += min(len(field.classes), 2)
    return found


def are_equal(member: MemberType, left: Row, right: Row) -> Expr:
    pairs = zip(numbers(member, left), numbers(member, right), strict=True)
    return all_of(*(compare("equal", *pair) for pair in pairs))


def is_less(member: MemberType, left: Row, right: Row) -> Expr:
    result = FALSE
    for pair in reversed(list(zip(numbers(member, left), numbers(member, right), strict=True))):
        result = any_of(compare("less", *pair), all_of(compare("equal", *pair), result))
    return result


def has_nan(member: MemberType, row: Row) -> Expr:
    return any_of(*(operation("isnan", BOOL, each) for each in numbers(member, row) if each.dtype.kind == "f"))


def check_no_nan(b: Builder, found: Expr) -> None:
    """Have Python take over if a NaN is `found`. A container compares one by its identity, which a row lacks."""
    check_python_agrees(b, negation(found), "a container compares a NaN")


def hash_of(member: MemberType, row: Row) -> Expr:
    """A number that is the same for equal rows. Runs of `NEIGHBOURS` integers stay together, and so in the cache."""
    *others, last = map(_word, numbers(member, row))
    mixed: Expr = constant(0, UINT64)
    for word in (*others, operation("floor_divide", UINT64, last, constant(NEIGHBOURS, UINT64))):
        mixed = _spread(operation("add", UINT64, mixed, word))
        # A product's low bits depend only on the low bits of the key.
        mixed = operation("bitwise_xor", UINT64, mixed, _upper_half(mixed))
    mixed = _upper_half(_spread(mixed))
    within = operation("bitwise_and", UINT64, last, constant(NEIGHBOURS - 1, UINT64))
    return cast(operation("add", UINT64, mixed, within), INT64)


def _spread(word: Expr) -> Expr:
    return operation("multiply", UINT64, word, constant(_SPREADER, UINT64))


def _upper_half(word: Expr) -> Expr:
    return operation("right_shift", UINT64, word, constant(32, UINT64))


def _word(number: Expr) -> Expr:
    """An integer that a number determines, and that is the same for both zeros."""
    if number.dtype.kind != "f":
        return cast(number, UINT64)
    bits = operation("to_bits", UINT64, cast(number, FLOAT64))
    return select(compare("equal", number, 0), constant(0, UINT64), bits)


def real_members(member: MemberType | None, columns: Iterator[Any]) -> list[Any]:
    """At run time: the members whose rows are in these arrays."""
    if member is None:
        return []
    if not isinstance(member, Field):
        return list(zip(*[real_members(part, columns) for part in member], strict=True))
    column = next(columns)
    if len(member.classes) == 1:
        return _real_numbers(member.classes[0], column)
    tags, found = next(columns), np.empty(len(column), object)
    for code, kind in enumerate(member.classes):
        found[tags == code] = np.fromiter(_real_numbers(kind, column[tags == code]), object)
    return list(found.tolist())


def _real_numbers(kind: type, column: Any) -> list[Any]:
    if kind is NoneType:
        return [None] * len(column)
    if kind is str:
        return list(map(chr, column.tolist()))
    own = column.astype(v.dtype_of(kind(0)), copy=False)
    found: list[Any] = own.tolist() if kind in v.PYTHON_DTYPES else list(own)
    return found
