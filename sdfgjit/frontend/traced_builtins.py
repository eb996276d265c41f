"""Python's own functions that are best written as loops, which are traced like the user's code."""

import functools
import math
from typing import Any

import numpy as np

from sdfgjit.frontend.registry import traces


@traces(sum)
def builtin_sum(iterable: Any, /, start: Any = 0) -> Any:
    for member in iterable:
        start = start + member
    return start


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


@traces(functools.reduce)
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
