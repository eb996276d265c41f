"""Watches the first calls of each specialization, and has Python run those for which it is quicker.

Nothing runs twice, so Python's time is known only from a call that it gets on trial. A trial of a good program would
cost many times a compiled call. Python therefore gets one only if a call's own figures show that it may well win.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter, thread_time
from typing import Any

from sdfgjit.dispatch.handback.border import Border, Reading, Spent
from sdfgjit.dispatch.handback.contests import SHORT_CALL, Contest, Race
from sdfgjit.dispatch.handback.exactness import is_exact
from sdfgjit.dispatch.overloads import OverloadSet
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.dispatch.stats import Stats
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.core.retracing import Feedback

# So many calls after a compilation are watched, unless a stub takes them.
_WATCHED_CALLS = 32
# What boxing operands and checking results may cost outside a short callback and a long one, in units of its own time.
_SHORT_CROSSING, _LONG_CROSSING = 2.0, 0.1
# What a call of a program through Python takes beyond one through a stub.
_SLOW_ENTRY = 5e-6
# The share of its time that a loop may lose by running as a callback, where its variables are cells.
_LOOP_OVERHEAD = 0.25
# How many times longer Python takes for the work of a compiled loop, and for that of NumPy's operations.
_LOOP_GAIN, _ARRAY_GAIN = 50, 3
# Python gets a trial if this share of a call may be overhead, and it should take at most this many times as long.
_LEAST_OVERHEAD, _WORST_TRIAL = 0.1, 1.6
# With this share in short callbacks it gets one too, but only after a few calls, since it may be far slower.
_FAIR_SHARE, _CALLS_BEFORE_RISKY_TRIAL = 0.15, 3
# The user is warned of a call that takes so many seconds, and this share of them in callbacks that could be avoided.
LONG_CALL, _MOST_OF_A_CALL = 2.0, 0.5


@dataclass
class Lap:
    """One watched call of the user's."""

    race: Race | None = None
    contest: Contest | None = None
    is_by_python: bool = False
    start: float = 0.0
    # The contests go by the thread's processor time, which other processes disturb far less than the wall clock.
    thread_start: float = 0.0
    # What the stats and the tallies said at the start.
    compilations: int = 0
    running_seconds: float = 0.0
    kernel_seconds: float = 0.0
    reading: Reading | None = None


@dataclass
class _Entry:
    """What is known of one specialization of the function that the user calls."""

    member: Specialization  # Holding it keeps its `id` from being reused.
    overloads: OverloadSet
    is_exact: bool
    race: Race = field(default_factory=Race)


