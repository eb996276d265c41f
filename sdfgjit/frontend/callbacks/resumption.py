"""Leaving compiled code in mid-call, after an unexpected callback or where only Python can go on.

Each frame's remaining work becomes a function of its live variables: its continuation.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, NoReturn

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.compound import reads_report
from sdfgjit.frontend.callbacks.fragments import with_operands
from sdfgjit.frontend.callbacks.lifetimes import is_temporary
from sdfgjit.frontend.callbacks.lookahead import is_cold
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import CallSite, Frame, RestOfBlock, Trip
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.liveness import Liveness, assigned, own_nodes
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import walk

_HOLE = object()
# In place of a result: compiled code has not begun the call, and leaves all of it to Python.
USE_PYTHON: Any = object()


class Pending(NamedTuple):
    """A continuation, with all its arguments but the value that it waits for."""

    # Makes the function. Given True, it makes one for Python to run, which takes each argument out of a list.
    make: Callable[[bool], FunctionType]
    arguments: tuple[Any, ...]
    is_repeated: bool  # It stands in a loop or a recursion.
    is_cold: bool  # It has nothing to compile, so Python runs it.
    is_degraded: bool  # Its loops need callbacks that they would not need in a trace of the whole function.
    # If it waits inside a `try`: makes the function for Python to run with a `Thrown`, in place of the value.
    make_catching: Callable[[], FunctionType] | None = None


class Thrown:
    """An exception on its way to a handler. Calling this raises it, once."""

    __slots__ = ("_errors",)

    def __init__(self, error: BaseException) -> None:
        self._errors = [error]

    def __call__(self) -> NoReturn:
        # No variable may hold it, since its traceback holds this frame.
        if (context := self._errors[0].__context__) is None:
            raise self._errors.pop()
        try:
            raise self._errors[0]
        finally:  # Raising has replaced it, if the caller is handling another exception.
            self._errors.pop().__context__ = context


@dataclass
class Resumption:
    """What a program returns in place of its result. Each continuation, last first, takes the value so far.

    The value is itself a resumption if a recursive function has been left.
    """

    value: Any
    continuations: list[Pending]
    is_planned: bool = False  # Otherwise the program's expectations have failed.
    cause: str = ""  # Why the program has stopped, and where.
    # Compiled code would only stop again, so Python runs the first continuation, and those that repeat it.
    needs_python: bool = False

    @property
    def is_degraded(self) -> bool:
        """Whether a new trace would have quicker loops."""
        return any(pending.is_degraded for pending in self.continuations)

    def finish(
        self,
        run: Callable[..., Any],
        running_python: Callable[[bool], AbstractContextManager[object]] = nullcontext,
        runs_cold_code: bool = False,
    ) -> Any:
        """The result of the whole call.

        `run` calls a function as compiled code, and may return another resumption or `USE_PYTHON`. It gets the cold
        continuations only if it `runs_cold_code`. Each that Python runs is in a `running_python` block, which is told
        whether it is cold.
        """
        waiting: list[Pending] = []
        value: Any = self
        in_python = is_first = has_raised = False
        while True:
            while type(value) is Resumption:
                waiting += value.continuations
                in_python, is_first = in_python or value.needs_python, True
                value = value._emptied()
            if not waiting:
                return value
            make, arguments, is_repeated, is_cold, _, make_catching = waiting.pop()
            in_python, is_first = in_python and (is_first or is_repeated), False
            arguments, value = (value, *arguments), None
            try:
                is_for_python = has_raised or in_python or (is_cold and not runs_cold_code)
                if is_for_python or (value := run(make(False), *arguments)) is USE_PYTHON:
                    # Its variables have to hold the only references, so that objects die when they should.
                    arguments = tuple([each] for each in arguments)
                    with running_python(is_cold):
                        value = (make_catching() if has_raised and make_catching else make(True))(*arguments)
                has_raised = False
            except BaseException as error:
                while waiting and waiting[-1].make_catching is None:
                    waiting.pop()
                if not waiting:
                    raise
                value, has_raised = Thrown(error), True
            finally:
                del arguments

    def _emptied(self) -> Any:
        """Return the value, and let go of everything, so that objects can die while a caller still has this."""
        value, self.value, self.continuations = self.value, None, []
        return value


def resumption(
    boxer: Boxer, frame: Frame, hole: ast.AST | None, value: ast.expr, cause: ast.expr, is_planned: bool = False
) -> ast.expr:
    """The expression for a `Resumption` that goes on from where `hole` has this value.

    Without a hole, it goes on after the present step of the statement.
    """
    first = _Rest(frame, frame.todo if hole else frame.todo[1:], hole)
    planned = ast.Constant(True) if is_planned else boxer.is_crowded()
    return boxer.call(Resumption, value, _continuations(boxer, first), planned, cause)


def handover(boxer: Boxer, frame: Frame, note: ast.expr) -> ast.expr:
    """The expression for a `Resumption` in which Python does the operation at hand. `note` is evaluated first."""
    first = _Rest(frame, frame.todo, frame.node, is_awaited=False)
    line = SourceLine(frame.file, (frame.node or frame.todo[0]).lineno)
    make = partial(Resumption, cause=handover_cause(line), needs_python=True)
    return boxer.call(make, note, _continuations(boxer, first))


def handover_cause(line: SourceLine | None) -> str:
    """The cause of an exit where only Python can go on."""
    return f"an operation that Python had to finish at {line}"


def _continuations(boxer: Boxer, first: _Rest) -> ast.expr:
    """The expression for the list of pending continuations, the outermost frame's first."""
    rests = [first, *(_Rest(each, each.todo, node) for each, node in _callers(first.frame))]
    # A variable that a live function shares stays in its cell, which is known only once all values are boxed.
    passed = [boxer.held(rest.frame) | rest.values for rest in rests]
    boxed = [{name: boxer.box(value) for name, value in values.items()} for values in passed]
    enclosing = [{name: boxer.cell(rest.frame, name) for name in rest.enclosing} for rest in rests]
    made = []
    for rest, values, cells in zip(rests, boxed, enclosing, strict=True):
        captured = rest.frame.liveness.captured & rest.frame.liveness.local
        if rest.frame.cells or any(home is rest.frame for home, _ in boxer.cells):
            cells |= {name: boxer.cell(rest.frame, name) for name in sorted(captured)}
        values = {name: value for name, value in values.items() if name not in cells}
        made.append(boxer.call(rest.continuation(), _dict(values), _dict(cells)))
    return ast.List(made[::-1], ast.Load())


