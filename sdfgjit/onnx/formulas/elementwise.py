"""Arithmetic, comparisons, activations and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

from sdfgjit.onnx.formulas.table import DTYPES, Flag, Tensor, defines, stretched

_UFUNCS = (
    "Abs:abs Acos:acos Acosh:acosh Add:add And:logical_and Asin:asin Asinh:asinh Atan:atan Atanh:atanh "
    "BitwiseAnd:bitwise_and BitwiseNot:invert BitwiseOr:bitwise_or BitwiseXor:bitwise_xor Ceil:ceil Cos:cos Cosh:cosh "
    "Equal:equal Exp:exp Expm1:expm1 Floor:floor Greater:greater GreaterOrEqual:greater_equal IsNaN:isnan Less:less "
    "LessOrEqual:less_equal Log:log Log1p:log1p Mul:multiply Neg:negative Not:logical_not Or:logical_or "
    "Reciprocal:reciprocal Round:rint Sign:sign Sin:sin Sinh:sinh Sqrt:sqrt Sub:subtract Tan:tan Tanh:tanh "
    "Where:where Xor:logical_xor"
)


def _applied(function: Any) -> Callable[..., Tensor]:
    """The formula of an operator that is one of NumPy's functions."""
    return lambda *operands: function(*operands)


def _folded(function: Any) -> Callable[..., Tensor]:
    """The formula of an operator that combines any number of inputs by a binary function."""
    return lambda *operands: reduce(function, operands)


for _name, _, _ufunc in (pair.partition(":") for pair in _UFUNCS.split()):
    defines(_name)(_applied(getattr(np, _ufunc)))
defines("Max")(_folded(np.maximum))
defines("Min")(_folded(np.minimum))
_total = defines("Sum")(_folded(np.add))


@defines("Mean")
def mean(*operands: Tensor) -> Tensor:
    return _total(*operands) / len(operands)


@defines("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """The quotient. Integers round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@defines("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: Flag) -> Tensor:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@defines("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f" or y.dtype.kind == "f":
        return np.power(x, y) if x.dtype == y.dtype else np.power(x, y).astype(x.dtype)
    # NumPy refuses negative exponents of integers. The reciprocal then rounds to zero, unless it is 1 or -1.
    exponent = y.astype(np.int64)
    return np.where((exponent < 0) & (np.abs(x) != 1), 0, np.power(x, np.abs(exponent))).astype(x.dtype)


@defines("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << y if direction == "LEFT" else x >> y


@defines("IsInf")
def is_infinite(x: Tensor, *, detect_negative: Flag, detect_positive: Flag) -> Tensor:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@defines("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@defines("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The tensor in another dtype. The last two attributes are only for 8-bit floats."""
    return x.astype(DTYPES[to])


@defines("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)


@defines("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@defines("Dropout")
def dropout_with_numeric_mask(x: Tensor, *, ratio: float) -> Any:
    return x, np.ones_like(x)


@defines("Dropout", since=10)
def dropout(x: Tensor, ratio: Tensor = None, training: Tensor = None, *, seed: int | None = None, count: int) -> Any:
    kept = np.ones(x.shape, np.bool_)
    if training is not None and training:
        share = 0.5 if ratio is None else float(ratio)
        kept[...] = np.random.RandomState(seed).random_sample(x.shape) >= share
        x = x * kept / (1 - share)
    return (x, kept) if count > 1 else x


@defines("Relu")
def relu(x: Tensor) -> Tensor:
    return np.maximum(x, 0)


@defines("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return np.where(x < 0, alpha * x, x)


@defines("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return np.where(x < 0, stretched(slope, x) * x, x)


@defines("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return np.where(x > alpha, x, 0)


@defines("Elu")
@defines("Selu")
def elu(x: Tensor, *, alpha: float, gamma: float = 1.0) -> Tensor:
    return gamma * np.where(x < 0, alpha * np.expm1(x), x)


@defines("Celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


@defines("Shrink")
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(x.dtype)


@defines("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + np.exp(-x))


@defines("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return np.minimum(np.maximum(alpha * x + beta, 0), 1)


@defines("Swish")
def swish(x: Tensor, *, alpha: float) -> Tensor:
    return x * sigmoid(alpha * x)


@defines("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@defines("Softplus")
def softplus(x: Tensor) -> Tensor:
    return np.logaddexp(x, 0)


@defines("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + np.abs(x))


@defines("Mish")
def mish(x: Tensor) -> Tensor:
    return x * np.tanh(softplus(x))
