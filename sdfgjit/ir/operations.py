"""The scalar operations of tasklets, with their reference semantics.

An operation named after a NumPy ufunc means exactly that ufunc's loop for its operands' dtypes.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

ELEMENTARY = frozenset(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh "
    "cbrt arctan2 hypot power logaddexp logaddexp2".split()
)
# By comparison, its sign in Python and in C.
RELATIONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
COMPARISONS = frozenset(RELATIONS)
UFUNCS = (
    ELEMENTARY
    | COMPARISONS
    | frozenset(
        "add subtract multiply divide floor_divide remainder fmod negative positive absolute fabs sign square "
        "reciprocal sqrt conjugate maximum minimum fmax fmin copysign heaviside floor ceil trunc rint deg2rad rad2deg "
        "isnan isinf isfinite signbit bitwise_and bitwise_or bitwise_xor invert left_shift right_shift "
        "logical_and logical_or logical_xor logical_not gcd lcm bitwise_count ldexp nextafter spacing".split()
    )
)


def _overflows(exact: Callable[[int, int], int]) -> Callable[[Any, Any], bool]:
    """The test of whether an exact operation on two integers leaves int64."""
    return lambda left, right: not -(2**63) <= exact(int(left), int(right)) < 2**63


OTHERS: dict[str, Callable[..., Any]] = {
    # Like `astype`; the target is the operation's own dtype.
    "cast": lambda value: np.real(value),
    # Both alternatives are evaluated.
    "select": lambda condition, chosen, otherwise: chosen if condition else otherwise,
    "real": np.real,
    "imag": np.imag,
    "complex": complex,
    # A multiplication inside a contraction, which may fuse with the sum that takes it.
    "product": np.multiply,
    "mantissa": lambda value: np.frexp(value)[0],
    "exponent": lambda value: np.frexp(value)[1],
    # A float's bits as an unsigned integer of its size, and back.
    "to_bits": lambda value: value.view(f"u{value.itemsize}"),
    "from_bits": lambda bits: bits.view(f"f{bits.itemsize}"),
    "erf": math.erf,
    "erfc": math.erfc,
    # On int64: whether the exact result does not fit.
    "add_overflows": _overflows(lambda left, right: left + right),
    "subtract_overflows": _overflows(lambda left, right: left - right),
    "multiply_overflows": _overflows(lambda left, right: left * right),
    # On int64 and uint64: the bits of the exact product that wrapping drops.
    "multiply_high": lambda left, right: left.dtype.type(int(left) * int(right) >> 64),
}
OPERATIONS = UFUNCS | OTHERS.keys()
# It has the value of its first operand. The other three are for the optimizer: see `summation.Summand`.
SUMMAND = "summand"

# The ways to resolve conflicting writes. Each may be regrouped freely.
REDUCTIONS = frozenset(
    "add multiply maximum minimum fmax fmin logical_and logical_or logical_xor "
    "bitwise_and bitwise_or bitwise_xor".split()
)


def apply(name: str, operands: list[Any], dtype: np.dtype[Any]) -> Any:
    """The value of an operation on NumPy scalars."""
    with np.errstate(all="ignore"):
        if name == SUMMAND or (name == "cast" and dtype.kind in "cb"):
            result = operands[0]
        elif name == "power" and dtype.kind == "i" and operands[1] < 0:
            result = 0  # A check comes first wherever this could be observed.
        elif name == "power" and dtype.kind == "f":
            result = operands[0] ** operands[1]  # C's pow; the ufunc takes shortcuts that differ at -0.0 and -inf.
        else:
            result = (OTHERS.get(name) or getattr(np, name))(*operands)
        return np.asarray(result).astype(dtype)[()]


@cache
def accepts(name: str, operands: tuple[np.dtype[Any], ...], dtype: np.dtype[Any]) -> bool:
    """Whether the operation exists for these types."""
    if name == "select":
        return operands == (np.dtype(bool), dtype, dtype)
    if name in UFUNCS and len(operands) != getattr(np, name).nin:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            apply(name, [each.type(1) for each in operands], dtype)
    except (TypeError, IndexError):
        return False
    return True


def identity(reduction: str, dtype: np.dtype[Any]) -> Any:
    """The value that `reduction` leaves every other unchanged with."""
    if reduction in ("fmax", "fmin") and dtype.kind in "fc":
        return dtype.type(np.nan)
    if reduction in ("maximum", "minimum", "fmax", "fmin"):
        lowest = reduction in ("maximum", "fmax")
        if dtype.kind in "iu":
            return dtype.type(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max)
        if dtype.kind == "b":
            return np.bool_(not lowest)
        bound = -np.inf if lowest else np.inf
        return dtype.type(complex(bound, bound) if dtype.kind == "c" else bound)
    return np.asarray(getattr(np, reduction).identity).astype(dtype)[()]