def _dict(members: dict[str, ast.expr]) -> ast.expr:
    return ast.Dict([ast.Constant(name) for name in members], list(members.values()))


def _callers(frame: Frame) -> Iterator[CallSite]:
    """The calls that wait for the frame, up to where compiled code returns."""
    while not (frame.is_outermost or frame.unwind):
        if frame.caller is None:
            raise v.unsupported("a callback in a generator, or in a function that a library calls")
        yield frame.caller
        frame = frame.caller.frame


class _Rest:
    """The statements that a frame has yet to run, and the values that they need."""

    def __init__(self, frame: Frame, todo: Sequence[ast.stmt], hole: ast.AST | None, is_awaited: bool = True) -> None:
        """Tracing stands at `hole`. If it `is_awaited`, the continuation is given its value."""
        self.frame = frame
        self.values: dict[str, Value] = {}
        self._awaited, self._is_degraded = self._unused(".awaited"), False
        operands = frame.operands | ({hole: _HOLE} if hole and is_awaited else {})
        steps = [with_operands(step, operands, self._put, hole) for step in todo]
        # The place where an exception from the awaited call would be raised.
        self._catches = bool(todo) and any(isinstance(step, ast.Try) for step in frame.path)
        start = [trees.located(trees.changed(ast.Pass(), is_start=True), todo[0])] if self._catches else []
        self._body = self._continued([*start, *steps])
        blocks = [step for step in frame.path if isinstance(step, RestOfBlock)]
        liveness = frame.liveness
        live = liveness.before[blocks[-1].current] | liveness.after[blocks[-1].current] if blocks else liveness.local
        for step in frame.path:
            if isinstance(step, Trip):
                live |= liveness.carried[step.loop] | liveness.on_exhaustion[step.loop]
        used = trees.mentioned(ast.Module(self._body, []))
        for name in sorted(live & used & frame.variables.keys()):
            value: Any = frame.variables[name]
            # A number that is known stays so, and the continuation is compiled just as the original would have been.
            if type(value) in (int, float, complex) and name not in liveness.captured:
                self._body.insert(0, trees.store(name, ast.Constant(value)))
            else:
                self.values[name] = value
        self.enclosing = sorted(name for name in used - liveness.local if frame.encloses(name))

    def continuation(self) -> _Continuation:
        """What makes the continuation at run time. It must not hold the frame, which has the tracer's whole state."""
        frame = self.frame
        function = frame.definition, frame.file, frame.qualname, frame.globals, frame.liveness
        traits = frame.is_repeated, all(is_cold(frame, statement) for statement in self._body), self._is_degraded
        return _Continuation(*function, self._awaited, self._body, *traits, self._catches)

    def _unused(self, stem: str) -> str:
        """A new name. Those of an earlier continuation may still be in use, in this frame or in one around it."""
        names = (f"{stem}{k}" for k in count())
        taken = self.values.keys() | self.frame.liveness.outer
        return next(name for name in names if name not in taken and not self.frame.encloses(name))

    def _put(self, value: Any) -> ast.expr:
        """The expression by which the continuation gets a value that the tracer has."""
        if value is _HOLE:
            return trees.load(self._awaited)
        if isinstance(value, v.Construction) and not value.is_made_on_leaving:
            return trees.call(self._put(value.function), *map(self._put, value.arguments))
        if value is None or type(value) in (bool, int, float, complex, str):
            return ast.Constant(value)
        if isinstance(value, v.Construction):  # An iterator hides the members that the trace has followed.
            self._is_degraded |= not all(isinstance(part, v.Opaque) for part in value.arguments)
        name = self._unused(".kept")
        self.values[name] = value
        return trees.load(name)

    def _continued(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The statements, followed by the rest of each block and loop around them."""
        for step in reversed(self.frame.path):
            if isinstance(step, RestOfBlock):
                body = [*body, *(with_operands(x, {}, self._put) if reads_report(x) else x for x in step.later)]
            elif isinstance(step, Trip) and getattr(getattr(step.loop, "target", None), "id", None) == trees.ONCE:
                body = [trees.changed(step.loop, body=body or [ast.Pass()])]  # No trip follows this one.
            elif isinstance(step, Trip):
                again = trees.changed(step.loop, iter=self._put(step.rest())) if step.rest else step.loop
                body = [last_of_trip(body, again)]
            else:
                body = [trees.changed(step, body=body or [ast.Pass()])]
        return body


def last_of_trip(body: Sequence[ast.stmt], loop: ast.For | ast.While) -> ast.stmt:
    """A statement that finishes a trip, and then goes on with the loop.

    It is a loop of one trip, with the real loop as its `else`, so that `break` and `continue` keep their meaning.
    """
    return trees.located(trees.once(body, [loop]), loop)


@dataclass
class _Continuation:
    """Makes a frame's continuation at run time. It is compiled once for each set of variables that are bound."""

    original: Definition
    file: str
    qualname: str
    scope: dict[str, Any]
    liveness: Liveness
    awaited: str
    body: list[ast.stmt]
    is_repeated: bool
    is_cold: bool
    is_degraded: bool
    catches: bool
    _codes: dict[tuple[tuple[str, ...], bool, bool], CodeType] = field(default_factory=dict)

    def __call__(self, values: dict[str, Any], cells: dict[str, CellType]) -> Pending:
        bound = {name: value for name, value in values.items() if value is not v.UNBOUND}
        make = partial(self._function, (self.awaited, *bound), cells)
        is_degraded = self.is_degraded or bool(cells and not self._assigned_in_loops.isdisjoint(cells))
        make_catching = partial(make, True, True) if self.catches else None
        return Pending(make, tuple(bound.values()), self.is_repeated, self.is_cold, is_degraded, make_catching)

    @cached_property
    def _assigned_in_loops(self) -> frozenset[str]:
        """The variables that its loops assign. For one that is in a cell, that takes a callback."""
        return assigned(*(node for node in own_nodes(*self.body) if isinstance(node, (ast.For, ast.While))))

    def _function(
        self, names: tuple[str, ...], cells: dict[str, CellType], is_moved: bool, throws: bool = False
    ) -> FunctionType:
        if (key := (names, is_moved, throws)) not in self._codes:
            definition = self._definition(names, frozenset(cells), is_moved, throws)
            self._codes[key] = traceable_code(definition, self.file, cells, self.qualname)
        return trees.instantiated(self._codes[key], self.scope, cells)

    def _definition(
        self, names: Sequence[str], in_cells: frozenset[str], is_moved: bool, throws: bool
    ) -> ast.FunctionDef:
        """The continuation's `def`, in which every variable has the scope that it had in the original."""
        mentions = Counter(node.id for node in walk(*self.body) if isinstance(node, ast.Name))
        moved = names if is_moved else ()
        mentions[self.awaited] += 2 * throws
        temporaries = {name for name in moved if is_temporary(name) and mentions[name] == 1}

        def taken(name: str) -> ast.expr:
            return trees.call(ast.Attribute(trees.load(name), "pop", ast.Load()))

        def adapted(node: ast.AST) -> ast.AST | None:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda)):
                return trees.rewritten(node)
            if hasattr(node, "is_start"):
                return trees.located(ast.Expr(trees.call(trees.load(self.awaited))) if throws else ast.Pass(), node)
            if isinstance(node, ast.Name) and node.id in temporaries:
                return trees.located(taken(node.id), node)
            return trees.located(ast.Pass(), node) if isinstance(node, (ast.Global, ast.Nonlocal)) else None

        declarations: list[ast.stmt] = [ast.Global([name]) for name in sorted(self.liveness.outer - in_cells)]
        declarations += [ast.Nonlocal([name]) for name in sorted(in_cells)]
        unbound = sorted(self.liveness.local - in_cells - set(names))
        declarations += map(trees.declaration, unbound)
        declarations += [trees.store(name, taken(name)) for name in moved if name not in temporaries]
        body = [*declarations, *(trees.rewritten(statement, adapted) for statement in self.body), ast.Pass()]
        return trees.function_definition(trees.name_of(self.original), names, body, self.original)
