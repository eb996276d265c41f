"""The pieces of a jitted function that are compiled by themselves: continuations, and helpers too large to inline."""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any

from sdfgjit.dispatch.stats import Stats
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.core.retracing import Feedback
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.trees import call, function_definition, instantiated, load

_MOST_KEPT = 64
# A call through Python takes several of its frames, which count towards the recursion limit.
_DEEPEST_NESTING = 12


class Subdispatchers:
    """The dispatchers of one function's continuations and large helpers, and the feedback and stats that they share."""

    def __init__(self, compiled: Callable[[FunctionType, Subdispatchers], Callable[..., Any]]) -> None:
        """Take the maker of a function's dispatcher, whose calls may return a resumption in place of a result."""
        self.feedback = Feedback(self._run_separately)
        self.stats = Stats()
        self._compiled = compiled
        self._nesting = threading.local()
        self._kept: dict[tuple[CodeType, int], Callable[..., Any]] = {}

    def finish(self, resumption: Resumption) -> Any:
        """Run the rest of an interrupted call, in compiled continuations, and return its result."""
        return resumption.finish(self._continue)

    def _continue(self, function: FunctionType, *arguments: Any) -> Any:
        if _has_cells(function):  # It is a new function each time, so it becomes an argument of one that is not.
            caller = instantiated(_calling(function.__code__), function.__globals__, {})
            return self._entry(caller)(function, *arguments)
        return self._entry(function)(*arguments)

    def _run_separately(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a helper that is compiled by itself. Compiled code calls this as a callback."""
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        function = stand_in(function) or function
        depth = getattr(self._nesting, "depth", 0)
        # One that has cells is a new function each time, which would be compiled again.
        if _has_cells(function) or depth >= _DEEPEST_NESTING:
            return function(*args, **kwargs)
        self._nesting.depth = depth + 1
        try:
            result = self._entry(function)(*args, **kwargs)
            return self.finish(result) if type(result) is Resumption else result
        finally:
            self._nesting.depth = depth

    def _entry(self, function: FunctionType) -> Callable[..., Any]:
        """Return the function's dispatcher. Those that were used longest ago are dropped."""
        key = function.__code__, id(function.__globals__)
        known = self._kept.pop(key, None)
        entry = self._kept[key] = self._compiled(function, self) if known is None else known
        if len(self._kept) > _MOST_KEPT:
            self._kept.pop(next(iter(self._kept)), None)
        return entry


def _has_cells(function: FunctionType) -> bool:
    return function.__code__.co_freevars not in ((), ("__class__",))


@lru_cache(maxsize=_MOST_KEPT)
def _calling(code: CodeType) -> CodeType:
    """Return code that takes a function with this code and then its arguments, and calls it."""
    names = f".function{code.co_argcount}", *code.co_varnames[: code.co_argcount]
    place = ast.Pass(lineno=code.co_firstlineno, col_offset=0, end_lineno=code.co_firstlineno, end_col_offset=0)
    definition = function_definition(code.co_name, names, [ast.Return(call(*map(load, names)))], place)
    return traceable_code(definition, code.co_filename, ())
