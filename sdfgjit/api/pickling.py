"""Takes a jitted function to another process: by name where pickle would, and by value where cloudpickle would."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.syntax.source import nested_code, source_text
from sdfgjit.frontend.syntax.source_texts import receive
from sdfgjit.markers import Jitted


class Courier:
    """Carries a jitted function's contents in two plain functions, which can be imported through the jitted one.

    An object cannot tell which pickler is at work, but each pickler has its own way with functions. `token` arrives as
    an existing object only if it went by name. `contents` returns what was passed in, and the sources.
    """

    def __init__(self, function: FunctionType, contents: tuple[Any, ...]) -> None:
        contents += (_Sources(function),)
        self.token: Callable[[], None] = lambda: None
        self.contents: Callable[[], tuple[Any, ...]] = lambda: contents
        for name, carrier in vars(self).items():
            carrier.__module__, carrier.__qualname__ = function.__module__, f"{function.__qualname__}._courier.{name}"

    def is_importable(self) -> bool:
        """Return whether the jitted function can be found under its original's name."""
        found: object = sys.modules.get(self.token.__module__)
        for name in self.token.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is self.token


class _Sources:
    """The texts of a function and its helpers that another process cannot import, such as a notebook's cells.

    They are collected when this is pickled, and it arrives as None.
    """

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        texts: set[str] = set()
        seen: set[FunctionType] = set()
        waiting: list[object] = [self._function]
        while waiting:
            each = waiting.pop()
            if isinstance(each, Jitted):
                waiting.append(each.py_func)
            elif isinstance(each, FunctionType) and each not in seen and _travels_by_value(each):
                seen.add(each)
                waiting += _referents(each)
                with suppress(UnsupportedError):
                    texts.add(source_text(each))
        return receive, (sorted(texts),)


def _travels_by_value(function: FunctionType) -> bool:
    """Return whether cloudpickle sends the function's code, since another process could not import it."""
    return function.__module__ == "__main__" or "<" in function.__code__.co_qualname


def _referents(function: FunctionType) -> Iterator[object]:
    """Yield the globals, defaults and cell contents that a function refers to."""
    for code in function.__code__, *nested_code(function.__code__):
        yield from map(function.__globals__.get, code.co_names)
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents
