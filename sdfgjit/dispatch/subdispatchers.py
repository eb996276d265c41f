"""The pieces of a jitted function that are compiled by themselves: continuations, and helpers too large to inline."""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from time import perf_counter
from types import CodeType, FunctionType, MethodType
from typing import Any

from sdfgjit.dispatch.handback.budget import Budget
from sdfgjit.dispatch.handback.referee import Referee
from sdfgjit.dispatch.notices import Notices
from sdfgjit.dispatch.retirement import Retirement
from sdfgjit.dispatch.stats import Stats
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.resumption import USE_PYTHON, Resumption
from sdfgjit.frontend.core.retracing import Feedback
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.trees import call, function_definition, instantiated, load

_MOST_KEPT = 256
# Each call goes through the whole of a chain of continuations, which must leave room for the others that are kept.
_LONGEST_CHAIN = _MOST_KEPT // 4
# A call through Python takes several of its frames, which count towards the recursion limit.
_DEEPEST_NESTING = 12
# Serves the calls of a continuation or a helper. It may return a resumption or `USE_PYTHON` in place of the result.
Part = Callable[..., Any]


class Subdispatchers:
    """The dispatchers of one function's continuations and large helpers, and the records that they share."""

    def __init__(self, make_part: Callable[[FunctionType, Subdispatchers, str], Part], may_hand_back: bool) -> None:
        """Take the maker of a function's dispatcher, which is also given the reason for its first compilation."""
        self.feedback = Feedback(self._run_separately, may_hand_back=may_hand_back)
        self.stats = Stats(self.feedback)
        self.retirement, self.budget = Retirement(), Budget()
        self.referee = Referee(self.feedback, self.stats, may_hand_back)
        self.notices = Notices()
        # A target other than the CPU has its own ways of handing arrays to Python, so it compiles even cold code.
        self.has_other_target = False
        # Whether any call of the user's has been short enough to gain by a stub.
        self.has_short_calls = False
        self._make_part = make_part
        self._nesting = threading.local()
        self._kept: dict[tuple[CodeType, int], Part] = {}

    def part(self, function: FunctionType, reason: str) -> Part:
        """Return what serves the function's calls. Those that were used longest ago are dropped."""
        key = function.__code__, id(function.__globals__)
        known = self._kept.pop(key, None)
        part = self._kept[key] = self._make_part(function, self, reason) if known is None else known
        if len(self._kept) > _MOST_KEPT:
            self._kept.pop(next(iter(self._kept)), None)
        return part

    def _run_separately(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a helper that is compiled by itself. Compiled code calls this as a callback."""
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        function = stand_in(function) or function
        depth = getattr(self._nesting, "depth", 0)
        # One that has cells is a new function each time, which would be compiled again.
        if _has_cells(function) or depth >= _DEEPEST_NESTING:
            return function(*args, **kwargs)
        self._nesting.depth, start = depth + 1, perf_counter()
        try:
            result = self.part(function, "separate helper")(*args, **kwargs)
            if result is not USE_PYTHON:
                result = Chain(self).finish(result) if type(result) is Resumption else result
                self.stats.seconds_beside_callbacks -= perf_counter() - start
                return result
            return function(*args, **kwargs)
        finally:
            self._nesting.depth = depth


class Chain:
    """The continuations that finish one interrupted call."""

    def __init__(self, parts: Subdispatchers) -> None:
        self._parts, self._cause, self._length = parts, "", 0
        self._is_slow = self.has_run_python = False

    @property
    def is_worth_keeping(self) -> bool:
        """Whether later calls lose little by going the same way."""
        return not self._is_slow and self._length <= _LONGEST_CHAIN

    def finish(self, resumption: Resumption) -> Any:
        """Run the rest of the call, and return its result."""
        self._note(resumption)
        return resumption.finish(self._continue, self._running_python, self._parts.has_other_target)

    def _continue(self, function: FunctionType, *arguments: Any) -> Any:
        if _has_cells(function):  # It is a new function each time, so it becomes an argument of one that is not.
            arguments = function, *arguments
            function = instantiated(_calling(function.__code__), function.__globals__, {})
        self._length += 1
        result = self._parts.part(function, f"continuation after {self._cause}")(*arguments)
        if type(result) is Resumption:
            self._note(result)
        return result

    def _note(self, resumption: Resumption) -> None:
        self._cause = resumption.cause
        self._is_slow |= resumption.is_degraded

    @contextmanager
    def _running_python(self, is_cold: bool) -> Iterator[None]:
        self._is_slow |= not is_cold
        self.has_run_python |= not is_cold
        start = perf_counter()
        try:
            yield
        finally:
            self._parts.stats.seconds_beside_callbacks += perf_counter() - start


def _has_cells(function: FunctionType) -> bool:
    return function.__code__.co_freevars not in ((), ("__class__",))


@lru_cache(maxsize=_MOST_KEPT)
def _calling(code: CodeType) -> CodeType:
    """Return code that takes a function with this code and then its arguments, and calls it."""
    # As temporaries, the arguments are held by the callee alone.
    names = [f".function{code.co_argcount}", *(f".{name}" for name in code.co_varnames[: code.co_argcount])]
    place = ast.Pass(lineno=code.co_firstlineno, col_offset=0, end_lineno=code.co_firstlineno, end_col_offset=0)
    definition = function_definition(code.co_name, names, [ast.Return(call(*map(load, names)))], place)
    return traceable_code(definition, code.co_filename, ())
