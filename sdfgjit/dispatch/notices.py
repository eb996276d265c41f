"""The warnings of one function. Each is given once, and points at the user's call."""

import sys
import warnings
from collections.abc import Hashable

from sdfgjit.dispatch.stats import Compilation
from sdfgjit.errors import CompilerBug, FallbackWarning, PerformanceWarning, UnsupportedError


class Notices:
    """The warnings that a function, its continuations and its helpers have given."""

    def __init__(self) -> None:
        self._given: set[Hashable] = set()

    def fallback(self, name: str, error: UnsupportedError | CompilerBug) -> None:
        self._warn(("fallback", error.line), f"{name} runs as plain Python.\n{error}", FallbackWarning)

    def slow_call(self, name: str, advice: str) -> None:
        self._warn("slow call", f"{name} {advice}", PerformanceWarning)

    def keeps_compiling(self, latest: Compilation) -> None:
        text = (
            f"{latest.name} keeps compiling, and will leave new cases to Python if that goes on.\n"
            f"{latest.line}: the latest reason: {latest.reason}\n"
            "Remedy: pass what changes as a number or an array, and keep its type the same; `f.stats` has each reason"
        )
        self._warn("keeps compiling", text, PerformanceWarning)

    def _warn(self, key: Hashable, text: str, category: type[Warning]) -> None:
        if key not in self._given:
            self._given.add(key)
            warnings.warn(text, category, stacklevel=_level_of_users_frame())


def _level_of_users_frame() -> int:
    """Return the `stacklevel` with which the caller's warning points at the innermost frame outside sdfgjit."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("sdfgjit."):
        level, frame = level + 1, frame.f_back
    return level
