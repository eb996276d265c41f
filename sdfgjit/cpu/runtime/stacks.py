"""Runs Python functions with enough stack, on the calling thread, however little of its own that has."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from sdfgjit.cpu.runtime import bindings
from sdfgjit.cpu.runtime.capi import python_address

P = ParamSpec("P")
R = TypeVar("R")

# This one release aborts the process when it finds itself on a stack that is not the thread's own.
CAN_SWITCH_STACKS = sys.version_info[:3] != (3, 14, 0)
_CALL_OBJECT = python_address("PyObject_CallObject")


def with_stack(size: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that gives a function `size` bytes of stack.

    That is the thread's own stack if so much of it is left, and otherwise a new segment.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            results: list[R] = []

            def call() -> None:  # Nobody drops the reference to what this returns.
                results.append(function(*args, **kwargs))

            # It gives the address of the result, or 0 if there was no stack to make the call on.
            if not bindings.function("sdfgjit_with_stack")(_CALL_OBJECT, call, None, size, 0):
                raise MemoryError("unable to allocate more stack")
            return results.pop()

        return wrapper if CAN_SWITCH_STACKS else function

    return decorate
