"""What the callbacks of a function have cost in one call, from the runtime's tallies."""

import ctypes
import sys
from typing import Any, NamedTuple

from sdfgjit.cpu.runtime.sampling import Tally, tally_of
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.callbacks.overhead import NAME_SEPARATOR, calls_python, is_native_loop, savings_by_callback
from sdfgjit.frontend.core.retracing import Feedback
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.sdfg import SDFG

# A callback that takes longer on average has real work to do, which no rewriting of its line would save.
_SHORT_CALLBACK = 20e-6


class Crossing(NamedTuple):
    """A callback in a compiled program."""

    name: str
    line: SourceLine | None
    tally: Tally
    # The seconds that the compiled code around it saves, for each of its calls.
    saving: float
    is_loop: bool
    # For a loop: whether it calls a scientific library, which may be where its time goes.
    uses_library: bool


class Spent(NamedTuple):
    """The work of one callback during one call of the function."""

    crossing: Crossing
    calls: int
    seconds: float

    @property
    def saving(self) -> float:
        return self.calls * self.crossing.saving

    @property
    def is_short(self) -> bool:
        return self.seconds < _SHORT_CALLBACK * self.calls

    @property
    def is_avoidable(self) -> bool:
        """Whether the time has gone to the interpreter, and not to large library calls."""
        return self.is_short or (self.crossing.is_loop and not self.crossing.uses_library)


# By the address of each tally, its calls and nanoseconds.
Reading = dict[int, tuple[int, int]]


class Border:
    """The callbacks of a function, of its continuations and of its helpers."""

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._crossings: dict[int, Crossing] = {}
        self._first_reading: Reading = {}
        # Whether a loop or a recursion is compiled without any callback, so Python would be far slower there.
        self.has_native_loop = False

    def __bool__(self) -> bool:
        return bool(self._crossings)

    def add(self, sdfg: SDFG) -> None:
        """Take in a program that has just been compiled."""
        loop_names = set(self._feedback.loop_names.values())
        self.has_native_loop |= any(_is_native_recursion(name, each) for name, each in sdfg.functions.items())
        for body in (sdfg.body, *(function.body for function in sdfg.functions.values())):
            self.has_native_loop |= any(map(is_native_loop, walk(body)))
            for node, microseconds in savings_by_callback(body):
                if self._calls_compiled_helper(node):
                    self.has_native_loop = True
                    continue
                tally, is_loop = tally_of(node.function), node.name in loop_names
                tally.untimed = 0
                crossing = Crossing(
                    node.name, node.line, tally, 1e-6 * microseconds, is_loop, is_loop and _names_library(node)
                )
                self._first_reading.setdefault(ctypes.addressof(tally), (tally.calls, tally.nanoseconds))
                self._crossings[ctypes.addressof(tally)] = crossing

    def reading(self) -> Reading:
        """Return the tallies as they stand."""
        return {key: (each.tally.calls, each.tally.nanoseconds) for key, each in list(self._crossings.items())}

    def spent_since(self, before: Reading) -> list[Spent]:
        """Return what each callback has done since a reading."""
        spent = []
        for key, (calls, nanoseconds) in self.reading().items():
            earlier_calls, earlier_nanoseconds = before.get(key) or self._first_reading[key]
            spent.append(Spent(self._crossings[key], calls - earlier_calls, 1e-9 * (nanoseconds - earlier_nanoseconds)))
        return spent

    def _calls_compiled_helper(self, node: nodes.Callback) -> bool:
        cells = getattr(node.function, "__closure__", None) or ()
        return any(cell.cell_contents is self._feedback.run_separately for cell in cells)


def _is_native_recursion(name: str, function: SDFG) -> bool:
    inside = list(walk(function.body))
    is_recursive = any(isinstance(node, nodes.NestedSDFG) and node.callee == name for node in inside)
    return is_recursive and not any(map(calls_python, inside))


def _names_library(loop: nodes.Callback) -> bool:
    """Return whether one of the calls in the name of a loop goes to a library other than Python's own."""
    scope = getattr(loop.function, "__globals__", {})
    words = loop.name.replace(NAME_SEPARATOR, " ").replace(",", " ").split()
    named = (scope.get(word.partition(".")[0]) for word in words)
    return any(each is not None and is_library(each) and not _is_standard(each) for each in named)


def _is_standard(thing: Any) -> bool:
    module = getattr(thing, "__module__", None) or getattr(thing, "__name__", "")
    return str(module).partition(".")[0] in sys.stdlib_module_names
