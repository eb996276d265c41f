"""Acts on a retrace hint without starting the attempt again, by rewinding it to the start of a statement.

A hint changes nothing before the first time that the tracer asked for it. So going back to any *savepoint* before that
gives the trace that a new attempt would.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.retracing import Retrace, hints_from
from sdfgjit.frontend.core.snapshots import Snapshot

# A savepoint is taken after this many steps of tracing, and one more for every so many members that it would copy.
# That keeps the time for savepoints a small part of the whole, however large the state grows.
_LEAST_STEPS = 24
_MEMBERS_PER_STEP = 400
# Tells whether the code around the point being traced has an answer of its own to an error.
Handles = Callable[[UnsupportedError], bool]


class _Savepoint(NamedTuple):
    """The state before the statement at `position` in its block, and how far each log had got by then."""

    position: int
    state: Snapshot
    steps: int
    hints_asked: int
    values_changed: int


class Rewinder:
    """The savepoints in the blocks that are being traced, the oldest first."""

    def __init__(self, b: Builder, owners: Sequence[object], lasting: Sequence[object]) -> None:
        """Serve one attempt, whose state the `owners` hold. Rewinding leaves the `lasting` objects alone."""
        self._b, self._owners, self._lasting = b, owners, (*lasting, self)
        self._savepoints: list[_Savepoint] = []
        self._handlers: list[Handles] = []

    def run(self, frame: Frame, count: int, trace: Callable[[int], None]) -> None:
        """Trace a block of `count` statements. `trace` is given each position, and again after a rewinding."""
        first, position = len(self._savepoints), 0
        try:
            while position < count:
                if self._wants_savepoint(frame):
                    self._save(frame, position)
                try:
                    trace(position)
                    position += 1
                except (Retrace, UnsupportedError) as lesson:
                    if not self._rewind(lesson, first):
                        raise
                    position = self._savepoints[-1].position
        finally:
            del self._savepoints[first:]

    @contextmanager
    def leaving_errors_to(self, handles: Handles) -> Iterator[None]:
        """A context out of which the errors that it `handles` are passed on, whatever their fallbacks."""
        self._handlers.append(handles)
        try:
            yield
        finally:
            self._handlers.pop()

    def _wants_savepoint(self, frame: Frame) -> bool:
        """Whether a savepoint is possible at the start of the present statement, and is worth its cost."""
        b = self._b
        if self._savepoints:
            last = self._savepoints[-1]
            if self._steps - last.steps < _LEAST_STEPS + last.state.size // _MEMBERS_PER_STEP:
                return False
        # The passes over a recursive function, and the deferred arrays, have state that no snapshot reaches.
        return frame.is_user_code and not b.recursions and not b.deferred.pending()

    @property
    def _steps(self) -> int:
        """A measure of the work done so far, which rewinding sets back."""
        return self._b.size + len(self._b.retrace_hints.asked) // 4

    def _save(self, frame: Frame, position: int) -> None:
        b = self._b
        state = Snapshot.of_state((*self._owners, frame), self._lasting)
        self._savepoints.append(_Savepoint(position, state, self._steps, len(b.retrace_hints.asked), len(b.journal)))

    def _rewind(self, lesson: Retrace | UnsupportedError, first: int) -> bool:
        """Learn the lesson's hints, if a savepoint from `first` on is early enough for them. Returns whether one is."""
        b, savepoints = self._b, self._savepoints
        if isinstance(lesson, UnsupportedError) and any(handles(lesson) for handles in self._handlers):
            return False
        hints = hints_from(lesson, b.retrace_hints.known)
        asked = min((b.retrace_hints.asked.get(hint, -1) for hint in hints), default=-1)
        while len(savepoints) > first and savepoints[-1].hints_asked > asked:
            savepoints.pop()
        if len(savepoints) == first:
            return False
        size, abandoned = b.size, b.abandoned
        while len(b.journal) > savepoints[-1].values_changed:
            b.journal.pop().restore()
        savepoints[-1].state.restore()
        b.deferred.forget()
        b.abandon(abandoned - b.abandoned + size - b.size)
        b.retrace_hints.known.update(hints)
        return True
