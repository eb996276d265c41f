"""What a trace depends on in a Python value. Two values with equal fingerprints can use one specialization."""

from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Integers up to this size can be multiplied in pairs without a check for overflow.
SMALL_INTEGER = 2**30
LONGEST_CONTAINER = 512
MISSING = object()


def fingerprint(value: Any, exact_numbers: bool = False) -> Hashable:
    kind = type(value)
    if kind is np.ndarray:
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else strided_layout(value)
        return value.dtype, value.ndim, layout, flags.writeable, flags.aligned
    if kind is bool or kind is str or value is None:
        return kind, value
    if kind in (int, float, complex) or isinstance(value, (np.number, np.bool_)):
        if exact_numbers or (kind is int and not -(2**63) <= value < 2**63):
            return kind, repr(value)
        return (kind, abs(value) < SMALL_INTEGER) if kind is int else kind
    if is_container(value):
        if len(value) > LONGEST_CONTAINER:
            return kind
        if kind is dict:
            return kind, *((type(key), key, fingerprint(member, exact_numbers)) for key, member in value.items())
        return kind, *(fingerprint(member, exact_numbers) for member in value)
    if kind is slice or kind is range:
        return kind, *(fingerprint(member, exact_numbers) for member in (value.start, value.stop, value.step))
    if kind is FunctionType:
        return value.__code__, id(value.__globals__)
    if kind is MethodType:
        return kind, fingerprint(value.__func__), fingerprint(value.__self__)
    return (kind, value) if stands_for_itself(value) else kind


def is_container(value: Any) -> bool:
    return type(value) in (tuple, list, dict) or (isinstance(value, tuple) and hasattr(value, "_make"))


def stands_for_itself(value: Any) -> bool:
    """Modules, classes, dtypes, and the functions and helper objects that Python and NumPy define."""
    if value is Ellipsis or value is MISSING or isinstance(value, (type, np.dtype, type(np), type(len), np.ufunc)):
        return True
    return (
        type(value).__module__.partition(".")[0] == "numpy"
        and not isinstance(value, (np.ndarray, np.generic, np.random.Generator))
        and isinstance(value, Hashable)
    )


def strided_layout(array: NDArray[Any]) -> tuple[tuple[int, ...], tuple[int | None, ...], bool] | None:
    """The axes, slowest first; each stride if it is 0 or 1; and whether two elements may share memory.

    None if a stride is not a whole number of elements.
    """
    if any(stride % array.itemsize for stride in array.strides):
        return None
    strides = [stride // array.itemsize for stride in array.strides]
    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))
    reach, is_tangled = 1, False
    for axis in reversed(order):
        is_tangled |= array.shape[axis] > 1 and abs(strides[axis]) < reach
        reach += abs(strides[axis]) * (array.shape[axis] - 1)
    return order, tuple(stride if stride in (0, 1) else None for stride in strides), is_tangled
