"""Dispatch keys: what a trace depends on in a Python value. Values with equal fingerprints share a specialization.

`Inputs._admit` must take no more from a value than its fingerprint has, unless it adds a guard.
"""

from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from sdfgjit.frontend.introspection.classes import (
    BOUNDS,
    CONTAINER,
    NUMBER,
    PROXY,
    TUPLE,
    category_of,
    fits_64_bits,
    is_traceable,
    needs_unsigned,
    stands_for_itself,
    strided_layout,
    vector_member,
)
from sdfgjit.targets.arrays import home_of, with_header

# Integers up to this size can be multiplied in pairs without a check for overflow.
SMALL_INTEGER = 2**30
# A longer string is data, which a specialization does not depend on.
LONGEST_OPTION = 64


def fingerprint(value: Any, exact_numbers: bool = False, depth: int = 0) -> object:
    """The hashable key of a value. Numbers count by their type alone, unless `exact_numbers`.

    It runs at every call that no dispatch stub serves, so the commonest types are tested first.
    """
    kind: Any = type(value)
    if kind is np.ndarray or kind is np.recarray:
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else strided_layout(value)
        dtype = value.dtype  # `longlong` equals `int64`, so the class counts too.
        key = type(dtype), dtype, value.ndim, layout, flags.writeable, flags.aligned
        # Fields can be renamed in place, and a dtype of `np.record` equals one of `np.void`.
        return key if dtype.names is None and kind is np.ndarray else (kind, dtype.type, dtype.names, key)
    if kind is str and len(value) > LONGEST_OPTION and not exact_numbers:
        return kind
    if kind is bool or kind is str or value is None:
        return kind, value
    if kind is int and not exact_numbers and needs_unsigned(value):
        return kind, "unsigned"
    if kind is int:
        return (kind, "exact", value) if exact_numbers else (kind, abs(value) < SMALL_INTEGER, fits_64_bits(value))
    category = NUMBER if kind is float else category_of(kind)
    if category is NUMBER:
        return (kind, np.asarray(value).tobytes()) if exact_numbers else kind
    if category is PROXY:
        return Identity(kind)
    if category is TUPLE or category is CONTAINER:
        if not is_traceable(value, depth):
            return kind
        if not exact_numbers and (member := vector_member(value)):
            return kind, len(value), member
        members = value.values() if kind is dict else value
        keys = repr(list(value)) if kind is dict else None
        return kind, keys, *(fingerprint(member, exact_numbers, depth + 1) for member in members)
    if category is BOUNDS:
        bounds = value.start, value.stop, value.step
        return kind, *(fingerprint(member, exact_numbers, depth + 1) for member in bounds)
    if kind is FunctionType:
        return value.__code__, id(value.__globals__)
    if kind is MethodType:
        return kind, *(fingerprint(part, exact_numbers, depth + 1) for part in (value.__func__, value.__self__))
    if isinstance(value, np.dtype):
        return kind, value
    if kind is BuiltinFunctionType and not stands_for_itself(value):
        return kind, Identity(type(value.__self__)), value.__name__
    if home_of(value):
        return kind, fingerprint(with_header(value))
    return (Identity(value),) if stands_for_itself(value) else Identity(kind)


class Identity:
    """A key that compares by identity, whatever the object's own `==` and hash do. It keeps the object alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value
