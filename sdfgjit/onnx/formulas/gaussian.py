"""The error function and GELU. In single precision they are fitted formulas, which fuse and vectorize anywhere."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from sdfgjit.extension.replacements import replaces
from sdfgjit.onnx.formulas.table import Tensor, defines

# erf(x) / x as a quotient of polynomials in x * x, up to 4, where erf is 1. The lowest degree comes first.
_ABOVE = (1.1283791, 0.19354296, 0.05310146, 0.0038832517, 0.0002845635, 1.9867946e-06)
_BELOW = (1.0, 0.5048555, 0.11534912, 0.015207067, 0.001185548, 3.7420174e-05)
# erfc(x) exp(x * x) / t as a polynomial in t = 1 / (1 + 0.4 x), up to 11, where erfc is 0.
_TAIL = (0.22547014, 0.22951601, 0.17794257, 0.29494327, -0.17721541, 0.48645148, -0.28700918, 0.04990003)


@defines("Erf")
def erf(x: Tensor) -> Tensor:
    if x.dtype != np.float32:
        return _each(math.erf, np.asarray(x)).astype(x.dtype)
    t = np.minimum(np.maximum(x, -4), 4)
    return np.minimum(np.maximum(t * _polynomial(_ABOVE, t * t) / _polynomial(_BELOW, t * t), -1), 1)


@defines("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"]) -> Tensor:
    """GELU, exact or by tanh. Both forms avoid the sum with 1, which would cancel for negative x."""
    if approximate == "tanh":
        return x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)))
    if x.dtype != np.float32:
        return 0.5 * x * _each(math.erfc, np.asarray(-math.sqrt(0.5) * x))
    t = 1 / (1 + 0.4 * math.sqrt(0.5) * np.abs(x))
    tail = 0.5 * t * _polynomial(_TAIL, t) * np.exp(-0.5 * x * x)
    return x * np.where(x < 0, tail, 1 - tail)


def _polynomial(coefficients: tuple[float, ...], x: Tensor) -> Tensor:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _each(function: Callable[[float], float], x: Tensor) -> Tensor:
    """A scalar function of each element, in double precision."""
    return np.vectorize(function, [np.float64])(x)


@replaces(_each)
def _each_in_a_loop(function: Callable[[float], float], x: Tensor) -> Tensor:
    line, out = x.flatten(), np.empty(x.size)
    for k in range(x.size):
        out[k] = function(line[k])
    return out.reshape(x.shape)
