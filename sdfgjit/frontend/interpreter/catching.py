"""Leads the exceptions of compiled code to the handlers of the `try` statements that are traced in place.

Where a check fails or a callback raises, the program jumps to a handler that is compiled with it. For any other it
leaves, and a continuation raises the exception inside the `try`. That exit has later traces compile the handler.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.callbacks.resumption import Thrown
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import RestOfBlock
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.retracing import Feedback, Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.types import instances_of
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter.executor import Executor
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data, Object, Scalar
from sdfgjit.ir.expr import INT64, TRUE, Read, compare, negation
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects.shortcuts import ObjectOperation

# The start of the label of a block that an exception leaves, to get to a handler.
BEFORE_HANDLER = "except"
Classes = tuple[type[BaseException], ...]


class CatchingBuilder(Builder):
    """A builder that shows each node which may raise to the innermost `try` statement around it."""

    catcher: Catcher | None = None

    def emit(self, node: nodes.Node, *bodies: Draft) -> None:
        if self.catcher is None or not self.catcher.takes(node):
            super().emit(node, *bodies)

    @contextmanager
    def catching(self, catcher: Catcher | None) -> Iterator[None]:
        """A context in which this is the innermost catcher."""
        outer, self.catcher = self.catcher, catcher
        try:
            yield
        finally:
            self.catcher = outer

    @contextmanager
    def apart(self) -> Iterator[Draft]:
        with self.catching(None), super().apart() as draft:
            yield draft

    @property
    def _is_certain(self) -> bool:
        return self.catcher is None and super()._is_certain


class Handler(NamedTuple):
    """An `except` clause. If it is compiled, it starts after the block with this `label`."""

    classes: Classes
    # Has a callback run it, so that an exception need not leave compiled code.
    retrace_hint: RetraceHint
    label: str | None = None
    # If a callback runs it, the variable that takes the `Thrown` there.
    variable: str | None = None


@dataclass(frozen=True)
class Catcher:
    """A `try` statement whose body is being traced."""

    b: CatchingBuilder
    executor: Executor
    node: ast.Try
    handlers: Sequence[Handler]
    outer: Catcher | None
    # How many recursive functions were open at its start. No jump or exit leads out of a later one.
    recursions: int
    # The functions of the callbacks whose exceptions get to the handlers.
    caught: set[Callable[..., Any]]
    # The classes for which the body itself has a check or a `raise`.
    raised: set[type[BaseException]] = field(default_factory=set)

    def takes(self, node: nodes.Node) -> bool:
        """Emit what stands for the node, if it may raise something that is caught. Returns whether it has."""
        if not isinstance(node, (nodes.Check, nodes.Raise, nodes.Callback)) or self.b.open_nests:
            return False
        targets = list(self._targets())
        if isinstance(node, nodes.Callback):
            if type(node) not in (nodes.Callback, ObjectOperation) or not targets:
                return False
            with self.b.catching(None):
                self._callback(node, targets)
            return True
        failure = node.failure
        found = next((pair for pair in targets if issubclass(failure.exception, pair[1].classes)), None)
        if found is None or failure.outcome is not nodes.Outcome.RAISE:
            return False
        found[0].raised.add(failure.exception)
        values = tuple(v.Number(value.dtype.type, value) for value in failure.values)
        error = v.Construction(partial(_error, failure.exception, failure.message, self.b.line), values)
        has_code = any(isinstance(getattr(failure.exception, name), FunctionType) for name in ("__new__", "__init__"))
        with self.b.catching(None):
            if isinstance(node, nodes.Raise):
                with suppress(Unreachable):
                    found[0].throw(found[1], error, has_code)
                return True
            with self.b.when(negation(node.condition)):
                found[0].throw(found[1], error, has_code)
        return True

    def _targets(self) -> Iterator[tuple[Catcher, Handler]]:
        """The handlers that can be reached from here, in the order in which Python tries them."""
        if self.recursions == len(self.b.recursions):
            yield from ((self, handler) for handler in self.handlers)
            yield from self.outer._targets() if self.outer else ()

    def _callback(self, node: nodes.Callback, targets: list[tuple[Catcher, Handler]]) -> None:
        """Emit the callback with two more results: the number of the handler that it needs, and its exception."""
        b, emitter = self.b, self.executor.evaluator.emitter
        number, error = b.names.fresh("handler"), b.names.fresh("error")
        function = _catching(node.function, [handler.classes for _, handler in targets], node.results)
        if node.function in emitter.overheads:
            emitter.overheads[function] = emitter.overheads[node.function]
        for catcher, _ in targets:
            catcher.caught.add(function)
        if isinstance(node, ObjectOperation) and node.shortcut:
            vars(function).update(vars(node.function))  # It has the address of the shortcut's words.
            node = replace(node, shortcut=replace(node.shortcut, status=len(node.results)))
        b.emit(replace(node, function=function, results=(*node.results, (number, Scalar(INT64)), (error, Object()))))
        chosen, raised = Read(INT64, Memlet.element(number)), v.Opaque(error)
        # One that is visible may have changed outside state, which only a callback would notice.
        direct = [bool(each.label and (each.variable or not node.is_visible)) for _, each in targets]
        with b.when(compare("not_equal", chosen, 0)):
            for position, (catcher, handler) in enumerate(targets, 1):
                if direct[position - 1]:
                    with b.when(TRUE if len(targets) == 1 else compare("equal", chosen, position)):
                        catcher.throw(handler, raised, False)
            if not all(direct):
                hints = [handler.retrace_hint for _, handler in targets]
                hint = v.Construction(partial(_hint_at, hints), (v.Number(int, chosen),))
                targets[direct.index(False)][0].leave(hint, raised)

    def throw(self, handler: Handler, error: Value, is_visible: bool) -> None:
        """End the path with an exception for one of the handlers. It `is_visible` if making it has effects."""
        if handler.label is None or (is_visible and not handler.variable):
            self.leave(v.Construction(partial(_hint_at, [handler.retrace_hint]), (1,)), error)
            raise Unreachable
        frame, python = self.executor.frame, self.executor.evaluator.python
        variables, caught = frame.variables, set(python.emitter.overheads)
        if handler.variable:
            thrown = python.certain(self.node, v.Construction(Thrown, (error,)), instances_of(Thrown))
            self._exempt(python.emitter.overheads.keys() - caught)
            frame.variables = variables | {handler.variable: thrown}
        # In a draft of its own, so that tracing comes to the handler by a join, which takes the variables of this jump.
        with self.b.into() as draft, suppress(Unreachable):
            self.executor.control.jump(handler.label)
        frame.variables = variables
        self.b.draft.include(draft)
        raise Unreachable

    def leave(self, retrace_hint: Value, error: Value) -> None:
        """Emit an exit to a continuation that raises the error in the statement, and learns the hint on the way."""
        frame, emitter = self.executor.frame, self.executor.evaluator.emitter
        state, depth = (frame.path, frame.todo, frame.operands), frame.path.index(self.node)
        hole = trees.located(ast.Constant(None), self.node)
        # The continuation's liveness comes from the innermost block, which is the body.
        frame.path = [*frame.path[:depth], thrown_in(self.node), RestOfBlock(self.node.body[0], ())]
        frame.todo, frame.operands = [trees.located(ast.Expr(trees.call(hole)), self.node)], {}
        thrown = v.Construction(partial(_learning, emitter.feedback), (retrace_hint, error))
        cause, known = f"an exception at {self.b.line}", set(emitter.overheads)
        try:
            emitter.resume(frame, hole, thrown, emitter.inputs.tracks_escapes, cause=lambda: cause)
        except Unreachable:  # It has returned from a recursive function.
            pass
        except UnsupportedError:
            raise Retrace((Treatment.CALLBACK, frame.site(self.node))) from None
        finally:
            frame.path, frame.todo, frame.operands = state
        self._exempt(emitter.overheads.keys() - known)

    def _exempt(self, functions: set[Callable[..., Any]]) -> None:
        """Record callbacks of our own, which raise nothing."""
        self.caught.update(functions)


def thrown_in(node: ast.Try) -> ast.Try:
    """A copy of the statement, marked as one whose body only raises, so that Python has to run it."""
    return trees.changed(node, is_for_python=True, orelse=[])


def _catching(
    function: Callable[..., Any], classes: list[Classes], results: Sequence[tuple[str, Data]]
) -> Callable[..., Any]:
    """A callback's function that catches the exceptions of these handlers. Its results are then blank."""
    blank = tuple(_zero(data.dtype) if isinstance(data, Scalar) else None for _, data in results)
    every = tuple(kind for kinds in classes for kind in kinds)

    def catching(*operands: Any) -> tuple[Any, ...]:
        try:
            outputs = function(*operands)
        except every as error:
            number = next(k for k, kinds in enumerate(classes, 1) if not set(kinds).isdisjoint(type(error).__mro__))
            # This frame would keep the operands and the exception alive.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            return *blank, number, error
        return (*outputs, 0, None) if blank else (0, None)

    return catching


def _zero(dtype: Any) -> Any:
    return np.uint64(0) if dtype == np.uint64 else dtype.type(0).item()


def _error(kind: type[BaseException], template: str, line: SourceLine | None, *values: Any) -> BaseException:
    """At run time: the exception of a failed check."""
    error = kind(template.format(*(value.item() for value in values))) if template else kind()
    if line:
        error.add_note(f"raised by compiled code for {line}: {line.text}")
    return error


def _hint_at(hints: Sequence[RetraceHint], number: int) -> RetraceHint:
    return hints[number - 1]


def _learning(feedback: Feedback, retrace_hint: RetraceHint, error: BaseException) -> Thrown:
    feedback.learn(retrace_hint)
    return Thrown(error)