class Referee:
    """Decides who runs the calls of one function. Its continuations and helpers share it."""

    def __init__(self, feedback: Feedback, stats: Stats, may_hand_back: bool) -> None:
        self._stats, self._border, self.may_hand_back = stats, Border(feedback), may_hand_back
        self._entries: dict[int, _Entry] = {}
        self._watched_until = 0
        self._are_parts_exact = True
        self.has_parts = False
        # The specializations whose calls Python has run, and those that are never run since they could round otherwise.
        self._handed_back: dict[int, _Entry] = {}
        self._barred: dict[int, Specialization] = {}

    # Compilations

    def note_compiled(self, member: Specialization, overloads: OverloadSet | None, arguments: tuple[Any, ...]) -> None:
        """Take in a new specialization. Its `overloads` are None if it is a continuation's or a helper's."""
        self._watched_until = self._stats.calls + _WATCHED_CALLS
        self.has_parts |= overloads is None
        if member.is_native:
            self._border.add(member.trace.sdfg)
        has_pythons_bits = self.may_hand_back and member.is_native and is_exact(member.trace, arguments)
        if not has_pythons_bits and self._may_get_pythons_calls(overloads, arguments):
            self._barred[id(member)] = member
        elif overloads is None:
            self._are_parts_exact &= has_pythons_bits
        else:
            self._entries[id(member)] = _Entry(member, overloads, has_pythons_bits)

    def _may_get_pythons_calls(self, overloads: OverloadSet | None, arguments: tuple[Any, ...]) -> bool:
        """Return whether a new specialization may get a call that Python has run before."""
        if overloads is None:
            return bool(self._handed_back)
        rivals = (entry.member for entry in list(self._handed_back.values()) if entry.overloads is overloads)
        return any(all(guard.holds(arguments) for guard in rival.trace.guards) for rival in rivals)

    def forget(self, member: Specialization) -> None:
        self._entries.pop(id(member), None)

    def is_barred(self, member: Specialization) -> bool:
        return id(member) in self._barred

    def may_take_turns(self, members: Sequence[Specialization]) -> bool:
        """Return whether Python gives the same bits as all these specializations, and whatever they go on to."""
        entries = (self._entries.get(id(member)) for member in members)
        return self._are_parts_exact and all(entry and entry.is_exact for entry in entries)

    def doubtful_race(self, member: Specialization) -> Race | None:
        """Return the member's race, if Python may yet get a call."""
        entry = self._entries.get(id(member))
        if entry and entry.race.is_doubtful and self.may_take_turns(entry.overloads.members):
            return entry.race
        return None

    # Calls

    def begin(self, lap: Lap, member: Specialization, inputs: Sequence[Any]) -> bool:
        """Start to watch a call whose guards hold, and return whether Python should run it."""
        entry, stats = self._entries.get(id(member)), self._stats
        lap.race = lap.contest = None
        if entry and not entry.race.is_won and self.may_take_turns(entry.overloads.members):
            lap.race, lap.contest = entry.race, entry.race.contest(inputs)
            lap.is_by_python = lap.contest.is_pythons_turn()
        if entry and lap.is_by_python:
            self._handed_back[id(member)] = entry
        elif lap.contest or (self._border and stats.calls <= self._watched_until):
            lap.compilations, lap.reading = stats.compilation_count, self._border.reading()
            lap.running_seconds, lap.kernel_seconds = stats.running_seconds, stats.kernel_seconds
        lap.start, lap.thread_start = perf_counter(), thread_time()
        return lap.is_by_python

    def end(self, lap: Lap, has_left: bool, can_have_stub: bool) -> str | None:
        """Finish watching a call that has returned. Return what the user should know, if it was slow.

        It `has_left` if compiled code has stopped midway.
        """
        thread_seconds, seconds, stats = thread_time() - lap.thread_start, perf_counter() - lap.start, self._stats
        if lap.race and lap.contest and lap.is_by_python:
            lap.race.compiled_in_a_row = 0
            lap.contest.note_python(thread_seconds)
        if lap.reading is None:
            return None
        running, waited = stats.running_seconds - lap.running_seconds, stats.kernel_seconds - lap.kernel_seconds
        # A call that has compiled a continuation is known only by the time in its programs and in Python.
        seconds = running if stats.compilation_count > lap.compilations else seconds - waited
        spent = self._border.spent_since(lap.reading)
        if lap.race and lap.contest:
            lap.race.compiled_in_a_row += 1
            lap.contest.note_compiled(min(seconds, thread_seconds) - (_SLOW_ENTRY if can_have_stub else 0))
            is_mostly_dispatch = seconds < SHORT_CALL and (has_left or not can_have_stub)
            if is_mostly_dispatch or self._may_be_slower(seconds, running, spent):
                lap.contest.patience = 1
            elif _has_many_callbacks(seconds, spent):
                lap.contest.patience = min(lap.contest.patience, _CALLS_BEFORE_RISKY_TRIAL)
        return _advice(seconds, spent)

    def _may_be_slower(self, seconds: float, running: float, spent: Sequence[Spent]) -> bool:
        """Return whether Python might have been quicker for a call that was `running` for some of these `seconds`."""
        in_callbacks, in_short = (
            sum(each.seconds for each in spent),
            sum(each.seconds for each in spent if each.is_short),
        )
        in_loops = sum(each.seconds for each in spent if each.crossing.is_loop)
        overhead = max(seconds - running, 0) + _SHORT_CROSSING * in_short + _LOOP_OVERHEAD * in_loops
        native = max(running - in_callbacks - _SHORT_CROSSING * in_short - _LONG_CROSSING * in_callbacks, 0)
        saved = sum(each.saving for each in spent)
        expected = in_callbacks + saved + native * (_LOOP_GAIN if self._border.has_native_loop else _ARRAY_GAIN)
        return in_callbacks > 0 and overhead > _LEAST_OVERHEAD * seconds and expected < _WORST_TRIAL * seconds


def _has_many_callbacks(seconds: float, spent: Sequence[Spent]) -> bool:
    """Return whether short callbacks have had a fair share of a call, with little compiled code between them."""
    in_short = sum(each.seconds for each in spent if each.is_short)
    return in_short > _FAIR_SHARE * seconds and sum(each.saving for each in spent) < seconds


def _advice(seconds: float, spent: Sequence[Spent]) -> str | None:
    """Return the text of a warning, if a long call has spent most of its time in callbacks that could be avoided."""
    avoidable = [each for each in spent if each.is_avoidable and each.crossing.line]
    total = min(sum(each.seconds for each in avoidable), seconds)
    if seconds < LONG_CALL or total <= _MOST_OF_A_CALL * seconds:
        return None
    by_line: Counter[SourceLine | None] = Counter()
    for each in avoidable:
        by_line[each.crossing.line] += int(1e9 * each.seconds)
    ((line, _),) = by_line.most_common(1)
    worst = max((each for each in avoidable if each.crossing.line == line), key=lambda each: each.seconds)
    if worst.crossing.is_loop:
        fault = f"{worst.crossing.name} runs in Python"
        remedy = "take those calls out of the loop, or keep its data in arrays"
    else:
        what = f"`{worst.crossing.name}`" if worst.crossing.name else "this line"
        fault = f"{what} has called back into Python about {worst.calls:,} times"
        remedy = "move it out of the loop, call it once for a whole array, or give it NumPy code with sdfgjit.replaces"
    excerpt = f"\n    {line.text}" if line and line.text else ""
    return f"has spent {total / seconds:.0%} of a long call in callbacks.\n{line}: {fault}{excerpt}\nRemedy: {remedy}"
