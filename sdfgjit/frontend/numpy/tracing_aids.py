"""Helpers for functions that are written as traced NumPy code."""

from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, to_axes, to_axis, truth
from sdfgjit.frontend.core.values import Value


def unsupported(form: str) -> NoReturn:
    """Refuse a form of a function, so that the call becomes a callback."""
    raise v.unsupported(form)


@replaces(unsupported)
def _unsupported(b: Builder, form: str) -> NoReturn:
    unsupported(form)


def rerun_unless(condition: Any, reason: str) -> None:
    """Leave the call to Python unless the condition holds.

    It is for a corner that only the data reveals, and in which NumPy's result takes another form.
    """
    if not condition:
        raise ArithmeticError(reason)


@replaces(rerun_unless)
def _rerun_unless(b: Builder, condition: Value, reason: str) -> None:
    check_python_agrees(b, truth(b, condition), reason)


def one_axis(axis: Any, ndim: int) -> int:
    """The axis as a constant that is not negative."""
    return normalize_axis_index(axis, ndim)


def several_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes as constants that are not negative; all of them for None."""
    return normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)


replaces(one_axis)(to_axis)
replaces(several_axes)(to_axes)


def along(axis: int, item: Any) -> Any:
    """The key that applies an item to one axis."""
    return (slice(None),) * axis + (item,)


def laid_along(line: Any, axis: int, ndim: int) -> Any:
    """A vector as an array that varies along one axis."""
    return line[(None,) * axis + (slice(None),) + (None,) * (ndim - 1 - axis)]


def weak_or_array(x: Any) -> Any:
    """The value as an array, except that a Python number goes on taking the dtype of what it meets."""
    return x if np.isscalar(x) else np.asarray(x)
