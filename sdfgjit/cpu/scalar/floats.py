"""Real operations whose every bit is NumPy's."""

import math
import operator
from collections.abc import Callable

from sdfgjit.cpu.scalar.register import Register, select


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
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
}
