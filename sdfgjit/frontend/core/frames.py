"""The state of one call being traced: its variables, and how far tracing has got in its syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from sdfgjit.frontend.core.retracing import Site
from sdfgjit.frontend.core.state import Moment
from sdfgjit.frontend.core.values import Foreign, Opaque, TracedFunction, Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import Liveness, analyze
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.targets.registry import is_own_module

# The variable that carries a helper's result to its caller.
RESULT = "return"


class RestOfBlock(NamedTuple):
    """The statements of a block that follow the one being traced."""

    current: ast.stmt
    later: Sequence[ast.stmt]


class Trip(NamedTuple):
    """A loop whose body is being traced. For a `for` loop, `rest` gives the items that are left."""

    loop: ast.For | ast.While
    rest: Callable[[], Value] | None


class TestInputs(NamedTuple):
    """What the condition of a branch or a loop depends on."""

    is_steady: bool  # Nothing in the program can change it.
    reads: Sequence[object]  # What it has read from outside; see `stop_flags.py`.


class CallSite(NamedTuple):
    """The expression that has a call's result as its value, with the frame that it is in."""

    frame: Frame
    node: ast.expr


@dataclass(eq=False)
class Frame:
    """One activation of a function, whose body is traced in place of its call."""

    definition: Definition
    # The Python function whose globals and closure cells this sees.
    function: Foreign
    # The frame of the enclosing function, for one that is defined inside the traced code.
    parent: Frame | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    # By the class of the statement, the label of the block that a `return`, `break` or `continue` leaves.
    labels: dict[type, str] = field(default_factory=dict)
    # Python's cells for the captured variables, if a nested function is handed to Python.
    cells: dict[str, Opaque] = field(default_factory=dict)
    # The variables that have held a Python object. Joins carry them even if they are dead, so that it stays alive.
    holders: set[str] = field(default_factory=set)
    # Those that a loop has been guessed to give an object of no known class.
    untyped_holders: set[str] = field(default_factory=set)
    # Nothing else may hold its arguments, as in a continuation.
    owns_arguments: bool = False

    # Where tracing has got to, which is what Python needs to go on from there.
    caller: CallSite | None = None
    is_outermost: bool = False
    # For a recursive function of the SDFG: returns with the container of a resumption, for the caller to extend.
    unwind: Callable[[str], None] | None = None
    path: list[RestOfBlock | Trip | ast.With | ast.Try] = field(default_factory=list)
    # What is left to do of the present statement, and the values of those of its parts that are still needed.
    todo: Sequence[ast.stmt] = ()
    operands: dict[ast.AST, Value] = field(default_factory=dict)
    # The innermost node being lowered, and when it had its latest operand; None if Python could not do that again.
    node: ast.expr | ast.stmt | None = None
    began: Moment | None = None
    tests: dict[ast.expr, TestInputs] = field(default_factory=dict)

    @contextmanager
    def inside(self, step: RestOfBlock | Trip | ast.With | ast.Try) -> Iterator[None]:
        """A context in which tracing stands inside this block or trip, or the body of this statement."""
        self.path.append(step)
        try:
            yield
        finally:
            self.path.pop()

    @contextmanager
    def jumping(self, statement: type, label: str) -> Iterator[None]:
        """A context in which statements of this class leave the block with this label."""
        outer, self.labels = self.labels, self.labels | {statement: label}
        try:
            yield
        finally:
            self.labels = outer

    def site(self, node: ast.expr | ast.stmt) -> Site:
        """The place of a node of this function, which retrace hints go by."""
        return Site.of(self.file, node)

    def home(self, name: str) -> Frame | None:
        """The traced frame that has this variable, unless it is a global or in a cell of `function`."""
        if name in self.variables or name in self.liveness.local:
            return self
        return self.parent.home(name) if self.parent else None

    def encloses(self, name: str) -> bool:
        """Whether a function defined here would find this variable in a cell."""
        return self.home(name) is not None or name in self.function.value.__code__.co_freevars

    @property
    def callers(self) -> Iterator[Frame]:
        """The frame itself and those that wait for it, as far as they are known."""
        yield self
        yield from self.caller.frame.callers if self.caller else ()

    @property
    def is_resumable(self) -> bool:
        """Whether Python could go on from here: the callers are known, up to where compiled code returns."""
        return any(frame.is_outermost or frame.unwind for frame in self.callers)

    @property
    def is_in_recursion(self) -> bool:
        """Whether this frame, or one that waits for it, is that of a recursive function of the SDFG."""
        return any(frame.unwind for frame in self.callers)

    @property
    def is_repeated(self) -> bool:
        """Whether tracing stands in a loop or a recursion, here or in a caller."""
        return self.is_in_recursion or any(isinstance(step, Trip) for frame in self.callers for step in frame.path)

    @property
    def file(self) -> str:
        return str(self.function.value.__code__.co_filename)

    @property
    def key(self) -> Hashable:
        """What retrace hints about the function go by."""
        return (self.file, self.definition.lineno) if self.parent else self.function.value.__code__

    @property
    def qualname(self) -> str:
        return self.parent.qualname_of(self.definition) if self.parent else self.function.value.__code__.co_qualname

    def qualname_of(self, nested: Definition) -> str:
        """The qualified name of a function that is defined here."""
        return f"{self.qualname}.<locals>.{trees.name_of(nested)}"

    @property
    def name(self) -> str:
        return trees.name_of(self.definition)

    @property
    def globals(self) -> dict[str, Any]:
        scope: dict[str, Any] = self.function.value.__globals__
        return scope

    @property
    def liveness(self) -> Liveness:
        return _liveness(self.definition)

    @property
    def is_user_code(self) -> bool:
        """Whether the function is the user's, whose lines are the ones to show in errors and reports."""
        return not is_own_module(self.function.value.__module__ or "")


@dataclass(eq=False)
class Closure(TracedFunction):
    """A function that is defined inside the traced code."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Value] = field(default_factory=dict)
    created_at: int = 0


_liveness = lru_cache(maxsize=512)(analyze)
