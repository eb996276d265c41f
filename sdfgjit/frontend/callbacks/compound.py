"""A compound statement runs in Python, as a nested function that reports what it has done."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import own_nodes

if TYPE_CHECKING:
    from sdfgjit.frontend.interpreter.statements import Executor

_JUMPS = ast.Break, ast.Continue, ast.Return
_NAMING = ast.Global, ast.Nonlocal, ast.FunctionDef, ast.ClassDef, ast.alias, ast.pattern


def can_run_in_python(frame: Frame, node: ast.stmt) -> bool:
    """Whether plain assignments to its own variables are all that the statement does to the function's names."""
    parts, liveness = list(own_nodes(node)), frame.liveness
    deleted = {part.name for part in parts if isinstance(part, ast.ExceptHandler)} | _names(node, ast.Del)
    is_naming = any(isinstance(part, _NAMING) for part in parts)
    return not (is_naming or deleted & liveness.local or _names(node, ast.Store) & liveness.outer)


def run_in_python(executor: Executor, node: ast.stmt, name: str) -> None:
    frame, liveness = executor.frame, executor.frame.liveness
    assigned, live = _names(node, ast.Store) & liveness.local, liveness.before[node] | liveness.after[node]
    jumps: set[type] = set()
    inner = _definition(frame, assigned, [_reporting(node, jumps), ast.Return(_jump(None))], node)
    outputs = sorted(assigned if jumps - {ast.Return} else assigned & liveness.after[node])
    function = Closure(_with_outputs(frame, inner, assigned, outputs), frame, {}, 0)
    call = trees.located(trees.call(trees.given(function)), node)
    frame.todo = _epilogue(call, outputs, jumps, node) or [ast.copy_location(ast.Expr(call), node)]
    steps = _epilogue(trees.given(executor.evaluator.python.run(call, name)), outputs, jumps, node)
    for step in (*steps, *(step.body[0] for step in steps)):
        liveness.before[step] = liveness.after[step] = live.union(outputs)
    executor.run(steps)


def _names(node: ast.stmt, context: type) -> set[str]:
    return {part.id for part in own_nodes(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)}


def _reporting(node: ast.stmt, jumps: set[type]) -> ast.stmt:
    """The statement, with a `return` for each jump out of it. The kinds of those are added to `jumps`."""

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
    """A tuple for each kind of jump, which is empty unless it is the one taken."""
    value = trees.rewritten(getattr(taken, "value", None) or ast.Constant(None))
    return _tuple(*(_tuple(value) if isinstance(taken, kind) else _tuple() for kind in _JUMPS))


def _definition(frame: Frame, assigned: set[str], body: Sequence[ast.stmt], like: ast.stmt) -> ast.FunctionDef:
    declarations = [ast.Nonlocal([name]) for name in sorted(assigned)]
    return trees.function_definition(getattr(frame.definition, "name", ""), [], [*declarations, *body], like)


def _with_outputs(frame: Frame, inner: ast.FunctionDef, assigned: set[str], outputs: Sequence[str]) -> ast.FunctionDef:
    """To the report of `inner` it adds a tuple for each output, which is empty if that is unbound."""
    body: list[ast.stmt] = [
        trees.changed(inner, name=".statement"),
        trees.store(".jump", trees.call(trees.load(".statement"))),
    ]
    for name in outputs:
        missing = ast.ExceptHandler(None, None, [trees.store(f".{name}.out", _tuple())])
        body.append(ast.Try([trees.store(f".{name}.out", _tuple(trees.load(name)))], [missing], [], []))
    report = ast.BinOp(trees.load(".jump"), ast.Add(), _tuple(*(trees.load(f".{name}.out") for name in outputs)))
    return _definition(frame, assigned, [*body, ast.Return(report)], inner)


def _epilogue(report: ast.expr, outputs: Sequence[str], jumps: set[type], like: ast.stmt) -> list[ast.If]:
    """The statements that do in the function what the report says."""

    def member(position: int) -> ast.expr:
        return ast.Subscript(report, ast.Constant(position), ast.Load())

    def content(position: int) -> ast.expr:
        return ast.Subscript(member(position), ast.Constant(0), ast.Load())

    steps: list[tuple[int, ast.stmt]] = [(k, trees.store(x, content(k))) for k, x in enumerate(outputs, len(_JUMPS))]
    possible = ast.Break(), ast.Continue(), ast.Return(content(_JUMPS.index(ast.Return)))
    steps += [(k, jump) for k, jump in enumerate(possible) if type(jump) in jumps]
    return [trees.located(ast.If(member(position), [step], []), like) for position, step in steps]


def _tuple(*members: ast.expr) -> ast.expr:
    return ast.Tuple(list(members), ast.Load())
