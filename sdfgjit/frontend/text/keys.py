"""Subscripts and `in` with a text: in another text, or among the keys or members of a known container."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate
from types import NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.core import texts
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.texts import Character, Text
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.text import sequences
from sdfgjit.frontend.text.sequences import are_equal, kind_of_text, lowers_text
from sdfgjit.frontend.wide.words import UINT64
from sdfgjit.ir.expr import INT64, Expr, cast, compare, constant, equal, operation, select
from sdfgjit.ir.index import Index

# Keys that are not hashed are compared one after another, and values that are in no table are chosen so.
_MOST_COMPARED = 64
_FEWEST_HASHED = 3
# Each value that is no number or text gets a copy of the code that uses it.
_MOST_BRANCHES = 8
# An instance of one of these classes equals no text of another class.
_PLAIN_KEYS = (str, bytes, int, float, bool, tuple, NoneType)
_LARGEST_TABLE_BITS = 16
_TRIES_FOR_EACH_SIZE = 32
# An odd number whose bits look random. Its powers are the multipliers that are tried for a hash function.
_MULTIPLIER = 0x9E3779B97F4A7C15


@lowers_text(operator.getitem)
def _item(b: Builder, owner: Value, key: Value) -> Any:
    if isinstance(owner, Text):
        return sequences.item_of(b, owner, key)
    if not isinstance(owner, v.TracedDict):
        return NotImplemented
    keys = _texts_among(owner, key)
    position = _position(b, key, keys)
    check_python_agrees(b, compare("less", position, len(keys)), "a dict lacks a key")  # Its error shows the key.
    return _chosen(b, position, [owner[each] for each in keys])


@lowers_text(dict.get)
def _get(b: Builder, *operands: Value) -> Any:
    match (*operands, None)[:3]:
        case v.TracedDict() as owner, Text() | Character() as key, default if len(operands) <= 3:
            keys = _texts_among(owner, key)
            position, members = _position(b, key, keys), [owner[each] for each in keys]
            if _have_one_kind([*members, default]) and v.is_known(default):
                return _chosen(b, position, [*members, default])
            is_found = compare("less", position, len(keys))
            return conditional(b, is_found, lambda: _chosen(b, position, members), lambda: default)
    return NotImplemented


@lowers_text(operator.contains)
def _contains(b: Builder, container: Value, member: Value) -> Any:
    if kind_of_text(container):
        return sequences.is_part(b, container, member)
    if type(container) not in (tuple, v.TracedList, v.TracedDict):
        return NotImplemented
    keys = _texts_among(container, member)
    return v.number(bool, compare("less", _position(b, member, keys), len(keys)))


def _texts_among(container: Any, text: Value) -> list[Value]:
    """The keys or members that the text may equal."""
    if not all(type(each) in _PLAIN_KEYS or kind_of_text(each) for each in container):
        raise v.unsupported(f"looking for a text in {v.describe(container)} with other objects")
    keys = [each for each in container if kind_of_text(each) is kind_of_text(text)]
    if isinstance(text, Character):
        keys = [each for each in keys if not isinstance(each, str) or len(each) == 1]
    if not keys:
        raise v.unsupported(f"looking for a text in {v.describe(container)} that has none like it")
    sequences.require_data(text, *keys)
    return keys


def _position(b: Builder, text: Value, keys: Sequence[Any]) -> Index:
    """The position of a key that equals the text, or the number of keys if none does."""
    found = _by_hash(b, text, keys) if len(keys) >= _FEWEST_HASHED and all(map(v.is_known, keys)) else None
    if found is None:
        if len(keys) > _MOST_COMPARED:
            raise v.unsupported("looking for a text among many of different lengths")
        matches = [are_equal(b, text, key) for key in keys]
        found = _selected(matches, [constant(k, INT64) for k in range(len(keys) + 1)])
    return b.load_index(found, "key", (0, len(keys)))


def _selected(conditions: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """The value of the first condition that holds, or the one value more if none does."""
    pairs = reversed(list(zip(conditions, values, strict=False)))
    return reduce(lambda otherwise, pair: select(pair[0], pair[1], otherwise), pairs, values[-1])


def _by_hash(b: Builder, text: Value, keys: Sequence[Any]) -> Expr | None:
    """The position by a table without collisions, if the keys have one length and each fits an integer."""
    dtype, length = sequences.codes(b, text).dtype, len(keys[0])
    width = 8 if dtype == texts.NARROW else 21
    if not 0 < length * width < 64 or any(len(key) != length for key in keys):
        return None
    spellings = [texts.codes_of(key).tolist() for key in keys]
    packed = {
        sum(code << width * k for k, code in enumerate(spelling)): position
        for position, spelling in enumerate(spellings)
        if max(spelling) < 1 << width
    }
    if (function := _hash_function(list(packed))) is None:
        return None
    multiplier, bits = function
    # For each slot, a packed key and its position.
    table = np.full((1 << bits, 2), len(keys), UINT64)
    for number, position in packed.items():
        table[_slot(number, multiplier, bits)] = number, position
    read = b.constant_array((tuple(keys), width), table.ravel).reader()

    def on_words(name: str, left: Expr, right: int) -> Expr:
        return operation(name, UINT64, cast(left, UINT64), constant(right, UINT64))

    def look_up() -> Value:
        own = sequences.first_codes(b, text, length)
        shifted = [on_words("left_shift", code, width * k) for k, code in enumerate(own)]
        number = b.load(reduce(partial(operation, "bitwise_or", UINT64), shifted), "packed")
        hashed = on_words("right_shift", on_words("multiply", number, multiplier), 64 - bits)
        slot = b.load_index(hashed, "slot", (0, len(table) - 1))
        is_found = compare("equal", read([2 * slot]), number)
        return v.Number(int, b.load(select(is_found, cast(read([2 * slot + 1]), INT64), constant(len(keys), INT64))))

    return v.expr_of(sequences.when_long(b, text, length, look_up, len(keys)))


def _slot(number: int, multiplier: int, bits: int) -> int:
    return number * multiplier % 2**64 >> 64 - bits


def _hash_function(numbers: Sequence[int]) -> tuple[int, int] | None:
    """A multiplier and a number of bits that give each number a slot of its own, or None."""
    for bits in range(len(numbers).bit_length() + 1, _LARGEST_TABLE_BITS + 1):
        for power in range(1, _TRIES_FOR_EACH_SIZE):
            multiplier = pow(_MULTIPLIER, power, 2**64)
            if len({_slot(number, multiplier, bits) for number in numbers}) == len(numbers):
                return multiplier, bits
    return None


def _have_one_kind(members: Sequence[Value]) -> bool:
    """Whether the members are all numbers of one type, or all known texts of one class."""
    first = members[0]
    if any(v.kind_of(each) is not v.kind_of(first) for each in members):
        return False
    return type(first) in (str, bytes) or (v.is_number(first) and not any(map(is_wide, members)))


def _chosen(b: Builder, position: Index, members: Sequence[Any]) -> Value:
    """The member at a position."""
    first, members = members[0], [v.plain(each) for each in members]
    if not _have_one_kind(members):
        if len(members) > _MOST_BRANCHES:
            raise v.unsupported("choosing by a text among many values of different types")
        return _by_branches(b, position, members)
    if type(first) in (str, bytes):
        return _chosen_text(b, position, members)
    if all(map(v.is_known, members)):
        return v.Number(v.kind_of(first), _from_table(b, position, np.array(members, v.dtype_of(first))))
    if len(members) > _MOST_COMPARED:
        raise v.unsupported("choosing by a text among many numbers that may change")
    matches = [equal(position, k) for k in range(len(members) - 1)]
    return v.number(v.kind_of(first), _selected(matches, [v.expr_of(each) for each in members]))


def _by_branches(b: Builder, position: Index, members: Sequence[Value]) -> Value:
    *others, last = members
    if not others:
        return last
    return conditional(b, equal(position, len(others)), lambda: last, lambda: _by_branches(b, position, others))


def _chosen_text(b: Builder, position: Index, members: Sequence[Any]) -> Value:
    """The known text at a position, as a slice of all of them."""
    joined, lengths = members[0][:0].join(members), list(map(len, members))
    if type(joined) is str and set(lengths) == {1}:
        return Character(_from_table(b, position, texts.codes_of(joined)))
    ends = np.array([0, *accumulate(lengths)], INT64)
    start, stop = (b.load_index(_from_table(b, k, ends), "end", (0, len(joined))) for k in (position, position + 1))
    whole = texts.constant_text(b, joined)
    return Text(whole.kind, joined, whole.source, v.integer(start), 1, v.integer(stop - start))


def _from_table(b: Builder, position: Index, table: Any) -> Expr:
    """The element of a real vector that never changes."""
    return b.load(b.constant_array((table.dtype.str, table.tobytes()), lambda: table).reader()([position]), "member")
