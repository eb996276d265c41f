"""Powers with an integer exponent, by repeated squaring."""

import operator
from collections.abc import Callable
from typing import TypeVar

from sdfgjit.cpu.scalar.register import Register, select

T = TypeVar("T")

_INTEGER_POWER = """\
define internal {type} @sdfgjit.power.{type}({type} %base, {type} %exponent) \
nounwind willreturn memory(none) speculatable {{
entry:
  %defined = freeze {type} %exponent
  br label %loop
loop:
  %result = phi {type} [1, %entry], [%result.next, %loop]
  %square = phi {type} [%base, %entry], [%square.next, %loop]
  %bits = phi {type} [%defined, %entry], [%bits.next, %loop]
  %odd = trunc {type} %bits to i1
  %factor = select i1 %odd, {type} %square, {type} 1
  %result.next = mul {type} %result, %factor
  %square.next = mul {type} %square, %square
  %bits.next = lshr {type} %bits, 1
  %finished = icmp eq {type} %bits.next, 0
  br i1 %finished, label %exit, label %loop
exit:
  ret {type} %result.next
}}"""


def unrolled_power(one: T, base: T, exponent: int, multiply: Callable[[T, T], T]) -> T:
    """The power for a constant exponent that is not negative, as straight-line products."""
    result = one
    while exponent:
        if exponent & 1:
            result = multiply(result, base)
        exponent >>= 1
        if exponent:
            base = multiply(base, base)
    return result


def integer_power(base: Register, exponent: Register) -> Register:
    """The power, which wraps around. A negative exponent gives 0."""
    known = exponent.known
    if known is not None:
        return base.like(0) if known < 0 else unrolled_power(base.like(1), base, int(known), operator.mul)
    if base.known == 2:
        return select(exponent.view("u") < base.width, base.like(1) << exponent, 0)
    base.require_one_lane()
    base.out.module.declare(_INTEGER_POWER.format(type=base.type))
    result = base.call(f"sdfgjit.power.{base.type}", exponent)
    return result.unless(exponent < 0, 0) if base.dtype.kind == "i" else result
