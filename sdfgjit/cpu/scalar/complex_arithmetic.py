"""Complex arithmetic, comparison and magnitude, all without branches."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sdfgjit.cpu.scalar.register import Operand, Register, select


class Complex(NamedTuple):
    """A complex operand, as a register for each part."""

    real: Register
    imag: Register

    def like(self, real: Operand, imag: Operand) -> "Complex":
        return Complex(self.real.like(real), self.real.like(imag))

    def unless(self, condition: Register, replacement: "Complex") -> "Complex":
        return Complex(self.real.unless(condition, replacement.real), self.imag.unless(condition, replacement.imag))

    def scaled(self, factor: Operand) -> "Complex":
        return Complex(self.real * factor, self.imag * factor)

    def is_zero(self) -> Register:
        return self.real.equals(0) & self.imag.equals(0)

    def is_nan(self) -> Register:
        return self.real.is_nan() | self.imag.is_nan()

    def is_infinite(self) -> Register:
        return self.real.is_infinite() | self.imag.is_infinite()


def multiply(a: Complex, b: Complex) -> Complex:
    """The product, with the same two multiplications fused as in NumPy's vector loop."""
    return Complex(a.real.multiply_add(b.real, -(a.imag * b.imag)), a.real.multiply_add(b.imag, a.imag * b.real))


def multiply_unfused(a: Complex, b: Complex) -> Complex:
    """The product, fused only as the operands' flags allow."""
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _smith(z: Complex) -> tuple[Register, Register, Register]:
    """Smith's terms: whether the real part is the larger, the smaller over the larger, and |z|**2 over the larger."""
    flat = abs(z.real) >= abs(z.imag)
    larger, smaller = select(flat, z.real, z.imag), select(flat, z.imag, z.real)
    ratio = smaller / larger
    return flat, ratio, larger + smaller * ratio


def divide(a: Complex, b: Complex) -> Complex:
    flat, ratio, denominator = _smith(b)
    real, imag = a.scaled(ratio)
    numerator = Complex(real + a.imag, imag - a.real).unless(flat, Complex(a.real + imag, a.imag - real))
    by_zero = b.is_zero()
    return numerator.unless(by_zero, a).scaled((1 / denominator).unless(by_zero, math.inf))


def reciprocal(z: Complex) -> Complex:
    flat, ratio, denominator = _smith(z)
    return Complex(ratio.unless(flat, 1) / denominator, -select(flat, ratio, 1) / denominator)


def absolute(z: Complex) -> Register:
    """The magnitude. Scaling by a power of two near the larger part is exact, and keeps the squares in range."""
    x, y = abs(z.real), abs(z.imag)
    info = np.finfo(x.dtype)
    tiny, exponents = float(info.smallest_normal), (1 << info.nexp) - 1
    size = select(x > y, x, y).clamp(tiny, 1 / tiny).view("u") & (exponents << info.nmant)
    u, v = Complex(x, y).scaled((((exponents - 1) << info.nmant) - size).view("f"))
    result = u.multiply_add(u, v * v).intrinsic("sqrt") * size.view("f")
    return result.unless(x.equals(math.inf) | y.equals(math.inf), math.inf)


def sign(z: Complex) -> Complex:
    """`z / |z|`. One infinite part gives the unit along its axis."""
    size = absolute(z)
    endless_real, endless_imag = z.real.is_infinite(), z.imag.is_infinite()
    axis = Complex(
        select(endless_real, size.like(1).intrinsic("copysign", z.real), 0),
        select(endless_imag, size.like(1).intrinsic("copysign", z.imag), 0),
    )
    direction = Complex(z.real / size, z.imag / size).unless(endless_real ^ endless_imag, axis)
    return direction.unless(size.equals(0), z.like(0, 0))


def compare(relation: str, a: Complex, b: Complex) -> Register:
    """A lexicographic comparison, which is unordered if any part is NaN."""
    by_imag = a.imag.compare(relation, b.imag)
    if relation == "ne":
        return a.real.differs(b.real) | by_imag
    tied = a.real.equals(b.real) & by_imag
    if relation == "eq":
        return tied
    return tied | (a.real.compare(relation[0] + "t", b.real) & ~(a.imag.is_nan() | b.imag.is_nan()))


def _extreme(relation: str, keeps_nan: bool, a: Complex, b: Complex) -> Complex:
    """`a` if it is in the relation to `b`, and else `b`. A NaN wins if it `keeps_nan`, and otherwise loses."""
    return b.unless((a if keeps_nan else b).is_nan() | compare(relation, a, b), a)


COMPLEX_RULES: dict[str, Callable[..., Complex | Register]] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": multiply,
    "product": multiply_unfused,
    "divide": divide,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "square": lambda z: multiply(z, z),
    "reciprocal": reciprocal,
    "absolute": absolute,
    "sign": sign,
    "rint": lambda z: Complex(z.real.intrinsic("rint"), z.imag.intrinsic("rint")),
    "maximum": partial(_extreme, "ge", True),
    "minimum": partial(_extreme, "le", True),
    "fmax": partial(_extreme, "ge", False),
    "fmin": partial(_extreme, "le", False),
    "isnan": Complex.is_nan,
    "isinf": Complex.is_infinite,
    "isfinite": lambda z: z.real.is_finite() & z.imag.is_finite(),
}
