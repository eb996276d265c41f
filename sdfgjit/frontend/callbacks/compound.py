"""The code with which a compound statement runs in Python: a nested function that reports what it has done.

The report is a tuple of tuples: one for each kind of jump, and then one for each output variable. A member is empty if
that jump was not taken, or that variable is unbound.
"""

import ast
from collections.abc import Sequence
from functools import partial

from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import assigned, own_nodes
from sdfgjit.frontend.syntax.trees import tuple_of

_JUMPS = ast.Break, ast.Continue, ast.Return
_NAMING = ast.Global, ast.Nonlocal, ast.FunctionDef, ast.ClassDef, ast.alias, ast.pattern


def can_run_in_python(frame: Frame, node: ast.stmt) -> bool:
    """Whether plain assignments to its own variables are all that the statement does to the function's names."""
    parts, liveness = list(own_nodes(node)), frame.liveness
    deleted = {part.name for part in parts if isinstance(part, ast.ExceptHandler)} | trees.variables(parts, ast.Del)
    return not (trees.contains(parts, *_NAMING) or deleted & liveness.local or assigned(node) & liveness.outer)


class Compound:
    """A statement, as a call of a nested function and the statements that act on its report."""

    def __init__(self, frame: Frame, node: ast.stmt) -> None:
        self._frame, self._node = frame, node
        self._assigned = assigned(node) & frame.liveness.local
        self._jumps: set[type] = set()
        inner = self._definition([_reporting(node, self._jumps), ast.Return(_jump(None))])
        # The variables that the code after the statement, or at the target of one of its jumps, may read.
        needed = self._assigned if self._jumps - {ast.Return} else self._assigned & frame.liveness.after[node]
        self.outputs = sorted(needed)
        self.call = trees.located(trees.call(trees.given(Closure(self._with_outputs(inner), frame))), node)

    def epilogue(self, report: ast.expr) -> list[ast.If]:
        """The statements that do in the function what the report says."""

        def content(position: int) -> ast.expr:
            return trees.item(trees.item(report, position), 0)

        steps: list[tuple[int, ast.stmt]] = []
        steps += [(k, trees.store(name, content(k))) for k, name in enumerate(self.outputs, len(_JUMPS))]
        possible = ast.Break(), ast.Continue(), ast.Return(content(_JUMPS.index(ast.Return)))
        steps += [(k, jump) for k, jump in enumerate(possible) if type(jump) in self._jumps]
        return [trees.located(ast.If(trees.item(report, k), [step], []), self._node) for k, step in steps]

    def _definition(self, body: Sequence[ast.stmt]) -> ast.FunctionDef:
        """A function that shares the variables which the statement assigns."""
        declarations = [ast.Nonlocal([name]) for name in sorted(self._assigned)]
        return trees.function_definition(self._frame.name, [], [*declarations, *body], self._node)

    def _with_outputs(self, inner: ast.FunctionDef) -> ast.FunctionDef:
        """A function that calls `inner`, and adds the outputs to its report."""
        body: list[ast.stmt] = [trees.changed(inner, name=".statement")]
        body.append(trees.store(".jump", trees.call(trees.load(".statement"))))
        for name in self.outputs:
            missing = ast.ExceptHandler(None, None, [trees.store(f".{name}.out", tuple_of())])
            body.append(ast.Try([trees.store(f".{name}.out", tuple_of(trees.load(name)))], [missing], [], []))
        outputs = tuple_of(*(trees.load(f".{name}.out") for name in self.outputs))
        return self._definition([*body, ast.Return(ast.BinOp(trees.load(".jump"), ast.Add(), outputs))])


def _reporting(node: ast.stmt, jumps: set[type]) -> ast.stmt:
    """A copy of the statement with a `return` for each jump out of it, whose kinds are added to `jumps`."""

    def replacement(kinds: tuple[type, ...], part: ast.AST) -> ast.AST | None:
        if isinstance(part, (ast.For, ast.While)) and kinds is _JUMPS:
            loop = trees.rewritten(trees.changed(part, orelse=[]), partial(replacement, (ast.Return,)))
            return trees.changed(loop, orelse=[_reporting(step, jumps) for step in part.orelse])
        if not isinstance(part, kinds):
            return None
        jumps.add(type(part))
        return trees.located(ast.Return(_jump(part)), part)

    return trees.rewritten(node, partial(replacement, _JUMPS))


def _jump(taken: ast.AST | None) -> ast.expr:
    """The first part of a report: a tuple for each kind of jump, which is empty unless it is the one taken."""
    value = trees.rewritten(getattr(taken, "value", None) or ast.Constant(None))
    return tuple_of(*(tuple_of(value) if isinstance(taken, kind) else tuple_of() for kind in _JUMPS))
