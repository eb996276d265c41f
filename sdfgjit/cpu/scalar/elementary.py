"""Real elementary functions."""

import math

from sdfgjit.cpu.scalar import polynomials
from sdfgjit.cpu.scalar.libm import MathLibrary
from sdfgjit.cpu.scalar.register import Register, select


def c_name(name: str) -> str:
    return "pow" if name == "power" else name.replace("arc", "a")


def evaluate(library: MathLibrary, name: str, *operands: Register) -> Register:
    if name == "exp":
        return polynomials.exp(*operands)
    if name == "log":
        return polynomials.log(*operands)
    if name in ("logaddexp", "logaddexp2"):
        return _log_of_sum(library, name == "logaddexp2", *operands)
    return library.call(c_name(name), *operands)


def _log_of_sum(library: MathLibrary, base_two: bool, a: Register, b: Register) -> Register:
    gap = (-abs(a - b)).unless(a.equals(b), 0)  # Equal infinities have no difference.
    excess = library.call("log1p", evaluate(library, "exp2" if base_two else "exp", gap))
    return select(a > b, a, b) + (excess * math.log2(math.e) if base_two else excess)
