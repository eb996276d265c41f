"""Runs Python functions with enough stack, on the calling thread, however little of its own that has."""

import sys
from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_int64, c_void_p, py_object
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from sdfgjit.cpu.runtime.capi import python_address
from sdfgjit.cpu.runtime.native import address

P = ParamSpec("P")
R = TypeVar("R")

# This one release aborts the process when it finds itself on a stack that is not the thread's own.
CAN_SWITCH_STACKS = sys.version_info[:3] != (3, 14, 0)


def with_stack(size: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A decorator that gives a function `size` bytes of stack: the thread's own if so much is left, else a segment."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            results: list[R] = []

            def call() -> None:  # Nobody drops the reference to what this returns.
                results.append(function(*args, **kwargs))

            if not _native_call()(call, size):
                raise MemoryError("unable to allocate more stack")
            return results.pop()

        return wrapper if CAN_SWITCH_STACKS else function

    return decorate


@cache
def _native_call() -> Callable[[Callable[[], object], int], int]:
    """Calls a function with so many bytes of stack, and gives the address of its result, or 0 if it was not called."""
    prototype = PYFUNCTYPE(c_int64, c_void_p, py_object, c_void_p, c_int64, c_int64)
    native = prototype(address("sdfgjit_with_stack"))
    call_object = python_address("PyObject_CallObject")
    return lambda function, size: native(call_object, function, None, size, 0)
