"""The base of statement execution: what happens around every statement, whatever its kind.

`statements.py` adds a case for each kind of statement. `loops.py`, between the two, needs only this class.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.callbacks.compound import Compound
from sdfgjit.frontend.core.frames import RestOfBlock
from sdfgjit.frontend.interpreter import finalizers
from sdfgjit.frontend.interpreter.control import Control
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.syntax import trees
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
            self._execute(statement)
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

    def run_in_python(self, node: ast.stmt, name: str) -> None:
        """Have Python run a whole statement, as the callback `name`, and take over its assignments and jumps."""
        liveness, compound = self.frame.liveness, Compound(self.frame, node)
        live = liveness.before[node].union(liveness.after[node], compound.outputs)
        self.frame.todo = compound.epilogue(compound.call) or [ast.copy_location(ast.Expr(compound.call), node)]
        steps = compound.epilogue(trees.given(self.evaluator.python.run(compound.call, name)))
        for step in (*steps, *(step.body[0] for step in steps)):
            liveness.before[step] = liveness.after[step] = live
        self.run(steps)

    def _drop_temporaries(self) -> None:
        self.frame.operands.clear()
        self.b.deferred.forget()
