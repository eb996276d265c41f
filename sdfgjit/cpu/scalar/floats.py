"""Real operations whose every bit is NumPy's. They are free of branches, even on exponents and last places."""

import math
import operator
from collections.abc import Callable

import numpy as np

from sdfgjit.cpu.scalar.casts import cast
from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.cpu.scalar.types import INT32


def _ordered(relation: str, a: Register, b: Register) -> Register:
    """`a` if it is in the relation to `b`, and else `b`, as on a tie or a NaN.

    That is NumPy's way, and one instruction.
    """
    return select(a.compare(relation, b), a, b)


def sign(x: Register) -> Register:
    return (x + 0.0).unless(x > 0, 1).unless(x < 0, -1)


def heaviside(x: Register, at_zero: Register) -> Register:
    return x.unless(x > 0, 1).unless(x < 0, 0).unless(x.equals(0), at_zero)


def _rescale(x: Register, numerator: float, denominator: float) -> Register:
    """`x` times a quotient, whose operands NumPy rounds to the dtype before it divides them."""
    return x * float(x.dtype.type(numerator) / x.dtype.type(denominator))


def ldexp(x: Register, count: Register) -> Register:
    """`x * 2**count`, by three factors that span the whole range.

    The first two leave room, so that only the last rounds.
    """
    info = np.finfo(x.dtype)
    bias, lowest = info.maxexp - 1, info.minexp
    safe_step = lowest + info.nmant + 1
    rest = cast(count.clamp(lowest + 2 * safe_step, 3 * bias), np.dtype(f"i{x.dtype.itemsize}"))
    for _ in range(2):
        step = rest.like(0).unless(rest > bias, bias).unless(rest < lowest, safe_step)
        x, rest = x * ((step + bias) << info.nmant).view("f"), rest - step
    return x * ((rest + bias) << info.nmant).view("f")


def _frexp(x: Register) -> tuple[Register, Register]:
    """The mantissa and the exponent, as `np.frexp` gives them."""
    info = np.finfo(x.dtype)
    is_subnormal = abs(x) < float(info.smallest_normal)
    normal = x.unless(is_subnormal, x * 2.0**info.nmant)
    power = (abs(normal).view("i") >> info.nmant) - (info.maxexp - 2)
    mantissa = (normal.view("i") - (power << info.nmant)).view("f")
    is_ordinary = x.is_finite() & x.differs(0)
    exponent = cast(power.unless(is_subnormal, power - info.nmant), INT32)
    return select(is_ordinary, mantissa, x), select(is_ordinary, exponent, 0)


def nextafter(x: Register, target: Register) -> Register:
    bits = x.view("i")
    moved = select((x < target) ^ (x < 0), bits + 1, bits - 1).view("f")
    smallest = bits.like(1).view("f").intrinsic("copysign", target)
    stepped = moved.unless(x.equals(0), smallest).unless(x.equals(target), target)
    return stepped.unless(x.is_nan() | target.is_nan(), x + target)


def spacing(x: Register) -> Register:
    unsigned_zero = x + 0.0
    return select(x.is_finite(), (unsigned_zero.view("i") + 1).view("f") - x, np.nan)


FLOAT_RULES: dict[str, Callable[..., Register]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "product": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "absolute": abs,
    "fabs": abs,
    "maximum": lambda a, b: _ordered("gt", a, b).unless(a.is_nan(), a),
    "minimum": lambda a, b: _ordered("lt", a, b).unless(a.is_nan(), a),
    "fmax": lambda a, b: _ordered("gt", a, b).unless(b.is_nan(), a),
    "fmin": lambda a, b: _ordered("lt", a, b).unless(b.is_nan(), a),
    "sign": sign,
    "heaviside": heaviside,
    "copysign": lambda a, b: a.intrinsic("copysign", b),
    "deg2rad": lambda x: _rescale(x, math.pi, 180),
    "rad2deg": lambda x: _rescale(x, 180, math.pi),
    "isnan": Register.is_nan,
    "isinf": Register.is_infinite,
    "isfinite": Register.is_finite,
    "signbit": lambda x: x.view("i") < 0,
    "ldexp": ldexp,
    "mantissa": lambda x: _frexp(x)[0],
    "exponent": lambda x: _frexp(x)[1],
    "nextafter": nextafter,
    "spacing": spacing,
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
}
