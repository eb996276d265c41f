"""Limits how often a function compiles again for the same types. It goes by counts, so every process decides alike."""

from dataclasses import dataclass

# The debts at which the user is warned, and at which nothing more is compiled.
_WORRYING, _RUINOUS = 12, 32
# The limit on all compilations of one call, with its continuations and helpers.
_MOST_IN_A_CALL = 256


@dataclass
class Budget:
    """A debt that grows by one with each call that compiles again, and shrinks by one with each other call."""

    # Once it is spent, it stays so. Otherwise a call that Python has run could later be compiled, and round otherwise.
    is_spent: bool = False
    _debt: int = 0
    _latest_call: int = 0
    _in_call: int = 0

    @property
    def is_worrying(self) -> bool:
        return self._debt >= _WORRYING or self.is_spent

    def charge(self, call: int) -> None:
        """Count a compilation during the user's call with this number."""
        if call != self._latest_call:
            self._debt = max(self._debt - (call - self._latest_call - 1), 0) + 1
            self._latest_call, self._in_call = call, 0
        self._in_call += 1
        self.is_spent |= self._debt >= _RUINOUS or self._in_call >= _MOST_IN_A_CALL
