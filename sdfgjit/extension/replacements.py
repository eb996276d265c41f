"""Users' replacements for functions."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from sdfgjit.frontend.core.registry import Role, register

F = TypeVar("F", bound=Callable[..., Any])
_replaced: list[Callable[..., Any]] = []


def has_replacements() -> bool:
    """Return whether compiled code may compute anything by a user's formula, where Python would not."""
    return bool(_replaced)


def replaces(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Have the decorated NumPy code traced wherever compiled code calls one of `functions`.

    It holds for what is compiled from then on.
    """
    if not functions or not all(map(callable, functions)):
        raise TypeError("write @replaces(function), with the functions to replace")

    def decorate(replacement: F) -> F:
        source = getattr(replacement, "py_func", replacement)
        if not isinstance(source, FunctionType):
            raise TypeError(f"a replacement is a Python function, not {type(replacement).__name__}")
        for function in functions:
            register(function, lowering=source, role=Role.FUNCTION, is_traced=True, takes_choices=False)
        _replaced.extend(functions)
        return replacement

    return decorate
