"""Takes a jitted function to another process: by name where pickle would, and by value where cloudpickle would."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.source import source_text
from sdfgjit.frontend.source_texts import received
from sdfgjit.markers import Jitted


class Courier:
    """Two plain functions that can be imported through the jitted one, which has taken its original's name.

    An object cannot tell which pickler is at work, but each pickler has its own way with functions. `token` arrives
    as an existing object only if it went by name.
    """

    def __init__(self, function: FunctionType, contents: tuple[Any, ...]) -> None:
        self.token: Callable[[], None] = lambda: None
        self.contents: Callable[[], tuple[Any, ...]] = lambda: contents
        for name, carrier in vars(self).items():
            carrier.__module__, carrier.__qualname__ = function.__module__, f"{function.__qualname__}._courier.{name}"

    def is_importable(self) -> bool:
        found: object = sys.modules.get(self.token.__module__)
        for name in self.token.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is self.token


def sources_for(function: Any) -> dict[str, set[str]]:
    """The texts of the function and its helpers that the other process cannot import, such as a notebook's cells."""
    texts: dict[str, set[str]] = {}
    seen, waiting = set(), [function]
    while waiting:
        each = waiting.pop()
        if isinstance(each, FunctionType) and each.__module__ == "__main__" and each not in seen:
            seen.add(each)
            waiting += _referents(each)
            with suppress(UnsupportedError):
                text = source_text(each)
                texts.setdefault(each.__code__.co_filename, set()).add(text)
        elif isinstance(each, Jitted):
            waiting.append(getattr(each, "py_func", None))
    return texts


def unpack_sources(texts: dict[str, set[str]]) -> None:
    for file, versions in texts.items():
        received.setdefault(file, set()).update(versions)


def _referents(function: FunctionType) -> Iterator[object]:
    yield from map(function.__globals__.get, _global_names(function.__code__))
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
