"""Integers of several 64-bit words, as expressions. A word that nothing reads is never computed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sdfgjit.ir.expr import (
    FALSE,
    INT64,
    TRUE,
    Constant,
    Expr,
    Operation,
    all_of,
    any_of,
    cast,
    compare,
    constant,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import Interval

UINT64 = np.dtype(np.uint64)
INT64_RANGE, UINT64_RANGE = (-(2**63), 2**63 - 1), (0, 2**64 - 1)


def word(value: int) -> Expr:
    """The constant word with the lowest 64 bits of an integer."""
    return constant(value % 2**64, UINT64)


ZEROS, ONES = word(0), word(-1)
# The right operand with which each operation changes nothing.
_NEUTRAL = dict.fromkeys(("add", "subtract", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"), ZEROS)
_NEUTRAL |= {"multiply": word(1), "bitwise_and": ONES}
_COMMUTATIVE = ("add", "multiply", "multiply_high", "bitwise_and", "bitwise_or", "bitwise_xor")


def on_words(name: str, left: Expr, right: Expr | int) -> Expr:
    """A wrapping operation on two words, left out where a constant decides it."""
    right = word(right) if isinstance(right, int) else right
    if name in _COMMUTATIVE and isinstance(left, Constant):
        left, right = right, left
    if right is _NEUTRAL.get(name):
        return left
    if name in ("multiply", "multiply_high", "bitwise_and") and right is ZEROS:
        return ZEROS
    if name in ("left_shift", "right_shift") and (left is ZEROS or right is word(64)):
        return ZEROS
    return operation(name, UINT64, left, right)


def is_below(left: Expr, right: Expr) -> Expr:
    """The word 1 if the left word is less than the right, else 0."""
    return ZEROS if left is right or right is ZEROS else cast(compare("less", left, right), UINT64)


def signed(bits: Expr) -> Expr:
    """The word as an int64."""
    if isinstance(bits, Operation) and bits.name == "cast" and bits.operands[0].dtype == INT64:
        return bits.operands[0]
    return cast(bits, INT64)


def leading_zeros(bits: Expr) -> Expr:
    """The number of zeros above the word's highest set bit."""
    for count in (1, 2, 4, 8, 16, 32):
        bits = on_words("bitwise_or", bits, on_words("right_shift", bits, count))
    return on_words("subtract", word(64), cast(operation("bitwise_count", np.dtype(np.uint8), bits), UINT64))


def is_within(inner: Interval, outer: Interval) -> bool:
    """Whether one interval lies inside another."""
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def hull(intervals: Iterable[Interval]) -> Interval:
    """The least interval around all of these."""
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def magnitude_bits(bounds: Interval) -> int:
    """The number of bits, beside the sign, that hold every integer within the bounds."""
    return max((~end if end < 0 else end).bit_length() for end in bounds)


