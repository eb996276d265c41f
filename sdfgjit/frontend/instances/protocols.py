"""What Python does around a call of a special method, written as Python.

These are traced like any helper. So if compiled code is left inside the method, the rest of the protocol is a frame
that a continuation finishes.
"""

from collections.abc import Callable
from operator import index
from types import NotImplementedType
from typing import Any, NoReturn

from numpy import integer

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Objects, replaces
from sdfgjit.frontend.core.values import Value

# A special method with its arguments.
Attempt = Callable[[], Any]


def declines(result: object) -> bool:
    """Whether a method leaves the operation to the other operand."""
    return result is NotImplemented


@replaces(declines, objects=Objects.ANY)
def _declines(b: Builder, result: Value) -> bool:
    if isinstance(result, v.Opaque) and result.kind is None:
        raise v.unsupported("an operator whose result has no known type")
    return v.class_of(result) is NotImplementedType


def initialized(instance: object, initialize: Attempt) -> object:
    initialize()
    return instance


def first_answer(attempt: Attempt, otherwise: Attempt) -> Any:
    result = attempt()
    if declines(result):
        return otherwise()
    return result


def refuse() -> NoReturn:
    raise TypeError("unsupported operand type(s)")


def compare_identities(left: object, right: object, wanted: bool) -> bool:
    return (left is right) == wanted


def negated_answer(attempt: Attempt) -> Any:
    """The default `__ne__`, given the attempt at `__eq__`."""
    result = attempt()
    if declines(result):
        return result
    return not result


def membership(attempt: Attempt, wanted: bool) -> bool:
    return bool(attempt()) == wanted


def length(attempt: Attempt) -> int:
    result = attempt()
    size = int(result) if isinstance(result, (int, integer)) else index(result)
    if size < 0:
        raise ValueError("__len__() should return >= 0")
    return size


def is_not_empty(attempt: Attempt) -> bool:
    return length(attempt) > 0


def converted(attempt: Attempt, kind: Any) -> Any:
    """The result of `__bool__`, `__int__`, `__float__` or `__complex__`, which has to be of this class."""
    result = attempt()
    if not isinstance(result, kind):
        raise TypeError("a conversion has returned an object of another type")
    return kind(result)
