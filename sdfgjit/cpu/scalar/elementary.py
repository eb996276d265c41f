"""Real elementary functions.

The C library's vector variants are within 4 ulp. That lets them leave their range or miss an exact value, so their
results are corrected here.
"""

import ctypes
import math
from functools import cache

import numpy as np

from sdfgjit.cpu.runtime.libm import PREFIX, address_of
from sdfgjit.cpu.scalar import polynomials
from sdfgjit.cpu.scalar.libm import MathLibrary
from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.ir.data import DType

_POLYNOMIALS = {"exp": polynomials.exp, "log": polynomials.log, "log2": polynomials.log2, "log10": polynomials.log10}
_RANGES = {
    "arcsin": (-math.pi / 2, math.pi / 2),
    "arccos": (0, math.pi),
    "arctan": (-math.pi / 2, math.pi / 2),
    "cosh": (1, math.inf),
    "expm1": (-1, math.inf),
    "erfc": (0, 2),
}
# How far a wave may fall short of 1 at its peak, by the width of the dtype. Closing that gap stays within 4 ulp.
_PEAK_ULPS = {"sin": {32: 2, 64: 3}, "cos": {32: 2, 64: 2}}
# From here on the function rounds to 1, by the width of the dtype.
_SATURATION = {"tanh": {32: 9.011, 64: 19.0616}, "erf": {32: 3.9193, 64: 5.9216}}


def c_name(name: str) -> str:
    """The C library's name for a ufunc."""
    return "pow" if name == "power" else name.replace("arc", "a")


def evaluate(library: MathLibrary, name: str, x: Register, *others: Register) -> Register:
    """The real elementary function of that ufunc's name."""
    if name in _POLYNOMIALS:
        return _POLYNOMIALS[name](x)
    if name in ("logaddexp", "logaddexp2"):
        return _log_of_sum(library, name == "logaddexp2", x, *others)
    if name == "cbrt":
        return _cube_root(library, x)
    result = library.call(c_name(name), x, *others)
    if name in _PEAK_ULPS:
        return _one_where(abs(result) >= 1 - _PEAK_ULPS[name][x.width] * float(np.finfo(x.dtype).epsneg), result)
    if name in _SATURATION:
        return _one_where((abs(x) > _SATURATION[name][x.width]) | (abs(result) > 1), result)
    if name == "arctan2":
        return _exact_on_diagonals(result.clamp(-math.pi, math.pi), x, *others)
    return result.clamp(*_RANGES[name]) if name in _RANGES else result


def _one_where(is_extreme: Register, result: Register) -> Register:
    """The result, or 1 with its sign where the condition holds."""
    return result.unless(is_extreme, result.like(1).intrinsic("copysign", result))


def _exact_on_diagonals(angle: Register, y: Register, x: Register) -> Register:
    """The angle of `arctan2`, made an exact multiple of pi / 4 where |x| equals |y|."""
    diagonal = x.like(math.pi / 4).unless(x < 0, 3 * math.pi / 4).intrinsic("copysign", y)
    return angle.unless(abs(x).equals(abs(y)) & x.differs(0), diagonal)


@cache
def _numpy_misses_roots_as_libm_does(dtype: DType) -> bool:
    """Whether NumPy calls the C library's scalar `cbrt`, and that is not exact for all cubes."""
    name, number = ("cbrtf", ctypes.c_float) if dtype.itemsize == 4 else ("cbrt", ctypes.c_double)
    scalar = ctypes.CFUNCTYPE(number, number)(address_of(PREFIX + name) or 0)
    roots = np.arange(256, dtype=dtype)
    cubes = roots * roots * roots
    found = np.cbrt(cubes).tolist()
    return bool(found != roots.tolist() and found == [scalar(cube) for cube in cubes.tolist()])


def _cube_root(library: MathLibrary, x: Register) -> Register:
    if _numpy_misses_roots_as_libm_does(x.dtype):
        return library.call("cbrt", x, has_variants=False)
    # One step of Newton's method, whose residual includes the rounding error of the square.
    root = library.call("cbrt", x)
    square = root * root
    residual = root.multiply_add(root, -square).multiply_add(root, square.multiply_add(root, -x))
    step = residual / (square * 3)
    return root.unless(step.is_finite(), root - step)


def _log_of_sum(library: MathLibrary, base_two: bool, a: Register, b: Register) -> Register:
    """`logaddexp` or `logaddexp2`."""
    gap = (-abs(a - b)).unless(a.equals(b), 0)  # Equal infinities have no difference.
    excess = library.call("log1p", evaluate(library, "exp2" if base_two else "exp", gap))
    return select(a > b, a, b) + (excess * math.log2(math.e) if base_two else excess)
