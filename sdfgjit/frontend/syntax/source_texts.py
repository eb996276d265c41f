"""The texts in which a function may have been written. `source.py` checks them, so a wrong one does no harm."""

import ast
import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import decode_source
from itertools import chain
from types import FunctionType
from typing import Any
from zipimport import zipimporter

_received: set[str] = set()


def receive(texts: Iterable[str]) -> None:
    """Add texts that came with a pickled function, whose code may no longer name their files."""
    _received.update(texts)


def own_texts(function: FunctionType) -> Iterator[str]:
    """The file that the function's code names, as last read and as it is now."""
    code, scope = function.__code__, function.__globals__
    file = code.co_filename
    if isinstance(loader := scope.get("__loader__"), zipimporter):  # Its `get_source` ignores the coding line.
        with suppress(OSError):
            yield decode_source(loader.get_data(file))
        return
    yield "".join(linecache.getlines(file, scope))
    linecache.checkcache(file)
    yield "".join(linecache.getlines(file, scope))


def other_texts(function: FunctionType) -> Iterator[str]:
    """The received and the typed-in texts that mention the function's name."""
    code = function.__code__
    others = chain(tuple(_received), _typed_in() if code.co_filename.startswith("<") else ())
    yield from (text for text in others if code.co_name.strip("<>") in text)


def _typed_in() -> Iterator[str]:
    """The texts that were entered at a prompt or on the command line, latest first."""
    # Python's own prompt keeps its inputs, from 3.13 on, under names that differ from the code's.
    caches: tuple[Any, ...] = (getattr(linecache, "_interactive_cache", {}), linecache.cache)
    entries = [entry for cache in caches for entry in list(cache.values()) if len(entry) == 4 and entry[1] is None]
    yield from ("".join(entry[2]) for entry in reversed(entries))
    if sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[1:]
    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        # The body of a magic such as %%time is a string in its cell.
        for cell in reversed(shell.history_manager.input_hist_parsed):
            if "_magic(" in cell:
                yield from map(shell.transform_cell, _strings(cell))


def _strings(text: str) -> list[str]:
    """The string constants in a piece of source."""
    try:
        constants = [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    except SyntaxError:
        return []
    return [constant for constant in constants if isinstance(constant, str)]
