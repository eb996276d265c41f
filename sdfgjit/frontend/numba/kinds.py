"""Kinds: plain data that stands for one of Numba's common types, and that can be had without importing Numba.

A kind is the name of a number's dtype, "none", "str", an `Array`, or a tuple of kinds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.numpy.conversion import proven_layout
from sdfgjit.frontend.wide.words import INT64_RANGE


@dataclass(frozen=True)
class Array:
    """The kind of an array. Its layout is "C", "F" or "A", for any."""

    dtype: str
    ndim: int
    layout: str
    writeable: bool


Kind = str | Array | tuple["Kind", ...]


class NoKind(Exception):
    """Raised for a value or a type that only Numba can describe."""


def of_traced(b: Builder, value: v.Value) -> Kind:
    """The kind of the Python value that a traced one stands for."""
    if isinstance(value, v.ArrayValue):
        return Array(_name(value.dtype), value.ndim, proven_layout(b, value), value.writeable)
    value = v.plain(value)
    if isinstance(value, v.Number):
        return _name(v.dtype_of(value))
    if type(value) is tuple:
        return tuple(of_traced(b, member) for member in value)
    return of_value(value)


def of_value(value: Any) -> Kind:
    """The kind of a real value."""
    if value is None or type(value) is str:
        return "none" if value is None else "str"
    if type(value) is np.ndarray:
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        return Array(_name(value.dtype), value.ndim, layout, value.flags.writeable)
    if type(value) is tuple:
        return tuple(map(of_value, value))
    if isinstance(value, np.generic):
        return _name(value.dtype)
    if type(value) in (bool, float, complex) or (type(value) is int and INT64_RANGE[0] < value < INT64_RANGE[1]):
        return v.PYTHON_DTYPES[type(value)].name
    raise NoKind


def _name(dtype: np.dtype[Any]) -> str:
    if dtype not in v.DTYPES:
        raise NoKind
    return dtype.name