def word_count(bounds: Interval) -> int:
    """The number of words that hold every integer within the bounds."""
    return max(1, (magnitude_bits(bounds) + (bounds[0] < 0) + 63) // 64)


@dataclass(frozen=True)
class Words:
    """An integer within `bounds`, lowest word first. It is in two's complement if it may be negative."""

    parts: tuple[Expr, ...]
    bounds: Interval

    @staticmethod
    def build(bounds: Interval, part: Callable[[int], Expr]) -> Words:
        """The integer whose word at each position `part` gives."""
        return Words(tuple(map(part, range(word_count(bounds)))), bounds)

    @staticmethod
    def of(value: int) -> Words:
        """A constant."""
        return Words.build((value, value), lambda k: word(value >> 64 * k))

    @property
    def known(self) -> int | None:
        """The integer, if its bounds leave only one."""
        return self.bounds[0] if self.bounds[0] == self.bounds[1] else None

    @property
    def sign(self) -> Expr:
        """The word that is all ones if the integer is negative, else zero."""
        if self.bounds[0] >= 0:
            return ZEROS
        return cast(operation("right_shift", INT64, signed(self.parts[-1]), constant(63, INT64)), UINT64)

    def at(self, position: int) -> Expr:
        """A word of the integer, which goes on with zeros below and with its sign above."""
        return ZEROS if position < 0 else self.parts[position] if position < len(self.parts) else self.sign

    def assuming(self, bounds: Interval) -> Words:
        """The same integer, where something else ensures that it is within the bounds too."""
        low, high = max(self.bounds[0], bounds[0]), min(self.bounds[1], bounds[1])
        return Words.build((low, high) if low <= high else bounds, self.at)

    def map(self, function: Callable[[Expr], Expr]) -> Words:
        return Words(tuple(map(function, self.parts)), self.bounds)


def add(x: Words, y: Words, bounds: Interval) -> Words:
    """The sum. Here and below, `bounds` are those of the result, and decide its number of words."""
    parts, carry = [], ZEROS
    for k in range(word_count(bounds)):
        total, carry = _with_carry(x.at(k), y.at(k), carry)
        parts.append(total)
    return Words(tuple(parts), bounds)


def _with_carry(first: Expr, *others: Expr) -> tuple[Expr, Expr]:
    """The sum of some words, and what it carries into the next."""
    total, carry = first, ZEROS
    for other in others:
        total = on_words("add", total, other)
        carry = on_words("add", carry, is_below(total, other))
    return total, carry


def subtract(x: Words, y: Words, bounds: Interval) -> Words:
    parts, borrow = [], ZEROS
    for k in range(word_count(bounds)):
        gap = on_words("subtract", x.at(k), y.at(k))
        parts.append(on_words("subtract", gap, borrow))
        borrow = on_words("bitwise_or", is_below(x.at(k), y.at(k)), is_below(gap, borrow))
    return Words(tuple(parts), bounds)


def multiply(x: Words, y: Words, bounds: Interval) -> Words:
    """The product, by long multiplication."""
    count = word_count(bounds)
    if count == 2 and is_within(hull([x.bounds, y.bounds]), INT64_RANGE):
        high = operation("multiply_high", INT64, signed(x.at(0)), signed(y.at(0)))
        return Words((on_words("multiply", x.at(0), y.at(0)), cast(high, UINT64)), bounds)
    parts = [ZEROS] * count
    for i in range(count):
        carry = ZEROS
        for j in range(count - i):
            parts[i + j], carry = _with_carry(parts[i + j], on_words("multiply", x.at(i), y.at(j)), carry)
            carry = on_words("add", carry, on_words("multiply_high", x.at(i), y.at(j)))
    return Words(tuple(parts), bounds)


def bitwise(name: str, x: Words, y: Words, bounds: Interval) -> Words:
    return Words.build(bounds, lambda k: on_words(name, x.at(k), y.at(k)))


def negated_if(sign: Expr, x: Words, bounds: Interval) -> Words:
    """The integer `-x` where the word `sign` is all ones, and `x` where it is zero."""
    if sign is ZEROS:
        return Words.build(bounds, x.at)
    ones = Words((sign,), (-1, 0))
    return subtract(bitwise("bitwise_xor", x, ones, bounds), ones, bounds)


def absolute(x: Words) -> Words:
    return negated_if(x.sign, x, (max(x.bounds[0], 0), max(map(abs, x.bounds))))


def shift(name: str, x: Words, count: Words, bounds: Interval) -> Words:
    """The integer `x << count` or `x >> count`, for a count that is not negative and fits one word."""
    least, most = count.bounds
    bits, offsets, offset = count.at(0), range(1), ZEROS
    if name == "right_shift" and len(x.parts) == 1:
        if x.sign is ZEROS:
            return Words((on_words(name, x.at(0), bits),), bounds)
        bits = on_words("minimum", bits, 63)
        return Words((cast(operation(name, INT64, signed(x.at(0)), signed(bits)), UINT64),), bounds)
    if most > 64:
        # Every offset beyond the last gives the same words as the last.
        last = min(most // 64, len(x.parts) if name == "right_shift" else word_count(bounds))
        offsets, offset = range(min(least // 64, last), last + 1), on_words("right_shift", bits, 6)
        bits = on_words("bitwise_and", bits, 63)
    step, opposite = (1, "left_shift") if name == "right_shift" else (-1, "right_shift")
    rest = on_words("subtract", word(64), bits)

    def shifted(position: int) -> Expr:
        own, taken = on_words(name, x.at(position), bits), on_words(opposite, x.at(position + step), rest)
        return on_words("bitwise_or", own, taken)

    def part(k: int) -> Expr:
        chosen = shifted(k + step * offsets[-1])
        for each in offsets[:-1]:
            chosen = select(compare("equal", offset, each), shifted(k + step * each), chosen)
        return chosen

    return Words.build(bounds, part)


def is_less(x: Words, y: Words) -> Expr:
    """The condition `x < y`."""
    if x.bounds[1] < y.bounds[0] or x.bounds[0] >= y.bounds[1]:
        return TRUE if x.bounds[1] < y.bounds[0] else FALSE
    both = hull([x.bounds, y.bounds])
    count = word_count(both)
    result: Expr = FALSE
    for k in range(count):
        pair = [signed(each.at(k)) if k == count - 1 and both[0] < 0 else each.at(k) for each in (x, y)]
        result = any_of(compare("less", *pair), all_of(compare("equal", *pair), result))
    return result


def is_equal(x: Words, y: Words) -> Expr:
    return all_of(*(compare("equal", x.at(k), y.at(k)) for k in range(word_count(hull([x.bounds, y.bounds])))))


def comparison(name: str, x: Words, y: Words) -> Expr:
    """The condition that the comparison ufunc `name` stands for."""
    if name in ("equal", "not_equal"):
        found = is_equal(x, y)
    else:
        found = is_less(x, y) if name in ("less", "greater_equal") else is_less(y, x)
    return negation(found) if name.endswith("_equal") else found


def fits(x: Words, bounds: Interval) -> Expr:
    """The condition that the integer is within the bounds."""
    if bounds == INT64_RANGE and not is_within(x.bounds, bounds):
        return is_equal(x, Words(x.parts[:1], bounds))
    return negation(any_of(is_less(x, Words.of(bounds[0])), is_less(Words.of(bounds[1]), x)))


def union_of(parts: Iterable[Expr]) -> Expr:
    """The bits that are set in any of the words."""
    return reduce(lambda left, right: on_words("bitwise_or", left, right), parts, ZEROS)
