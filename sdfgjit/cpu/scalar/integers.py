"""Operations on integers and bools. They wrap around, and no operand traps or gives poison."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from sdfgjit.cpu.scalar.casts import cast
from sdfgjit.cpu.scalar.powers import integer_power
from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.cpu.scalar.types import BOOL, FLOAT32, FLOAT64

# On unsigned operands: the shared factors of two are set aside, and the odd parts are subtracted from each other.
_BINARY_GCD = """\
define internal {type} @sdfgjit.gcd.{type}({type} %left, {type} %right) nounwind willreturn memory(none) speculatable {{
entry:
  %a = freeze {type} %left
  %b = freeze {type} %right
  %either = or {type} %a, %b
  %least = call {type} @llvm.umin.{type}({type} %a, {type} %b)
  %is.trivial = icmp eq {type} %least, 0
  br i1 %is.trivial, label %trivial, label %start
trivial:
  ret {type} %either
start:
  %shared = call {type} @llvm.cttz.{type}({type} %either, i1 true)
  %twos = call {type} @llvm.cttz.{type}({type} %a, i1 true)
  %first = lshr {type} %a, %twos
  br label %loop
loop:
  %odd = phi {type} [%first, %start], [%low, %loop]
  %other = phi {type} [%b, %start], [%gap, %loop]
  %zeros = call {type} @llvm.cttz.{type}({type} %other, i1 true)
  %reduced = lshr {type} %other, %zeros
  %low = call {type} @llvm.umin.{type}({type} %odd, {type} %reduced)
  %high = call {type} @llvm.umax.{type}({type} %odd, {type} %reduced)
  %gap = sub {type} %high, %low
  %finished = icmp eq {type} %gap, 0
  br i1 %finished, label %exit, label %loop
exit:
  %result = shl {type} %low, %shared
  ret {type} %result
}}"""


def compare_mixed(relation: str, a: Register, b: Register) -> Register:
    """A comparison of a signed with an unsigned integer, which a negative operand decides alone."""
    if a.dtype.kind == "i":
        return a.view("u").compare(relation, b).unless(a < 0, relation in ("lt", "le", "ne"))
    return a.compare(relation, b).unless(b < 0, relation in ("gt", "ge", "ne"))


def _positive_literal(x: Register) -> int:
    """The value if it is known and positive, else 0."""
    return max(int(x.known or 0), 0)


def _safe_divisor(b: Register) -> Register:
    """The divisor, with 1 in place of those that can trap: 0 and -1."""
    return b.unless(b.equals(0) if b.dtype.kind == "u" else (b + 1).view("u") < 2, 1)


def _divide(a: Register, b: Register) -> Register:
    """The quotient rounded toward zero, for a safe divisor."""
    if a.width == 64:
        a.require_one_lane()
    if a.width == 64 or b.known is not None:
        return a.binary("udiv" if a.dtype.kind == "u" else "sdiv", b)
    # With this many spare bits a rounded quotient never reaches the next integer, and floats divide in vectors.
    real = FLOAT64 if a.width == 32 else FLOAT32
    return (cast(a, real) / cast(b, real)).convert("fptoui" if a.dtype.kind == "u" else "fptosi", a.dtype)


def _rounded_up(rest: Register, b: Register) -> Register:
    """Whether the truncating division that left `rest` gave more than the floor."""
    return rest.differs(0) & ((rest ^ b) < 0)


def floor_divide(a: Register, b: Register) -> Register:
    known = _positive_literal(b)
    if known.bit_count() == 1:
        return a >> (known.bit_length() - 1)
    if known and a.dtype.kind == "u":
        return _divide(a, b)
    if known:
        if a.width == 64:
            a.require_one_lane()
        sign = a >> (a.width - 1)  # For negative a, a // b is ~(~a // b).
        return (a ^ sign).binary("udiv", b) ^ sign
    divisor = _safe_divisor(b)
    quotient = _divide(a, divisor)
    if a.dtype.kind == "i":
        quotient -= cast(_rounded_up(a - quotient * divisor, b), a.dtype)
    return quotient.unless(divisor.differs(b), a * b)  # Right for both 0 and -1.


def fmod(a: Register, b: Register) -> Register:
    divisor = b if _positive_literal(b) else _safe_divisor(b)
    return a - _divide(a, divisor) * divisor


def remainder(a: Register, b: Register) -> Register:
    known = _positive_literal(b)
    if known.bit_count() == 1:
        return a & (known - 1)
    if known:
        return a - floor_divide(a, b) * b
    rest = fmod(a, b)
    return rest if a.dtype.kind == "u" else rest.unless(_rounded_up(rest, b), rest + b)


def left_shift(a: Register, count: Register) -> Register:
    return select(count.view("u") < a.width, a << count, 0)


def right_shift(a: Register, count: Register) -> Register:
    if a.dtype.kind == "i":
        return a >> count.intrinsic("umin", a.width - 1)
    return select(count < a.width, a >> count, 0)


def _extreme(which: str, a: Register, b: Register) -> Register:
    return a.intrinsic(("s" if a.dtype.kind == "i" else "u") + which, b)


def absolute(x: Register) -> Register:
    return x.unless(x < 0, -x) if x.dtype.kind == "i" else x


def sign(x: Register) -> Register:
    capped = _extreme("min", x, x.like(1))
    return capped.intrinsic("smax", -1) if x.dtype.kind == "i" else capped


def reciprocal(x: Register) -> Register:
    """`1 / x`, truncated. NumPy divides in floating point, so 0 gives what infinity converts to."""
    signed = x.dtype.kind == "i"
    result = select(absolute(x).equals(1), x, 0)
    return result.unless(x.equals(0), 1 << (x.width - 1)) if signed and x.width >= 32 else result


def gcd(a: Register, b: Register) -> Register:
    a.require_one_lane()
    a.out.module.declare(_BINARY_GCD.format(type=a.type))
    return absolute(a).call(f"sdfgjit.gcd.{a.type}", absolute(b))


def lcm(a: Register, b: Register) -> Register:
    divisor = gcd(a, b)
    return absolute(a).binary("udiv", divisor.unless(divisor.equals(0), 1)) * absolute(b)


def bitwise_count(x: Register) -> Register:
    return cast(absolute(x).intrinsic("ctpop"), np.dtype(np.uint8))


def _overflows(opcode: str, a: Register, b: Register) -> Register:
    """Whether the signed operation's exact result does not fit."""
    a.require_one_lane()
    pair = f"{{{a.type}, i1}}"
    result = a.out.value(f"call {pair} @llvm.s{opcode}.with.overflow.{a.type}({a.typed}, {b.typed})")
    return a.emit(f"extractvalue {pair} {result}, 1", BOOL)


