"""Complex elementary functions. Those built from real ones vectorize; the others call the C library."""

import math

from sdfgjit.cpu.scalar import elementary, polynomials
from sdfgjit.cpu.scalar.casts import cast
from sdfgjit.cpu.scalar.complex_arithmetic import Complex, divide, multiply_unfused
from sdfgjit.cpu.scalar.libm import MathLibrary
from sdfgjit.cpu.scalar.powers import unrolled_power
from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.cpu.scalar.types import FLOAT64, INT32
from sdfgjit.cpu.writer import FunctionWriter

# Where exp is about to overflow, and half of what is then taken out of its argument.
_EXP_SPLIT = {32: (88.0, 55.0), 64: (709.0, 375.0)}

# NumPy multiplies out integer exponents of a smaller magnitude.
_MULTIPLIED_POWERS = 100


def evaluate(library: MathLibrary, name: str, z: Complex, *others: Complex) -> Complex:
    """The complex elementary function of that ufunc's name."""
    match name:
        case "exp":
            return _exp(library, z)
        case "exp2":
            return _exp(library, z.scaled(math.log(2)))
        case "expm1":
            half = library.call("sin", z.imag * 0.5)
            real = library.call("expm1", z.real) * library.call("cos", z.imag) - half * 2 * half
            return Complex(real, polynomials.exp(z.real) * library.call("sin", z.imag))
        case "log2":
            return _call(library, "log", z).scaled(math.log2(math.e))
        case "log10":
            return _call(library, "log", z).scaled(math.log10(math.e))
        case "log1p":
            real = z.real + 1
            return Complex(polynomials.log(library.call("hypot", real, z.imag)), library.call("atan2", z.imag, real))
        case "power":
            return _power(library, z, *others)
    return _call(library, name, z)


def _call(library: MathLibrary, name: str, *operands: Complex) -> Complex:
    """A call of the C library, always in double precision: platforms differ in how they pass a float complex."""
    parts = [cast(part, FLOAT64) for operand in operands for part in operand]
    real, imag = library.call_complex("c" + elementary.c_name(name), *parts)
    dtype = operands[0].real.dtype
    return Complex(cast(real, dtype), cast(imag, dtype))


def _exp(library: MathLibrary, z: Complex) -> Complex:
    x, y = z
    limit, half = _EXP_SPLIT[x.width]
    # The result may be finite where exp(x) alone is not.
    large = x > limit
    size = polynomials.exp(x.unless(large, x - 2 * half))
    rest = x.like(1).unless(large, math.exp(half))
    # An infinite x decides the result even where the angle has no sine.
    angle = y.unless(x.is_infinite() & ~y.is_finite(), x.like(0).intrinsic("copysign", y))
    direction = Complex(*(elementary.evaluate(library, wave, angle) for wave in ("cos", "sin")))
    real, imag = direction.scaled(rest).scaled(size).scaled(rest)
    return Complex(real, imag.unless(y.equals(0), y))


def _power(library: MathLibrary, base: Complex, exponent: Complex) -> Complex:
    """The power with NumPy's special cases. A small whole exponent is multiplied out."""
    known = exponent.real.known
    if known is not None and exponent.imag.known == 0 and abs(known) < _MULTIPLIED_POWERS and known == int(known):
        if known == 0:
            return base.like(1, 0)
        result = _literal_power(base, int(known))
        return result.unless(base.is_zero(), base.like(0, 0) if known > 0 else base.like(math.nan, math.nan))
    result = _call_power_function(library, base, exponent)
    of_zero = select(exponent.real > 0, base.real.like(0), math.nan)
    return result.unless(base.is_zero(), Complex(of_zero, of_zero)).unless(exponent.is_zero(), base.like(1, 0))


def _literal_power(base: Complex, exponent: int) -> Complex:
    if 1 <= exponent <= 3:  # No factor of 1 here, which would turn an infinite part into NaN.
        return base if exponent == 1 else multiply_unfused(base, _literal_power(base, exponent - 1))
    one = base.like(1, 0)
    result = unrolled_power(one, base, abs(exponent), multiply_unfused)
    return divide(one, result) if exponent < 0 else result


def _call_power_function(library: MathLibrary, base: Complex, exponent: Complex) -> Complex:
    """A call of the general power. That is long and has branches, so each module holds one copy."""
    part = base.real
    part.require_one_lane()
    name, pair = f"@sdfgjit.complex_power.{part.type}", f"{{{part.type}, {part.type}}}"
    module = part.out.module
    parameters = [f"%p{index}" for index in range(4)]
    header = f"define internal {pair} {name}({', '.join(f'{part.type} {each}' for each in parameters)}) noinline"
    if not any(definition.startswith(header) for definition in module.definitions):
        out = FunctionWriter(module, header)
        a, b, c, d = (Register(out, part.dtype, each) for each in parameters)
        _write_power_function(library, Complex(a, b), Complex(c, d))
        out.finish()
    result = part.out.value(f"call {pair} {name}({', '.join(each.typed for each in (*base, *exponent))})")
    return Complex(part.emit(f"extractvalue {pair} {result}, 0"), part.emit(f"extractvalue {pair} {result}, 1"))


def _write_power_function(library: MathLibrary, base: Complex, exponent: Complex) -> None:
    """Write the body of that copy."""
    out, n = base.real.out, exponent.real
    small = exponent.imag.equals(0) & (abs(n) < _MULTIPLIED_POWERS) & n.intrinsic("trunc").equals(n)
    with out.when((~small).text):
        _return(_call(library, "power", base, exponent))
    for shortcut in (1, 2, 3):
        with out.when(n.equals(shortcut).text):
            _return(_literal_power(base, shortcut))
    bits = cast(abs(n), INT32)
    result = one = base.like(1, 0)
    for bit in range(_MULTIPLIED_POWERS.bit_length()):
        result = result.unless((bits & (1 << bit)).differs(0), multiply_unfused(result, base))
        base = multiply_unfused(base, base)
    _return(result.unless(n < 0, divide(one, result)))
    out.do("unreachable")


def _return(z: Complex) -> None:
    """Return from it."""
    out, pair = z.real.out, f"{{{z.real.type}, {z.real.type}}}"
    half = out.value(f"insertvalue {pair} poison, {z.real.typed}, 0")
    whole = out.value(f"insertvalue {pair} {half}, {z.imag.typed}, 1")
    out.do(f"ret {pair} {whole}")
    out.start(out.label("unreachable"))
