"""Powers and decimal rounding of floats, in terms of cheap operations."""

import math

import numpy as np

from sdfgjit.ir.expr import FLOAT64, Constant, Expr, all_of, cast, compare, constant, operation, select

# The exponents whose formulas stay within 4 ulp over the whole range.
_EXPANDED = frozenset([*range(-6, 9), -2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
_MOST_PLAIN_FACTORS = 4


def _apply(name: str, *operands: Expr) -> Expr:
    return operation(name, operands[0].dtype, *operands)


def real_power(base: Expr, exponent: Expr) -> Expr:
    """C's `pow`, special values included. Small constant exponents become products and roots."""
    if not isinstance(exponent, Constant) or (power := float(exponent.value)) not in _EXPANDED:
        return _apply("power", base, exponent)
    dtype = base.dtype
    if abs(power) > _MOST_PLAIN_FACTORS and dtype != FLOAT64:
        return cast(real_power(cast(base, FLOAT64), cast(exponent, FLOAT64)), dtype)
    if not power.is_integer():
        # Unlike a square root, a power ignores the sign of zero and of infinity.
        unsigned = _apply("add", base, constant(0, dtype))
        base = select(compare("equal", base, constant(-np.inf, dtype)), constant(np.inf, dtype), unsigned)
    if power >= 0:
        return _positive_power(base, power)
    if power >= -1:
        return _apply("divide", constant(1, dtype), _positive_power(base, -power))
    # Exact scaling keeps the divisor normal wherever the quotient is in range.
    shift, is_large = 2 * math.ceil(32 / -power), compare("greater", _apply("absolute", base), 1)
    scale = select(is_large, constant(2.0**-shift, dtype), constant(2.0**shift, dtype))
    numerator = select(is_large, constant(2.0 ** (shift * power), dtype), constant(2.0 ** (shift * -power), dtype))
    return _apply("divide", numerator, _positive_power(_apply("multiply", base, scale), -power))


def _positive_power(base: Expr, power: float) -> Expr:
    """The power for an exponent that is a multiple of one half, and not negative."""
    whole = int(power)
    if whole != power:
        root = _apply("sqrt", base)
        return _apply("multiply", _by_squaring(base, whole), root) if whole else root
    rough = _by_squaring(base, whole)
    if whole <= _MOST_PLAIN_FACTORS:
        return rough
    # Most of the error is the first square's, magnified, so that is put back to first order.
    slope = _apply("multiply", _by_squaring(base, whole - 2), constant(whole // 2, FLOAT64))
    correction = _apply("multiply", slope, _product_error(base, base))
    is_ordinary = compare("less", _apply("absolute", correction), _apply("absolute", rough))
    return select(is_ordinary, _apply("add", rough, correction), rough)


def _by_squaring(base: Expr, count: int) -> Expr:
    """The product of `count` factors of `base`."""
    if count <= 1:
        return base if count else constant(1, base.dtype)
    even = _by_squaring(_apply("multiply", base, base), count // 2)
    return _apply("multiply", even, base) if count % 2 else even


def _halves(value: Expr) -> tuple[Expr, Expr]:
    """Two doubles of 26 bits that add up to `value`, so that their products are exact."""
    spread = _apply("multiply", value, constant(2**27 + 1, FLOAT64))
    high = _apply("subtract", spread, _apply("subtract", spread, value))
    return high, _apply("subtract", value, high)


def _product_error(left: Expr, right: Expr) -> Expr:
    """The exact product of two doubles less the rounded one."""
    error = _apply("negative", _apply("multiply", left, right))
    for first in _halves(left):
        for second in _halves(right):
            error = _apply("add", error, _apply("multiply", first, second))
    return error


def decimal_rounding(value: Expr, digits: int) -> tuple[Expr, Expr]:
    """Python's `round` of a double to 0 to 22 digits, and the condition under which it is exact."""
    scale = constant(10.0**digits, FLOAT64)
    scaled = _apply("multiply", value, scale)
    nearest, error = _apply("rint", scaled), _product_error(value, scale)
    # The product may have been rounded onto a tie that the exact one is not on.
    is_tie = compare("equal", _apply("absolute", _apply("subtract", scaled, nearest)), constant(0.5, FLOAT64))
    past = select(compare("greater", error, 0), _apply("ceil", scaled), _apply("floor", scaled))
    whole = select(all_of(is_tie, compare("not_equal", error, 0)), past, nearest)
    size = _apply("absolute", scaled)
    has_fraction, is_too_coarse = compare("less", size, 2**52), compare("less", size, 2**55)
    return select(has_fraction, _apply("divide", whole, scale), value), compare("equal", has_fraction, is_too_coarse)
