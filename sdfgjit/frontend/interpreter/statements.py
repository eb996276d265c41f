"""The lowering of each kind of statement."""

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.blocks import as_traced
from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.callbacks.runs import run_with_neighbours
from sdfgjit.frontend.core import natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.frames import RESULT
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter import stop_flags
from sdfgjit.frontend.interpreter.assignment import assign, assign_all, augment
from sdfgjit.frontend.interpreter.executor import Executor
from sdfgjit.frontend.interpreter.generators import inlined_generator
from sdfgjit.frontend.interpreter.imports import import_statement
from sdfgjit.frontend.interpreter.loops import Loops
from sdfgjit.frontend.interpreter.raising import failed_assertion, raise_statement
from sdfgjit.frontend.interpreter.try_statements import TryStatement, inlined_classes
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.patterns import Outline, as_tests
from sdfgjit.ir.expr import negation


class StatementExecutor(Executor):
    """The executor for all the statements that the tracer knows."""

    def function_body(self) -> None:
        """Trace the frame's whole body. It always ends in a return."""
        definition = self.frame.definition
        self.evaluator.variables.make_cells()
        if isinstance(definition.body, ast.expr):
            result = ast.copy_location(ast.Return(definition.body), definition.body)
            self.locate(result)
            self._execute(result)
        else:
            self.run(definition.body)
            self._return(None, definition)

    def _execute(self, node: ast.stmt) -> None:
        b, evaluator = self.b, self.evaluator
        match node:
            case ast.Expr():
                if not run_with_neighbours(evaluator.python, node):
                    evaluator.value(node.value)
            case ast.Assign(targets=[ast.Subscript() as element]):
                assign(evaluator, element, evaluator.value(node.value))
            case ast.Assign():
                value = materialized(b, evaluator.value(node.value), getattr(node.targets[0], "id", "value"))
                assign_all(evaluator, node.targets, [value] * len(node.targets))
            case ast.AugAssign():
                augment(evaluator, node)
            case ast.If():
                arms = (partial(self.run, arm) for arm in (node.body, node.orelse))
                seen, condition = len(b.objects.outside_reads), self.test(as_traced(node, node.test))
                stop_flags.note_branch(b, node, seen)
                self.control.branch(condition, self.frame.liveness.after[node], *arms)
            case ast.For() if steps := inlined_generator(evaluator, node):
                self.run(steps)
            case ast.For() | ast.While():
                Loops(self).run(node)
            case ast.Break() | ast.Continue():
                self.control.jump(self.frame.labels[type(node)])
            case ast.Return():
                self._return(node.value and evaluator.value(as_traced(node, node.value)), node)
            case ast.Raise():
                self._raise(partial(raise_statement, evaluator, node))
            case ast.Assert():
                if __debug__:
                    fail = partial(self._raise, partial(failed_assertion, evaluator, node))
                    self.control.branch(negation(self.test(node.test)), (), fail, lambda: None)
            case ast.FunctionDef():
                self._define(node)
            case ast.Delete():
                self._delete(node)
            case ast.With() if (state := self._error_state(node)) is not None:
                outer, b.objects.errstate = b.objects.errstate, b.objects.errstate | state
                try:
                    with self.frame.inside(node):
                        self.run(node.body)
                finally:
                    b.objects.errstate = outer
            case ast.Try() if (kinds := inlined_classes(evaluator, node)) is not None:
                TryStatement(self, node, kinds).run()
            case ast.Match() if not hasattr(node, "is_for_python"):
                self._match(node)
            case ast.Import() | ast.ImportFrom():
                import_statement(evaluator, node)
            case ast.Global() if not any(map(self.frame.encloses, node.names)):
                pass
            case ast.Pass() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                self._leave_to_python(node)

    def _raise(self, trace: Callable[[], None]) -> None:
        """Trace a statement that raises. Whatever is unsupported in it, the first fallback is to run it in Python."""
        with self.control.rewinder.leaving_errors_to(lambda error: True):
            trace()

    def _leave_to_python(self, node: ast.stmt) -> None:
        """Have Python run a statement that has no lowering."""
        keyword = type(node).__name__.lower().removesuffix("def").removesuffix("star")
        if isinstance(node, ast.Global) or not can_run_in_python(self.frame, node):
            raise UnsupportedError(f"this `{keyword}` statement", "move it into a helper, which then runs in Python")
        self.run_in_python(node, keyword)

    def _match(self, node: ast.Match) -> None:
        """Trace a `match` as an assignment of its subject and a chain of tests, if its patterns have that form."""
        frame, liveness = self.frame, self.frame.liveness
        name = liveness.derived(node, partial(liveness.new_name, "subject"))
        self.evaluator.variables.bind(name, materialized(self.b, self.evaluator.value(node.subject), "subject"), node)
        outline = _outline(frame.variables[name])

        def expansion() -> list[ast.stmt]:
            named = trees.changed(node, subject=trees.located(trees.load(name), node.subject))
            tests = as_tests(named, outline, liveness.new_name("unmatched"), self._is_builtin("isinstance"))
            return liveness.admit(tests or [trees.changed(trees.rewritten(named), is_for_python=True)], node)

        self.run(liveness.derived((node, outline), expansion))

    def _is_builtin(self, name: str) -> bool:
        return not self.frame.encloses(name) and name not in self.frame.globals

    def _define(self, node: ast.FunctionDef) -> None:
        """Trace a `def`, as an assignment of the decorated function."""
        evaluator, mark = self.evaluator, self.b.names.mark()
        decorators = [evaluator.value(decorator) for decorator in node.decorator_list]
        value: ast.expr = trees.given(evaluator.identified(node, evaluator.closure(node), mark))
        for decorator, place in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
            value = trees.located(trees.call(trees.given(decorator), value), place)
        step = trees.located(trees.store(node.name, value), node)
        self.frame.todo = [step]
        self._execute(step)

    def _delete(self, node: ast.Delete) -> None:
        """Trace a `del`, one target after another."""
        steps = [ast.copy_location(ast.Delete([target]), target) for target in node.targets]
        for position, step in enumerate(steps):
            self.frame.todo = steps[position:]
            match step.targets[0]:
                case ast.Name() as name:
                    self.evaluator.variables.delete(name)
                case ast.Subscript() as item if isinstance(owner := self.evaluator.value(item.value), NativeValue):
                    operands = owner, self.evaluator.value(item.slice)
                    self.evaluator.lowered(step, partial(natives.required, self.b, operator.delitem, *operands))
                case ast.Subscript() | ast.Attribute():
                    self.evaluator.python.run(step)
                case _:
                    raise UnsupportedError("deleting a tuple of variables", "leave out the brackets")

    def _return(self, value: Value, node: ast.AST) -> None:
        """End the call, or for an inlined function, jump to the end of its block."""
        if self.frame.is_outermost:
            self.evaluator.emitter.leave(self.frame, node, lambda boxer: boxer.box(value))
            raise Unreachable
        self.frame.variables[RESULT] = materialized(self.b, value, "result")
        self.control.jump(self.frame.labels[ast.Return])

    def _error_state(self, node: ast.With) -> dict[str, Any] | None:
        """The settings of a `with np.errstate(...)` that only silences warnings; None for any other statement."""
        state: dict[str, Any] = {}
        for item in node.items:
            call = item.context_expr
            if item.optional_vars or not isinstance(call, ast.Call) or call.args:
                return None
            # Python evaluates these parts again if this is some other statement, so they must have no effects.
            if not all(map(_is_name_or_constant, [call.func, *(keyword.value for keyword in call.keywords)])):
                return None
            if self.evaluator.value(call.func) is not np.errstate:
                return None
            state |= {str(keyword.arg): self.evaluator.value(keyword.value) for keyword in call.keywords}
        return state if all(v.is_known(mode) and mode in ("ignore", "warn") for mode in state.values()) else None


def _is_name_or_constant(node: ast.expr) -> bool:
    """Whether the node is a constant, a name, or the attribute `errstate` of a name."""
    if isinstance(node, ast.Attribute) and node.attr == "errstate":
        node = node.value
    return isinstance(node, (ast.Name, ast.Constant))


def _outline(value: Value) -> Outline:
    return tuple(map(_outline, value)) if type(value) is tuple else None
