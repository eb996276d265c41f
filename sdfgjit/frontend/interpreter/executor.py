"""The base of statement execution: what happens around every statement, whatever its kind.

`statements.py` adds a case for each kind of statement. `loops.py`, between the two, needs only this class.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.callbacks.compound import Compound, can_run_in_python, is_epilogue
from sdfgjit.frontend.callbacks.delegation import Delegation
from sdfgjit.frontend.core.frames import RestOfBlock
from sdfgjit.frontend.core.retracing import Refusal, Retrace, Treatment, avoidable
from sdfgjit.frontend.interpreter import finalizers
from sdfgjit.frontend.interpreter.control import Control
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import bound
from sdfgjit.frontend.syntax.walking import walk
from sdfgjit.ir.expr import Expr


class Executor(ABC):
    """Traces the statements of one frame."""

    def __init__(self, evaluator: Evaluator, control: Control) -> None:
        self.evaluator, self.b, self.frame = evaluator, evaluator.b, evaluator.frame
        self.control = control

    @abstractmethod
    def _execute(self, node: ast.stmt) -> None:
        """Trace the statement, by the lowering for its kind."""

    def run(self, statements: Sequence[ast.stmt]) -> None:
        """Trace a block of statements."""
        self.control.rewinder.run(self.frame, len(statements), partial(self._run_at, statements))

    def _run_at(self, statements: Sequence[ast.stmt], position: int) -> None:
        statement = statements[position]
        self.locate(statement)
        logged = finalizers.before_statement(self.b, self.frame)
        with self.frame.inside(RestOfBlock(statement, statements[position + 1 :])):
            self._execute_or_fall_back(statement) if self.frame.is_user_code else self._execute(statement)
            finalizers.after_statement(self.evaluator.python, statement, logged)
        self._drop_temporaries()

    def locate(self, node: ast.stmt) -> None:
        """Record that tracing stands at the start of the statement."""
        self.evaluator.statement_region = self.b.region
        self.frame.todo, self.frame.operands, self.frame.began = [node], {}, self.b.now()
        self.b.changes.forbidden.pop(self.frame, None)
        if self.frame.is_user_code:
            self.b.line = SourceLine(self.frame.file, node.lineno)

    def test(self, node: ast.expr) -> Expr:
        """The truth of the test of an `if`, a `while` or an `assert`."""
        condition = self.evaluator.condition(node)
        self._drop_temporaries()
        return condition

    def run_in_python(self, node: ast.stmt, name: str, compiles_parts: bool = True) -> None:
        """Have Python run a whole statement, as the callback `name`, and take over its assignments and jumps.

        If it `compiles_parts`, Python calls compiled code for the loops and helpers inside.
        """
        b, frame, liveness = self.b, self.frame, self.frame.liveness
        for outer in frame.path:  # There is no report after an exception, so a handler would miss the assignments.
            if isinstance(outer, ast.Try) and bound(node) & liveness.on_error[outer]:
                raise Retrace((Treatment.CALLBACK, frame.site(outer)))
        delegation = Delegation(b, frame, self.evaluator.emitter.feedback.run_separately)
        compound = Compound(frame, node, delegation.applied(node) if compiles_parts else node, delegation.constants)
        live = liveness.before[node].union(liveness.after[node], compound.outputs)
        frame.todo = compound.epilogue(compound.call)
        steps = compound.epilogue(trees.given(self.evaluator.python.run(compound.call, name)))
        for step in walk(*steps):
            if isinstance(step, ast.stmt):
                liveness.before[step] = liveness.after[step] = live
        self.run([step for step in steps if not isinstance(step, ast.Expr)])

    def _execute_or_fall_back(self, statement: ast.stmt) -> None:
        """Trace a statement of the user's. If no callback inside it is enough, Python will run all of it."""
        frame, retrace_hint = self.frame, (Treatment.WHOLE, self.frame.site(statement))
        if retrace_hint in self.b.retrace_hints and self._may_fall_back(statement):
            return self.run_in_python(statement, heading(statement))
        try:
            self._execute(statement)
        except UnsupportedError as error:
            # Without a loop there is little to save, and the user had better hear of the obstacle.
            has_loop = any(trees.contains(walk(each.definition), ast.For, ast.While) for each in frame.callers)
            if not (has_loop and self._may_fall_back(statement)):
                raise
            # No callback within the statement can bind a variable, but one for all of it can.
            if isinstance(error, Refusal) and trees.contains(walk(statement), ast.NamedExpr):
                raise Retrace(retrace_hint) from None
            raise avoidable(error, retrace_hint) from None

    def _may_fall_back(self, statement: ast.stmt) -> bool:
        frame = self.frame
        if is_epilogue(statement) or frame.is_in_recursion or frame.name.startswith("<"):
            return False
        is_permitted = frame.is_resumable and self.evaluator.emitter.may_call_back(frame)
        return is_permitted and can_run_in_python(frame, statement)

    def _drop_temporaries(self) -> None:
        self.frame.operands.clear()
        self.b.deferred.forget()


def heading(statement: ast.stmt) -> str:
    """What `explain` calls the callback for a whole statement."""
    text = ast.unparse(statement).partition("\n")[0].rstrip(":")
    return text if len(text) <= 60 else text[:57] + "..."
