"""Python's built-in functions that are best written as loops, which are traced like the user's code."""

from typing import Any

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
