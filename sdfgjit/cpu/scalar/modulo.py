"""Exact real division with a remainder."""

import numpy as np

from sdfgjit.cpu.scalar.libm import PURE, MathLibrary, keep_alive, variants_attribute
from sdfgjit.cpu.scalar.register import Register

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
        return a.binary("frem", b)
    module, name = a.out.module, f"sdfgjit.fmod.{a.type}"
    limit = a.like(2.0 ** np.finfo(a.dtype).nmant)
    variants = {bits // a.width: f"{name}.{bits}" for bits in library.vector_bits[-2:]}
    for lanes, variant in variants.items():
        types = {"T": f"<{lanes} x {a.type}>", "mask": f"<{lanes} x i1>", "limit": f"splat ({limit.typed})"}
        module.declare(_DEFINITION.format(name=variant, attributes=PURE, lanes=lanes, **types))
    attributes = f"{PURE} {variants_attribute(name, 2, variants)}"
    module.declare(_DEFINITION.format(name=name, attributes=attributes, lanes=1, T=a.type, mask="i1", limit=limit.text))
    # Listing the scalar version too stops LLVM from changing its signature, which the variants have to match.
    keep_alive(module, name, [name, *variants.values()])
    return a.call(name, b)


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
