"""Single characters: `ord`, `chr` and `int`, their classes such as `isdigit`, and their case."""

import sys
from functools import cache, partial
from typing import Any

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.registry import register, replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, is_integer, to_index
from sdfgjit.frontend.core.texts import NARROW, WIDE, Character, Text
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.text.sequences import first_codes, length_of, lowers_text
from sdfgjit.ir.expr import (
    Expr,
    all_of,
    any_of,
    at_most,
    cast,
    compare,
    constant,
    equal,
    index_value,
    operation,
    select,
)
from sdfgjit.ir.index import minimum

_ASCII_CODES = 128
# The table of cases has the first two planes of Unicode. It marks a character that becomes several, as "ß" does.
_CASED_CODES, _SEVERAL = 0x20000, 2**32 - 1
# A text is of such a class if it has characters, and each of them is.
_CLASSES = "isalnum", "isalpha", "isdecimal", "isdigit", "isnumeric", "isspace"
_CASES = "islower", "isupper"

register(ord, is_foldable=True)


@lowers_text(ord)
def _ord(b: Builder, text: Value, /) -> Value:
    length = length_of(b, text)
    b.check(equal(length, 1), TypeError, "ord() expected a character, but string of length {} found", length)
    (code,) = first_codes(b, text, 1)
    return v.integer(b.index(code))


@replaces(chr, is_foldable=True)
def _chr(b: Builder, number: Value, /) -> Value:
    if not is_integer(number):
        raise v.unsupported(f"chr() of {v.describe(number)}")
    code = to_index(b, number)
    is_ascii = b.facts.prove(at_most(0, code)) and b.facts.prove(at_most(code, _ASCII_CODES - 1))
    # Which error a code out of range gives depends on its size and on Python's version.
    check_python_agrees(b, all_of(at_most(0, code), at_most(code, sys.maxunicode)), "chr() is out of range")
    return Character(b.load(cast(index_value(code), NARROW if is_ascii else WIDE), "code"))


@lowers(Character, int)
def _digit(b: Builder, *operands: Value, **keywords: Value) -> Any:
    character = operands[0]
    if len(operands) > 1 or keywords or not isinstance(character, Character):
        return NotImplemented
    check_python_agrees(b, _is_between(character.code, "0", "9"), "int() is given no digit")
    return v.integer(b.index(character.code) - ord("0"))


def _is_between(code: Expr, first: str, last: str) -> Expr:
    return all_of(compare("greater_equal", code, ord(first)), compare("less_equal", code, ord(last)))


def _is_of_class(name: str, b: Builder, character: Character, /) -> Value:
    code = character.code
    if code.dtype == WIDE:
        table = b.constant_array(("all characters", name), partial(_class_table, name))
        return v.Number(bool, b.load(table.reader()([b.index(code)])))
    # The codes at which the class begins, and those at which it has ended.
    edges = np.flatnonzero(np.diff([getattr(chr(k), name)() for k in range(_ASCII_CODES)], prepend=0, append=0))
    return v.number(bool, any_of(*(_is_between(code, chr(low), chr(end - 1)) for low, end in edges.reshape(-1, 2))))


@cache
def _class_table(name: str) -> Any:
    """For each code, whether its character is of the class."""
    return getattr(np.strings, name)(np.arange(sys.maxunicode + 1, dtype=WIDE).view("U1"))


def _all_of_class(name: str, b: Builder, text: Text, /) -> Value:
    if text.kind is not str:
        raise v.unsupported(f"`{name}` of bytes")
    return b.trace_call(_are_all, text, name)


def _are_all(text: Any, name: str) -> bool:
    for character in text:
        if not _is_in(character, name):
            return False
    return len(text) > 0


def _is_in(character: str, name: str) -> Any:
    return getattr(character, name)()


replaces(_is_in)(lambda b, character, name: _is_of_class(name, b, character))


def _in_case(name: str, first: str, last: str, b: Builder, character: Character, /) -> Value:
    """The value of `upper` or `lower`, which within ASCII changes the characters from `first` to `last`."""
    code = character.code
    if code.dtype == NARROW:
        other = operation("bitwise_xor", NARROW, code, constant(ord("a") ^ ord("A"), NARROW))
        return Character(b.load(select(_is_between(code, first, last), other, code), "code"))
    table = b.constant_array(("all characters", name), partial(_case_table, name))
    changed = b.load(table.reader()([minimum(b.index(code), _CASED_CODES)]), "code")
    check_python_agrees(b, compare("not_equal", changed, _SEVERAL), "a character's other case is not in the table")
    return Character(changed)


@cache
def _case_table(name: str) -> Any:
    """For each code, that of its character in a case. One more entry stands for all later codes."""
    changed = map(getattr(str, name), map(chr, range(_CASED_CODES)))
    return np.array([*(ord(each) if len(each) == 1 else _SEVERAL for each in changed), _SEVERAL], WIDE)


for _name in (*_CLASSES, *_CASES):
    lowers(Character, _name)(partial(_is_of_class, _name))
for _name in _CLASSES:
    lowers(Text, _name)(partial(_all_of_class, _name))
lowers(Character, "upper")(partial(_in_case, "upper", "a", "z"))
lowers(Character, "lower")(partial(_in_case, "lower", "A", "Z"))
