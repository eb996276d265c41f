"""Traces a `try` statement in place, if every exception that it could catch can be led to its handler.

Otherwise Python runs the statement, and calls compiled code for its body (`callbacks/delegation.py`).
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.callbacks.lookahead import peek
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.graph import Checkpoint, Unreachable
from sdfgjit.frontend.core.retracing import Retrace, Treatment, falling_back_to
from sdfgjit.frontend.interpreter.catching import BEFORE_HANDLER, Catcher, CatchingBuilder, Classes, Handler, thrown_in
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.interpreter.executor import Executor
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import bound, own_nodes
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.library import LibraryCall

# A handler with one of these may show which exception is being handled, or is too large to compile just in case.
_NOT_IN_PLAIN_HANDLER = ast.Raise, ast.Assert, ast.Try, ast.With, ast.For, ast.While, ast.JoinedStr, ast.Expr
_OF_OPERATIONS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    StopIteration,
    TypeError,
    ValueError,
)
_BRIEF_LOOP = 16
_GENERAL = BaseException, Exception, KeyboardInterrupt


def inlined_classes(evaluator: Evaluator, node: ast.Try) -> list[Classes] | None:
    """The classes of each handler, or None if the statement is not traced in place."""
    b, frame = evaluator.b, evaluator.frame
    if not (isinstance(b, CatchingBuilder) and frame.is_resumable and evaluator.emitter.may_call_back(frame)):
        return None
    if hasattr(node, "is_for_python") or b.has_hint(Treatment.CALLBACK, frame.site(node)):
        return None
    if trees.contains(own_nodes(node), ast.alias):
        return None
    if node.finalbody:  # Outside loops, a callback for the whole statement costs nothing worth saving.
        is_straight = not trees.contains(own_nodes(node), ast.Break, ast.Continue, ast.Return, ast.For, ast.While)
        return [(BaseException,)] if is_straight and frame.is_repeated else None
    listed = [getattr(each.type, "elts", [each.type] if each.type else []) for each in node.handlers]
    if not all(_is_lasting_class(evaluator, node, part) for parts in listed for part in parts):
        return None
    found = [tuple(_class_of(evaluator, part) for part in parts) for parts in listed]
    if not all(isinstance(kind, type) for kinds in found for kind in kinds):
        return None
    return [kinds if each.type else (BaseException,) for each, kinds in zip(node.handlers, found, strict=True)]


def _is_lasting_class(evaluator: Evaluator, node: ast.Try, part: ast.expr) -> bool:
    """Whether the expression names a class of exceptions, and can be evaluated before Python would."""
    names, kind = trees.mentioned(part), peek(evaluator.frame, part)
    if names & bound(node) or any(evaluator.b.has_hint(Treatment.VOLATILE, name) for name in names):
        return False
    if isinstance(part, ast.Attribute) and type(peek(evaluator.frame, part.value)) is not ModuleType:
        return False
    return kind is not MISSING and type(kind) is type and issubclass(kind, BaseException)


def _class_of(evaluator: Evaluator, part: ast.expr) -> Any:
    value = evaluator.value(part)
    evaluator.frame.operands.clear()
    if isinstance(value, v.Foreign):
        evaluator.inputs.pin(value)
        return value.value
    return value


class TryStatement:
    """The tracing of one `try` statement: a block for each handler that is compiled, around the body."""

    def __init__(self, executor: Executor, node: ast.Try, classes: Sequence[Classes]) -> None:
        assert isinstance(executor.b, CatchingBuilder)
        self._executor, self._b, self._frame = executor, executor.b, executor.frame
        self._node, self._classes = node, classes
        self._retrace_hint = Treatment.CALLBACK, self._frame.site(node)

    def run(self) -> None:
        """Trace the statement."""
        node, liveness = self._node, self._frame.liveness
        with falling_back_to(self._retrace_hint):
            if not node.finalbody:
                self._executor.control.block("try", liveness.after[node], partial(self._from_handler, ()))
            elif node.handlers:
                self._executor.run(liveness.derived(node, lambda: liveness.admit([_nested(node)], node)))
            else:  # Any exception leaves compiled code, and Python runs the last clause.
                self._body([Handler(self._classes[0], self._retrace_hint)])
                self._executor.run(node.finalbody)

    def _from_handler(self, earlier: tuple[Handler, ...], end: str) -> None:
        """Trace the body and the handlers after the `earlier` ones. Every path that goes on jumps to `end`."""
        executor, frame, liveness = self._executor, self._frame, self._frame.liveness
        if len(earlier) == len(self._classes):
            self._body(earlier)
            executor.run(self._node.orelse)
            executor.control.jump(end)
        clause = self._node.handlers[len(earlier)]
        retrace_hint = Treatment.CALLBACK, frame.site(clause)  # type: ignore[arg-type]
        handler = Handler(self._classes[len(earlier)], retrace_hint)
        if retrace_hint in self._b.retrace_hints:
            if not can_run_in_python(frame, self._node):
                return self._from_handler((*earlier, handler), end)
            variable, steps = liveness.derived(clause, partial(self._for_python, clause))
            handler = handler._replace(variable=variable)
        elif not self._is_plain(clause):
            return self._from_handler((*earlier, handler), end)
        else:
            steps = clause.body

        def inside(label: str) -> None:
            self._from_handler((*earlier, handler._replace(label=label)), end)

        executor.control.block(BEFORE_HANDLER, liveness.before[steps[0]], inside)
        start = self._b.checkpoint()
        try:
            executor.run(steps)
            executor.control.jump(end)
        except Unreachable:
            if not handler.variable and any(map(_may_show_exception, _emitted(start))):
                raise Retrace(retrace_hint) from None
            raise

    def _is_plain(self, clause: ast.ExceptHandler) -> bool:
        """Whether the handler needs no exception object, and is small enough to compile before it is needed."""
        if clause.name and clause.name in trees.mentioned(self._frame.definition):
            return False
        return not trees.contains(own_nodes(*clause.body), *_NOT_IN_PLAIN_HANDLER)

    def _for_python(self, clause: ast.ExceptHandler) -> tuple[str, list[ast.stmt]]:
        """A variable for a `Thrown`, and the statements with which Python handles that."""
        liveness = self._frame.liveness
        variable = liveness.new_name(".thrown")  # As a temporary, it is not carried round a loop.
        body = [ast.Expr(trees.call(trees.load(variable)))]
        step = trees.changed(thrown_in(self._node), body=body, handlers=[trees.rewritten(clause)])
        return variable, liveness.admit([trees.located(step, clause)], self._node)

    def _body(self, handlers: Sequence[Handler]) -> None:
        """Trace the body. If an exception could get past a handler that should catch it, ask for Python."""
        b, start, is_left = self._b, self._b.checkpoint(), True
        caught = b.catcher.caught if b.catcher else set()
        catcher = Catcher(b, self._executor, self._node, handlers, b.catcher, len(b.recursions), caught)
        with suppress(Unreachable), b.catching(catcher), self._frame.inside(self._node):
            self._executor.run(self._node.body)
            is_left = False
        classes = tuple(kind for kinds in self._classes for kind in kinds)
        if any(_may_escape(node, classes, catcher) for node in _emitted(start)):
            raise Retrace(self._retrace_hint)
        if is_left:
            raise Unreachable


def _nested(node: ast.Try) -> ast.Try:
    """The statement as a `try` with only `finally`, around one with only `except` and `else`."""
    copy = trees.rewritten(node)
    return trees.changed(copy, body=[trees.changed(copy, finalbody=[])], handlers=[], orelse=[])


def _emitted(start: Checkpoint) -> Iterator[nodes.Node]:
    return iter(walk(start.emitted().finished()))


def _may_escape(node: nodes.Node, classes: Classes, catcher: Catcher) -> bool:
    """Whether the node may end the program with an exception of one of the classes."""
    match node:
        case nodes.Check() | nodes.Raise():
            return node.failure.outcome is nodes.Outcome.RAISE and issubclass(node.failure.exception, classes)
        case nodes.Invocation():
            return getattr(node, "function", None) not in catcher.caught
        case nodes.Alloc():
            return issubclass(MemoryError, classes) and not all(extent.is_constant for extent in node.data.shape)
        case LibraryCall():
            return issubclass(MemoryError, classes) or issubclass(KeyboardInterrupt, classes)
        case nodes.Counted() if node.extent.is_constant and node.extent.offset <= _BRIEF_LOOP:
            return False  # A signal might as well have come just after it.
        case nodes.Loop() | nodes.While():
            return any(_may_come_from_signal(kind) for kind in set(classes) - catcher.raised.difference(_GENERAL))
        case nodes.Counted():
            return issubclass(KeyboardInterrupt, classes)
    return False


def _may_come_from_signal(kind: type[BaseException]) -> bool:
    """Whether a signal's handler, which a loop runs when it polls, may well raise this, as for a timeout."""
    return not (issubclass(kind, _OF_OPERATIONS) and is_library(kind))


def _may_show_exception(node: nodes.Node) -> bool:
    """Whether a node of a handler may call `sys.exc_info`, or raise something that needs a `__context__`."""
    if isinstance(node, (nodes.Check, nodes.Raise)):
        return node.failure.outcome is nodes.Outcome.RAISE
    return isinstance(node, nodes.NestedSDFG) or (isinstance(node, nodes.Callback) and bool(node.name))