def _multiply_high(a: Register, b: Register) -> Register:
    """The upper 64 bits of the exact product."""
    a.require_one_lane()
    opcode = "sext" if a.dtype.kind == "i" else "zext"
    left, right = (a.out.value(f"{opcode} {each.typed} to i128") for each in (a, b))
    product = a.out.value(f"mul i128 {left}, {right}")
    return a.emit(f"trunc i128 {a.out.value(f'lshr i128 {product}, 64')} to {a.type}")


def _always(answer: bool, x: Register) -> Register:
    return Register(x.out, BOOL, "true" if answer else "false", lanes=x.lanes)


INTEGER_RULES: dict[str, Callable[..., Register]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "product": operator.mul,
    "multiply_high": _multiply_high,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "power": integer_power,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "fmod": fmod,
    "reciprocal": reciprocal,
    "absolute": absolute,
    "sign": sign,
    "gcd": gcd,
    "lcm": lcm,
    "bitwise_count": bitwise_count,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": left_shift,
    "right_shift": right_shift,
    "isnan": partial(_always, False),
    "isinf": partial(_always, False),
    "isfinite": partial(_always, True),
    "add_overflows": partial(_overflows, "add"),
    "subtract_overflows": partial(_overflows, "sub"),
    "multiply_overflows": partial(_overflows, "mul"),
    **dict.fromkeys(("maximum", "fmax"), partial(_extreme, "max")),
    **dict.fromkeys(("minimum", "fmin"), partial(_extreme, "min")),
    **dict.fromkeys(("positive", "conjugate", "floor", "ceil", "trunc"), lambda x: x),
}

BOOL_RULES: dict[str, Callable[..., Register]] = {
    **INTEGER_RULES,
    **dict.fromkeys(("add", "maximum", "fmax"), operator.or_),
    **dict.fromkeys(("multiply", "product", "minimum", "fmin"), operator.and_),
}
