"""The pieces of a jitted function that are compiled by themselves: continuations, and helpers too large to inline."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.lessons import Experience
from sdfgjit.frontend.stand_ins import stand_in

_MOST_KEPT = 64


class Parts:
    def __init__(self, compiled: Callable[[FunctionType, Parts], Callable[..., Any]]) -> None:
        """What `compiled` makes of a function may return a resumption in place of its result."""
        self.experience = Experience(self._run_apart)
        self._compiled = compiled
        self._kept: dict[tuple[CodeType, int], Callable[..., Any]] = {}

    def finish(self, resumption: Resumption) -> Any:
        return resumption.finish(lambda function, *arguments: self._entry(function)(*arguments))

    def _run_apart(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        function = stand_in(function) or function
        if function.__closure__ and function.__code__.co_freevars != ("__class__",):
            return function(*args, **kwargs)  # It is a new function each time, which would be compiled again.
        result = self._entry(function)(*args, **kwargs)
        return self.finish(result) if type(result) is Resumption else result

    def _entry(self, function: FunctionType) -> Callable[..., Any]:
        if function.__closure__ and function.__code__.co_freevars != ("__class__",):
            return self._compiled(function, self)
        key = function.__code__, id(function.__globals__)
        known = self._kept.pop(key, None)
        entry = self._kept[key] = self._compiled(function, self) if known is None else known
        if len(self._kept) > _MOST_KEPT:
            self._kept.pop(next(iter(self._kept)), None)
        return entry
