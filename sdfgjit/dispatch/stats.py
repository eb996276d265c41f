"""The record of a function's compilations: why each was needed, and where its time went."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import NamedTuple

from sdfgjit import progress
from sdfgjit.errors import SourceLine
from sdfgjit.passes.debugging import log_if_wanted

# The seconds by phase of the compilation that this thread is in.
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


class Compilation(NamedTuple):
    """One compilation of a function, or of a continuation or a separate helper of it."""

    name: str
    line: SourceLine
    reason: str
    # By phase, in order: "trace", "expand", "optimize", "generate", "load". It lacks those that did not run.
    seconds: dict[str, float]

    @property
    def outcome(self) -> str:
        """One of "compiled", "cached" (loaded from disk) and "not compiled"."""
        if "load" not in self.seconds:
            return "not compiled"
        return "compiled" if "generate" in self.seconds else "cached"

    def __str__(self) -> str:
        return f"{self.name} ({self.line}): {self.reason}; {self.outcome}; {_format_seconds(self.seconds)}"


class Stats:
    """What `f.stats` gives. `compilations` lists them, the oldest first."""

    def __init__(self) -> None:
        self.compilations: list[Compilation] = []

    @property
    def seconds(self) -> dict[str, float]:
        """The seconds of all compilations together, by phase."""
        total: Counter[str] = Counter()
        for each in self.compilations:
            total.update(each.seconds)
        return dict(total)

    def __repr__(self) -> str:
        heading = f"compilations: {len(self.compilations)}; {_format_seconds(self.seconds)}"
        return "\n  ".join([heading, *map(str, self.compilations)])

    @contextmanager
    def recording(self, function: FunctionType, reason: str) -> Iterator[None]:
        """A block that compiles the function. It is recorded and logged however it ends."""
        code = function.__code__
        compilation = Compilation(code.co_qualname, SourceLine(code.co_filename, code.co_firstlineno), reason, {})
        token = _seconds.set(compilation.seconds)
        try:
            with progress.shown(compilation.name):
                yield
        finally:
            _seconds.reset(token)
            self.compilations.append(compilation)
            log_if_wanted("compiles", compilation)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """A block whose time counts towards a phase of the compilation that is being recorded, if there is one."""
    progress.enter_phase(name)
    start = time.perf_counter()
    try:
        yield
    finally:
        if (seconds := _seconds.get()) is not None:
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start


def _format_seconds(seconds: dict[str, float]) -> str:
    phases = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items())
    return f"{sum(seconds.values()):.2f} s ({phases})" if seconds else "0 s"
