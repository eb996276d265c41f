"""The record of a function's compilations and calls: why each compilation was needed, and where the time went."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import NamedTuple

from sdfgjit import progress
from sdfgjit.dispatch.meter import Meter
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.core.retracing import Feedback
from sdfgjit.passes.debugging import log_if_wanted

_MOST_LISTED = 256
# The seconds by phase of the compilation that this thread is in.
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


class Compilation(NamedTuple):
    """One compilation of a function, or of a continuation or a separate helper of it."""

    name: str
    line: SourceLine
    reason: str
    # By phase, for those that ran: "trace", "expand", "optimize", "generate", "load", and during calls "kernels".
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
    """What `f.stats` gives. `compilations` lists the latest of them, the oldest first."""

    def __init__(self, feedback: Feedback) -> None:
        self.compilations: list[Compilation] = []
        self.compilation_count = 0
        self.meter = Meter()
        # The time of the calls and continuations that Python has run, less that of the callbacks which are not Python.
        self.seconds_beside_callbacks = 0.0
        self._feedback = feedback
        self._unlisted_seconds: Counter[str] = Counter()

    @property
    def seconds(self) -> dict[str, float]:
        """The seconds of all compilations together, by phase."""
        total = self._unlisted_seconds.copy()
        for each in self.compilations:
            total.update(each.seconds)
        return dict(total)

    @property
    def calls(self) -> int:
        """The number of calls from Python."""
        return int(self.meter.calls)

    @property
    def kernel_seconds(self) -> float:
        """The time that compiled code has waited for its loop nests to be compiled."""
        return self._unlisted_seconds["kernels"] + sum(each.seconds.get("kernels", 0.0) for each in self.compilations)

    @property
    def running_seconds(self) -> float:
        """The time of the calls, without compiling and dispatching."""
        return float(self.meter.nanoseconds) * 1e-9 - self.kernel_seconds + self.seconds_beside_callbacks

    @property
    def native_seconds(self) -> float:
        """The time that the calls have spent in compiled code."""
        waits = self._feedback.callback_seconds + self.kernel_seconds
        return max(float(self.meter.nanoseconds) * 1e-9 - waits, 0.0)

    @property
    def python_seconds(self) -> float:
        """The time that the calls have spent in callbacks, and in code that was left to Python."""
        return max(self._feedback.callback_seconds + self.seconds_beside_callbacks, 0.0)

    def __repr__(self) -> str:
        calls = f"calls: {self.calls}; {self.native_seconds:.3g} s native, {self.python_seconds:.3g} s in Python"
        heading = f"{calls}\ncompilations: {self.compilation_count}; {_format_seconds(self.seconds)}"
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
            self.compilation_count += 1
            self.compilations.append(compilation)
            if len(self.compilations) > _MOST_LISTED:
                self._unlisted_seconds.update(self.compilations.pop(0).seconds)
            log_if_wanted("compiles", compilation)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """A block whose time counts towards a phase of the compilation that is being recorded, if there is one."""
    progress.enter_phase(name)
    add, start = later_phase(name), time.perf_counter()
    try:
        yield
    finally:
        add(time.perf_counter() - start)


def later_phase(name: str) -> Callable[[float], None]:
    """Return a function that adds seconds to a phase of the compilation being recorded, even after that has ended."""
    seconds = _seconds.get()

    def add(amount: float) -> None:
        if seconds is not None:
            seconds[name] = seconds.get(name, 0.0) + amount

    return add


def _format_seconds(seconds: dict[str, float]) -> str:
    phases = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items())
    return f"{sum(seconds.values()):.2f} s ({phases})" if seconds else "0 s"
