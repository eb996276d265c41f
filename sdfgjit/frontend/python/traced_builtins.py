"""Python's own functions that are best written as loops, which are traced like the user's code."""

import functools
import math
import sys
from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import Objects, traces
from sdfgjit.frontend.numpy.tracing_aids import unsupported

# Newer Pythons carry the rounding error of a sum along: for floats, and later for integers and complex numbers too.
COMPENSATES_SUMS = sys.version_info >= (3, 12)
_COMPENSATES_ALL = sys.version_info >= (3, 14)


@traces(sum)
def builtin_sum(iterable: Any, /, start: Any = 0) -> Any:
    if not COMPENSATES_SUMS:
        for member in iterable:
            start = start + member
        return start
    error = 0.0
    for member in iterable:
        start, error = add_term(start, error, member)
    return total_of(start, error)


def add_term(total: Any, error: float, term: Any) -> tuple[Any, float]:
    """One step of a sum: the total, and its rounding error by Neumaier's method while all are Python's floats."""
    if _COMPENSATES_ALL and type(total) is complex:
        unsupported("a compensated sum of complex numbers")
    is_integer = type(term) is int or type(term) is bool
    if type(total) is not float or not (is_integer or type(term) is float):
        return total_of(total, error) + term, 0.0
    term = float(term)
    result = total + term
    if is_integer and not _COMPENSATES_ALL:
        return result, error
    lost = (total - result) + term if abs(total) >= abs(term) else (term - result) + total
    return result, error + lost


def total_of(total: Any, error: float) -> Any:
    """The value of a compensated sum. An infinite total has no meaningful error."""
    return total + error if type(total) is float and error and math.isfinite(error) else total


@traces(any)
def builtin_any(iterable: Any, /) -> Any:
    for member in iterable:  # noqa: SIM110
        if member:
            return True
    return False


@traces(all)
def builtin_all(iterable: Any, /) -> Any:
    for member in iterable:  # noqa: SIM110
        if not member:
            return False
    return True


@traces(functools.reduce, objects=Objects.ANY)
def reduce(function: Any, iterable: Any, /, *initial: Any) -> Any:
    if len(initial) > 1:
        raise TypeError("reduce expected at most 3 arguments")
    if not initial and not isinstance(iterable, (tuple, np.ndarray)):
        iterable = tuple(iterable)
    if initial:
        result, rest = initial[0], iterable
    elif len(iterable):
        result, rest = iterable[0], iterable[1:]
    else:
        raise TypeError("reduce() of empty iterable with no initial value")
    for member in rest:
        result = function(result, member)
    return result


@traces(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for member in iterable:
        start = start * member
    return start


@traces(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    if not (math.isfinite(a) and math.isfinite(b)):
        return a == b
    return abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
