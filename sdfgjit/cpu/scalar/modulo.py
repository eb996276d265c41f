"""Exact real division with a remainder."""

from dataclasses import replace

import numpy as np

from sdfgjit.cpu.scalar.libm import PURE, MathLibrary, keep_alive, variants_attribute
from sdfgjit.cpu.scalar.register import Register
from sdfgjit.cpu.scalar.types import vector_type

# fmod, for scalars and vectors. A rounded quotient that fits in the significand is at most one too large, and the fused
# product is exact either way. An infinite divisor makes that product NaN, which also leads to the slow path.
_DEFINITION = """\
define internal {T} @{name}({T} %a, {T} %b) noinline {attributes} {{
entry:
  %x = call {T} @llvm.fabs({T} %a)
  %y = call {T} @llvm.fabs({T} %b)
  %ratio = fdiv {T} %x, %y
  %whole = call {T} @llvm.trunc({T} %ratio)
  %minus = fneg {T} %whole
  %rest = call {T} @llvm.fma({T} %minus, {T} %y, {T} %x)
  %large = fcmp uge {T} %ratio, {limit}
  %invalid = fcmp uno {T} %rest, %rest
  %hard = or {mask} %large, %invalid
  %defined = freeze {mask} %hard ; Masked-off lanes are poison.
  %lanes = bitcast {mask} %defined to i{lanes}
  %any = icmp ne i{lanes} %lanes, 0
  br i1 %any, label %slow, label %fast
fast:
  %over = fcmp olt {T} %rest, zeroinitializer
  %raised = fadd {T} %rest, %y
  %size = select {mask} %over, {T} %raised, {T} %rest
  %result = call {T} @llvm.copysign({T} %size, {T} %a)
  ret {T} %result
slow:
  %general = frem {T} %a, %b
  ret {T} %general
}}"""


def fmod(library: MathLibrary, a: Register, b: Register) -> Register:
    """C's remainder. The library's own takes a step per bit of the quotient, and has no vector variant."""
    if not library.has_fma:
        a.require_one_lane()
        return a.binary("frem", b)
    if a.lanes > 1:
        return a.call(_define_fmod(a, a.lanes, PURE), b)
    variants = {bits // a.width: _define_fmod(a, bits // a.width, PURE) for bits in library.vector_bits[-2:]}
    name = _define_fmod(a, 1, f"{PURE} {variants_attribute(_fmod_name(a, 1), 2, variants)}")
    # Listing the scalar version too stops LLVM from changing its signature, which the variants have to match.
    keep_alive(a.out.module, name, [name, *variants.values()])
    return a.call(name, b)


def _fmod_name(like: Register, lanes: int) -> str:
    return f"sdfgjit.fmod.v{lanes}f{like.width}"


def _define_fmod(like: Register, lanes: int, attributes: str) -> str:
    """Define the function for a register's dtype and a number of lanes. Returns its name."""
    name, limit = _fmod_name(like, lanes), replace(like, lanes=lanes).like(2.0 ** np.finfo(like.dtype).nmant)
    types = {"T": limit.type, "mask": vector_type("i1", lanes), "limit": limit.operand}
    like.out.module.declare(_DEFINITION.format(name=name, attributes=attributes, lanes=lanes, **types))
    return name


def _opposes(rest: Register, b: Register) -> Register:
    """Whether C's remainder is on the wrong side of zero for Python's."""
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def remainder(library: MathLibrary, a: Register, b: Register) -> Register:
    """Python's remainder, which has the sign of the divisor."""
    rest = fmod(library, a, b)
    return rest.unless(_opposes(rest, b), rest + b).intrinsic("copysign", b)


def floor_divide(library: MathLibrary, a: Register, b: Register) -> Register:
    """The quotient that is consistent with `remainder`, which floor(a / b) is not: 1.0 // 0.1 is 9."""
    rest = fmod(library, a, b)
    near = (a - rest) / b
    near = near.unless(_opposes(rest, b), near - 1)
    whole = near.intrinsic("floor")
    whole = whole.unless(near - whole > 0.5, whole + 1)
    quotient = a / b
    return whole.intrinsic("copysign", quotient).unless(b.equals(0), quotient)


MODULO_RULES = {"fmod": fmod, "remainder": remainder, "floor_divide": floor_divide}
