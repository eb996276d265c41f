"""exp and logs as straight-line code: portable, free of spills around calls, and the same bits at any vector width.

The coefficients, lowest degree first, interpolate the function named beside them at Chebyshev nodes.
"""

import math
from collections.abc import Sequence

import numpy as np

from sdfgjit.cpu.scalar.casts import cast
from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.cpu.scalar.types import INT32

# ln 2 as a sum whose first term is so short that its product with any exponent is exact.
_LN2 = {32: (0.693115234375, 3.1946184945309415e-05), 64: (0.6931471806019545, -4.2009150726810846e-11)}
# Likewise log10(2).
_LOG10_OF_2 = {32: (0.301025390625, 4.605038981195214e-06), 64: (0.30102999560767785, 5.630334806675098e-11)}

# Beyond these, exp is 0 or infinite.
_EXP_RANGE = {32: (-104.0, 89.0), 64: (-745.25, 710.0)}

# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2.
_EXP = {
    32: (0.5, 0.16666576, 0.041666552, 0.008363233, 0.001392625),
    64: (
        0.5000000000000001,
        0.16666666666666669,
        0.041666666666623824,
        0.008333333333330039,
        0.0013888888917367081,
        0.00019841269863171557,
        2.4801521057868204e-05,
        2.7557268276905696e-06,
        2.7620201591031547e-07,
        2.5100472505694996e-08,
    ),
}

# (log(1 + f) - f) / f**2 for sqrt(1/2) <= 1 + f <= sqrt(2).
_LOG32 = (-0.49999997, 0.3333367, -0.25001147, 0.1997205, -0.16588488, 0.14834787, -0.14159647, 0.087872654)

# (2 atanh(s) - 2 s) / s**3 in terms of s**2, for s = f / (2 + f) over the same range.
_LOG64 = (
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
)


def _horner(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def _polynomial(x: Register, square: Register, coefficients: Sequence[float]) -> Register:
    """The polynomial's value. Even and odd terms form separate chains, which halves the latency."""
    return _horner(square, coefficients[1::2]).multiply_add(x, _horner(square, coefficients[::2]))


def exp(x: Register) -> Register:
    """2**n * exp(r), where x = n ln 2 + r."""
    info = np.finfo(x.dtype)
    high, low = _LN2[x.width]
    lowest, highest = _EXP_RANGE[x.width]
    vanishes, x = x < lowest, x.clamp(lowest, highest)
    # Adding this rounds to an integer, and leaves n plus twice the exponent bias in the lowest bits.
    shifter = 1.5 * 2.0**info.nmant + 2 * (info.maxexp - 1)
    shifted = x.multiply_add(math.log2(math.e), shifter)
    n = shifted - shifter
    r = n.multiply_add(-low, n.multiply_add(-high, x))
    square = r * r
    result = _polynomial(r, square, _EXP[x.width]).multiply_add(square, r) + 1
    # 2**n is applied in two normal halves, so overflow and gradual underflow come out of the last product.
    both = shifted.view("u")
    first = both >> 1
    # Processors take a hundred cycles over a product that underflows, and none over a product with zero.
    second = ((both - first) << info.nmant).unless(vanishes, 0)
    return result * (first << info.nmant).view("f") * second.view("f")


def log(x: Register) -> Register:
    (n, tail), (high, low) = _log_parts(x), _LN2[x.width]
    return _with_log_limits(x, n.multiply_add(high, n.multiply_add(low, tail)))


def log2(x: Register) -> Register:
    n, tail = _log_parts(x)
    return _with_log_limits(x, tail.multiply_add(math.log2(math.e), n))


def log10(x: Register) -> Register:
    """The decimal logarithm.

    The errors before the last addition are less than its rounding, so a power of ten is exact.
    """
    (n, tail), (high, low) = _log_parts(x), _LOG10_OF_2[x.width]
    return _with_log_limits(x, n.multiply_add(high, tail.multiply_add(math.log10(math.e), n * low)))


def _log_parts(x: Register) -> tuple[Register, Register]:
    """n and log(1 + f), where x = 2**n * (1 + f)."""
    info = np.finfo(x.dtype)
    subnormal = x < float(info.smallest_normal)
    bits = x.unless(subnormal, x * 2.0**info.nmant).view("i")
    exponent = (bits - int(x.dtype.type(math.sqrt(0.5)).view(bits.dtype))) >> info.nmant
    f = (bits - (exponent << info.nmant)).view("f") - 1
    n = cast(cast(exponent, INT32), x.dtype)
    n = n.unless(subnormal, n - info.nmant)
    if x.width == 32:
        square = f * f
        tail = _polynomial(f, square, _LOG32).multiply_add(square, f)
    else:
        # log(1 + f) is 2 atanh(s); writing 2 s as f - s f keeps the rounding of s out of the leading term.
        s = f / (f + 2)
        z = s * s
        tail = _polynomial(z, z * z, _LOG64).multiply_add(z, -f).multiply_add(s, f)
    return n, tail


def _with_log_limits(x: Register, result: Register) -> Register:
    """The result, with a logarithm's values for zero, negative numbers, infinity and NaN."""
    return select(x < math.inf, result, x).unless(x < 0, math.nan).unless(x.equals(0), -math.inf)
