"""Retrace hints: what the tracer finds out too late to act on, so that it has to trace some code again.

Code asks for that in two ways. It raises `Retrace` if it knows the hint that it needs. Or it raises `UnsupportedError`,
to which each enclosing construct adds a fallback on the way out, and the tracer tries the first of those that it has
not tried yet.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from sdfgjit.errors import UnsupportedError


class Site(NamedTuple):
    """A place in the source. Copies of a syntax tree keep their sites."""

    file: str
    kind: str
    span: tuple[int | None, ...]

    @staticmethod
    def of(file: str, node: ast.expr | ast.stmt) -> Site:
        return Site(file, type(node).__name__, (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset))


class Treatment(Enum):
    """A more general way to treat something. The text of each says what it is applied to."""

    CALLBACK = "a site runs in Python"
    WHOLE = "a site runs in Python with all its operands"
    NUMBERED_VIEWS = "the views that a loop makes are counted; for True, Python makes those of a recursion"
    LOOP = "a comprehension's site is not unrolled"
    SELECT = "a subscript's site chooses among the members of a tuple or list at run time"
    NATIVE = "the list or dict that a site makes is a native container; for None, a preview may have those"
    LAYOUT = "the native containers of a site have room for more types"
    OBJECT = "the container that a site makes, or that has a name, is a Python object"
    FIELDS = "the fields of the instances that a site makes are variables, which branches and loops may assign"
    NUMBERED_INSTANCES = "the instances of a class are counted, to tell apart those that a join has carried"
    CELLS = "the captured variables of a function's site live in Python's cells"
    VOLATILE = "globals, cells and attributes of a name are read where the program reads them"
    SHARED = "the function that a site makes is also a Python object, which has its identity"
    TYPED_HOLDER = "a function's variable gets an object whose class is known, which a loop's guess would lose"
    LEAVE = "the checks on a line hand the call over to Python, in place of running it again"
    POLL = "a loop's site looks for flags that a thread or a signal handler has set"
    WATCH = "outside state is watched in mid-call, so a store to an attribute has to update the watch"
    ENTRY_VALUE = "an attribute that the program assigns may be read before that, so its first value is an input"
    WRITE_THROUGH = "a loop's site assigns attributes and globals at once, and does not keep them in registers"
    ALIASES = "a list that Python changes may be one that the trace has destructured"
    SUBROUTINE = "a recursive function is a function of the SDFG, not inlined"
    INLINED = "a function needs Python, and so is never outlined as a function of the SDFG"
    SEPARATE = "a function is compiled by itself, and called through Python"
    WIDE = "an operation on integers gives all the bits of its result"
    NARROW = "the result of an operation on integers is checked to fit int64"

    __hash__ = object.__hash__  # Every node is looked up under several, and `Enum` hashes in Python.


# A treatment, and the site, name, line or function that it is for.
RetraceHint = tuple[Treatment, Hashable]


class HintsInForce:
    """The `known` retrace hints. `asked` numbers the hints, known or not, in the order of their first look-up."""

    OUTLIVES_REWINDING = ("known",)

    def __init__(self, known: set[RetraceHint]) -> None:
        self.known = known
        self.asked: dict[object, int] = {}

    def __contains__(self, hint: object) -> bool:
        self.asked.setdefault(hint, len(self.asked))
        return hint in self.known

    def __iter__(self) -> Iterator[RetraceHint]:
        return iter(self.known)


class Refusal(UnsupportedError):
    """An error that no callback can avoid, so that the whole function is left to Python."""


class NeedsConstant(UnsupportedError):
    """An error for a value that is known only at run time, which unrolling a loop may change."""


class Retrace(Exception):
    """Has the code that these hints concern traced again, with them in force."""

    def __init__(self, *retrace_hints: RetraceHint) -> None:
        self.retrace_hints = set(retrace_hints)


def fallbacks(error: UnsupportedError) -> list[RetraceHint]:
    """The retrace hints that may avoid the error, the least drastic first. The list is the error's own."""
    found: list[RetraceHint] = vars(error).setdefault("fallbacks", [])
    return found


def hints_from(lesson: Retrace | UnsupportedError, known: Container[RetraceHint]) -> set[RetraceHint]:
    """The new hints to trace again with. There are none if an error has no fallback left."""
    if isinstance(lesson, Retrace):
        return {hint for hint in lesson.retrace_hints if hint not in known}
    untried = [] if isinstance(lesson, Refusal) else [hint for hint in fallbacks(lesson) if hint not in known]
    return set(untried[:1])


def avoidable(error: UnsupportedError, *retrace_hints: RetraceHint | None) -> UnsupportedError:
    """The error, with these hints added to its fallbacks."""
    fallbacks(error).extend(filter(None, retrace_hints))
    return error


@contextmanager
def falling_back_to(retrace_hint: RetraceHint | None) -> Iterator[None]:
    """A context in which whatever is unsupported gets this hint as a further fallback."""
    try:
        yield
    except UnsupportedError as error:
        avoidable(error, retrace_hint)
        raise


@dataclass
class Feedback:
    """What running a function has shown. Its continuations and separately compiled helpers share it."""

    # Calls a function, compiled by itself. By default it is not compiled at all.
    run_separately: Callable[..., Any] = operator.call
    # Whether the target can run a helper as a function of the SDFG.
    may_outline: bool = False
    # Whether Python may run code that compiles well, merely because it is a little quicker.
    may_hand_back: bool = False
    retrace_hints: set[RetraceHint] = field(default_factory=set)
    # The types that callbacks have returned, by site and then by the types of the operands.
    results: dict[Site, dict[Hashable, Any]] = field(default_factory=dict)
    # The callbacks whose results' extents were not the ones that later code combines them with.
    unforeseen_shapes: set[Site] = field(default_factory=set)
    # The callbacks whose results do something when they die.
    finalizing: set[Site] = field(default_factory=set)
    # What `explain` calls the loops that are left to Python.
    loop_names: dict[Site, str] = field(default_factory=dict)
    imports: set[Site] = field(default_factory=set)
    # Grows whenever a run shows something that a new trace would act on.
    revision: int = 0
    # The time in the callbacks that are slow enough to be timed.
    callback_seconds: float = 0.0

    def learn(self, *retrace_hints: RetraceHint) -> None:
        """Add retrace hints for later traces. If any is new, the traces made so far are out of date."""
        self.revision += not self.retrace_hints.issuperset(retrace_hints)
        self.retrace_hints.update(retrace_hints)
