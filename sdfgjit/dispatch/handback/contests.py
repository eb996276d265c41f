"""Compares compiled code with Python on calls of about the same size. Each call is run once, by one of the two."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

# Python has to be this much quicker, since times are noisy.
_MARGIN = 0.92
# The times of a call that takes fewer seconds say little until it has been made several times.
SHORT_CALL = 1e-3
_CALLS_BEFORE_SHORT_TRIAL = 8
# Compiled code speeds up after its first calls. So it has another turn at this call, and at each such multiple of that.
_FIRST_REMATCH, _REMATCH_FACTOR = 16, 8
# Reading the clock would slow a call of fewer seconds, so each that is timed is followed by some that are not.
_TOO_SHORT_TO_TIME, _UNTIMED_CALLS = 1e-4, 63
# A race ends when compiled code has had so many calls in a row.
_CALLS_TO_WIN = 24
_MOST_CONTESTS = 64
# Sizes count as equal if they agree in so many leading bits.
_SIZE_BITS = 3
_MEASURED = frozenset({list, tuple, dict, set, frozenset, deque, str, bytes, bytearray})


class Contest:
    """The latest times, in seconds, of the calls with one workload."""

    __slots__ = "_calls", "_rematch", "compiled", "patience", "python", "untimed"

    def __init__(self) -> None:
        self.compiled: deque[float] = deque(maxlen=3)
        self.python: deque[float] = deque(maxlen=2)
        # After how many calls Python gets a trial. It gets none while compiled code is sure to be quicker.
        self.patience = math.inf
        # So many calls that a stub takes are Python's without further ado.
        self.untimed = 0
        self._calls, self._rematch = 0, _FIRST_REMATCH

    @property
    def is_doubtful(self) -> bool:
        return self.patience < math.inf

    def is_pythons_turn(self) -> bool:
        """Return whether Python should run the next call."""
        if not self.patience <= self._calls < self._rematch:
            return False
        best = min(self.compiled)
        if best < SHORT_CALL and len(self.python) < 2:
            return self._calls >= _CALLS_BEFORE_SHORT_TRIAL
        return not self.python or min(self.python) < _MARGIN * best

    def note_python(self, seconds: float) -> None:
        self._calls += 1
        self.python.append(seconds)
        if seconds < _TOO_SHORT_TO_TIME and self._calls > _FIRST_REMATCH and self.is_pythons_turn():
            self.untimed = _UNTIMED_CALLS

    def note_compiled(self, seconds: float) -> None:
        if self._calls >= self._rematch:
            self._rematch *= _REMATCH_FACTOR
        self._calls += 1
        self.compiled.append(seconds)


class Race:
    """The contests of one specialization, by workload."""

    def __init__(self) -> None:
        self._contests: dict[object, Contest] = {}
        self.compiled_in_a_row = 0
        # Whether a stub asks Python for each call's contest, in place of entering the program.
        self.has_detour = False

    @property
    def is_won(self) -> bool:
        """Whether compiled code keeps all further calls."""
        return self.compiled_in_a_row >= _CALLS_TO_WIN

    @property
    def is_doubtful(self) -> bool:
        """Whether Python may yet get a call."""
        return not self.is_won and any(contest.is_doubtful for contest in list(self._contests.values()))

    def contest(self, inputs: Iterable[Any]) -> Contest:
        """Return the contest for a call with these inputs of the program."""
        workload = tuple(map(_size, inputs))
        if (found := self._contests.get(workload)) is None:
            if len(self._contests) >= _MOST_CONTESTS:
                self._contests.clear()
            found = self._contests[workload] = Contest()
        return found


def _size(value: Any) -> int:
    """Return a rounded measure of the work that an input may stand for."""
    kind = type(value)
    if kind is np.ndarray:
        size: int = value.size
    elif kind is int or issubclass(kind, np.integer):
        size = abs(int(value))
    elif kind in _MEASURED:
        size = len(value)
    else:
        return 0
    dropped = max(size.bit_length() - _SIZE_BITS, 0)
    return size >> dropped << dropped
