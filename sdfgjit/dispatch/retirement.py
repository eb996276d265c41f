"""Decides when a specialization that keeps leaving by an exit is worth replacing with a new trace.

Its continuations are kept, so an exit costs only a dispatch through Python. A new trace costs a whole compilation. The
measures are counts and not times, so that every process compiles the same programs, and finds them in the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sdfgjit.dispatch.handback.exactness import inexact_lines
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.sdfg import SDFG

# The time to compile, in exits: that of an empty program, and that of each traced node.
_EXITS_PER_PROGRAM = 64
_EXITS_PER_NODE = 2
# So many exits in one call of the user's mean that a hot loop calls the specialization.
_EXITS_IN_HOT_LOOP = 32


@dataclass
class _Exits:
    """How often one specialization has been left, in all and during the latest call of the user's."""

    member: Specialization  # Holding it keeps its `id` from being reused.
    total: int = 0
    call: int = -1
    in_call: int = 0


class Retirement:
    """The exits that the specializations of a function, its continuations and its helpers have taken."""

    def __init__(self) -> None:
        self._exits: dict[int, _Exits] = {}
        # A new trace takes in what the continuations do, so its size is reckoned from all that has been compiled.
        self._nodes = 0
        # A continuation has left a loop to Python, whose first trip ran compiled. A new trace would leave that trip to
        # Python too, which may round otherwise.
        self.would_change_bits = False
        self._inexact_lines: set[SourceLine | None] = set()
        # The members that stay however slow they are, since a new trace would round otherwise.
        self._kept: dict[int, Specialization] = {}

    def note_compiled(self, member: Specialization) -> None:
        self._inexact_lines |= inexact_lines(member.trace.sdfg)
        self._nodes += sum(1 for _ in walk(member.trace.sdfg.body))

    def is_due_after_exit(self, member: Specialization, call: int) -> bool:
        """Count an exit during the user's call with this number, and return whether a new trace would now pay."""
        if self.is_kept(member):
            return False
        exits = self._exits.setdefault(id(member), _Exits(member))
        exits.in_call = exits.in_call + 1 if exits.call == call else 1
        exits.call, exits.total = call, exits.total + 1
        has_cost_enough = exits.total >= _EXITS_PER_PROGRAM + _EXITS_PER_NODE * self._nodes
        return exits.in_call >= _EXITS_IN_HOT_LOOP or (has_cost_enough and not self.would_change_bits)

    def is_kept(self, member: Specialization) -> bool:
        return id(member) in self._kept

    def keep_unless_alike(self, member: Specialization, successor: Callable[[], SDFG]) -> None:
        """Keep a member for good, unless its successor would round as the calls so far have done."""
        if (self.would_change_bits and self._inexact_lines) or inexact_lines(successor()) - self._inexact_lines:
            self._kept[id(member)] = member

    def forget(self, member: Specialization) -> None:
        self._exits.pop(id(member), None)
