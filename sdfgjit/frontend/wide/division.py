"""Divides an integer of several words by one word, and rounds integers and their quotients to floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sdfgjit.frontend.wide import words as w
from sdfgjit.frontend.wide.words import UINT64, ZEROS, Words, is_below, on_words, word
from sdfgjit.ir.expr import FLOAT64, Expr, cast, compare, operation, select

# Gives an expression a name, so that it is computed once.
Materialize = Callable[[Expr], Expr]
_HALF = 32
_LOWER_HALF = 2**_HALF - 1


class Divisor(NamedTuple):
    """A word other than zero, in the form that turns a division into two multiplications.

    The method is that of Möller and Granlund, "Improved division by invariant integers".
    """

    shift: Expr
    normal: Expr  # Shifted left until its highest bit is set.
    reciprocal: Expr  # (2**128 - 1) // normal - 2**64

    @staticmethod
    def of(materialize: Materialize, value: Expr) -> Divisor:
        shift = materialize(w.leading_zeros(value))
        normal = materialize(on_words("left_shift", value, shift))
        upper, rest = _next_digit(on_words("bitwise_xor", normal, w.ONES), normal)
        lower, _ = _next_digit(rest, normal)
        return Divisor(shift, normal, materialize(on_words("bitwise_or", on_words("left_shift", upper, _HALF), lower)))

    def step(self, high: Expr, low: Expr) -> tuple[Expr, Expr]:
        """The quotient and remainder of two words by `normal`, which is greater than the high one."""
        fraction = on_words("add", on_words("multiply", self.reciprocal, high), low)
        quotient = on_words("add", on_words("multiply_high", self.reciprocal, high), on_words("add", high, 1))
        quotient = on_words("add", quotient, is_below(fraction, low))
        rest = on_words("subtract", low, on_words("multiply", quotient, self.normal))
        # The estimate may be one too large or, rarely, one too small.
        is_large = compare("greater", rest, fraction)
        rest = select(is_large, on_words("add", rest, self.normal), rest)
        is_small = compare("greater_equal", rest, self.normal)
        rest = select(is_small, on_words("subtract", rest, self.normal), rest)
        correction = on_words("subtract", cast(is_small, UINT64), cast(is_large, UINT64))
        return on_words("add", quotient, correction), rest


def _next_digit(rest: Expr, normal: Expr) -> tuple[Expr, Expr]:
    """A step of long division in half words that brings down a digit of all ones."""
    upper, lower = on_words("right_shift", normal, _HALF), on_words("bitwise_and", normal, _LOWER_HALF)
    digit = on_words("floor_divide", rest, upper)
    left = _with_ones(on_words("subtract", rest, on_words("multiply", digit, upper)))
    owed = on_words("multiply", digit, lower)
    # An estimate from the upper half alone is at most two too large.
    excess = on_words("add", word(1), is_below(normal, on_words("subtract", owed, left)))
    digit = on_words("subtract", digit, select(compare("less", left, owed), excess, ZEROS))
    return digit, on_words("subtract", _with_ones(rest), on_words("multiply", digit, normal))


def _with_ones(bits: Expr) -> Expr:
    """The word moved up by half its width, with ones below."""
    return on_words("bitwise_or", on_words("left_shift", bits, _HALF), _LOWER_HALF)


def long_division(materialize: Materialize, x: Words, divisor: Divisor) -> tuple[Words, Expr]:
    """The quotient and remainder of an integer that is not negative."""
    scaled = w.shift("left_shift", x, Words((divisor.shift,), (0, 63)), (0, 2 ** (64 * len(x.parts) + 63)))
    rest = scaled.at(len(x.parts))
    digits: list[Expr] = []
    for position in reversed(range(len(x.parts))):
        digit, rest = divisor.step(materialize(rest), materialize(scaled.at(position)))
        digits.insert(0, digit)
    return Words(tuple(digits), (0, x.bounds[1])), on_words("right_shift", rest, divisor.shift)


def floor_division(materialize: Materialize, x: Words, y: Words) -> tuple[Words, Words]:
    """Python's `divmod(x, y)`, where `y` is not zero and its magnitude fits one word."""
    # Negating both operands keeps the quotient and negates the remainder.
    largest = max(map(abs, x.bounds))
    x = w.negated_if(y.sign, x, x.bounds if y.sign is ZEROS else (-largest, largest)).map(materialize)
    size = w.absolute(y).assuming((1, 2**64 - 1)).map(materialize)
    # For a negative x, x // y is ~(~x // y).
    sign = Words((materialize(x.sign),), (-1, 0))
    flipped = w.bitwise("bitwise_xor", x, sign, (0, max(x.bounds[1], ~x.bounds[0]))).map(materialize)
    if len(flipped.parts) == 1:
        quotient = Words((on_words("floor_divide", flipped.at(0), size.at(0)),), flipped.bounds)
        rest = on_words("remainder", flipped.at(0), size.at(0))
    else:
        quotient, rest = long_division(materialize, flipped, Divisor.of(materialize, size.at(0)))
    rest = on_words("add", on_words("bitwise_xor", rest, sign.at(0)), on_words("bitwise_and", size.at(0), sign.at(0)))
    quotients = min(x.bounds[0], 0) // size.bounds[0], max(x.bounds[1], 0) // size.bounds[0]
    remainders = min(y.bounds[0] + 1, 0), max(y.bounds[1] - 1, 0)
    remainder = w.negated_if(y.sign, Words((rest,), (0, size.bounds[1] - 1)), remainders)
    return w.bitwise("bitwise_xor", quotient, sign, quotients), remainder


def as_float(x: Words) -> Expr:
    """Python's `float(x)`."""
    size = w.absolute(x)
    result = cast(size.at(0), FLOAT64)
    for k in range(1, len(size.parts)):
        zeros = w.leading_zeros(size.at(k))
        pair = Words(size.parts[k - 1 : k + 1], (0, 2**128 - 1))
        low, high = w.shift("left_shift", pair, Words((zeros,), (0, 64)), pair.bounds).parts
        rounded = _rounded(high, w.union_of([low, *size.parts[: k - 1]]), on_words("subtract", word(64 * k), zeros))
        result = select(compare("not_equal", size.at(k), 0), rounded, result)
    return _with_sign(x.sign, result)


def true_quotient(materialize: Materialize, x: Words, y: Words) -> Expr:
    """Python's `x / y`, which is rounded once. Both magnitudes fit one word, and `y` is not zero."""
    size, divisor = materialize(w.absolute(x).at(0)), Divisor.of(materialize, materialize(w.absolute(y).at(0)))
    zeros = materialize(w.leading_zeros(size))
    normal = on_words("left_shift", size, zeros)
    quotient, rest = divisor.step(on_words("right_shift", normal, 1), on_words("left_shift", normal, 63))
    exponent = on_words("subtract", divisor.shift, on_words("add", zeros, 63))
    return _with_sign(on_words("bitwise_xor", x.sign, y.sign), _rounded(quotient, rest, exponent))


def _rounded(leading: Expr, rest: Expr, exponent: Expr) -> Expr:
    """The float `leading * 2**exponent`, rounded as if the bits of `rest` followed. `leading` has bits to spare."""
    sticky = on_words("bitwise_or", leading, is_below(ZEROS, rest))
    return operation("ldexp", FLOAT64, cast(sticky, FLOAT64), w.signed(exponent))


def _with_sign(sign: Expr, size: Expr) -> Expr:
    return select(compare("not_equal", sign, 0), operation("negative", FLOAT64, size), size)
