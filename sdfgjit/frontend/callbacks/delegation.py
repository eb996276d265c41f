"""Chooses the parts of a statement that are compiled by themselves while Python runs the rest; see `blocks.py`."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.blocks import Block
from sdfgjit.frontend.callbacks.callees import is_followed
from sdfgjit.frontend.callbacks.lookahead import peek
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.liveness import Names, own_nodes
from sdfgjit.frontend.syntax.walking import walk

_OUTCOME = ".outcome"
_LOOPS = ast.For, ast.While
# How far the search for a loop follows calls.
_DEEPEST_HELPER = 3


class _Around(NamedTuple):
    """What the statements around a block need of it after an exception."""

    needed: Names = frozenset()
    # The variables that hold the context managers, and what is needed as well if one of them swallows it.
    managers: tuple[str, ...] = ()
    if_swallowed: Names = frozenset()


class Delegation:
    """Rewrites one statement for Python. `constants` has the blocks that it then calls, by their variables."""

    def __init__(self, b: Builder, frame: Frame, run: Callable[..., Any]) -> None:
        self._b, self._frame, self._run = b, frame, run
        self.constants: dict[str, v.Value] = {}

    def applied(self, node: ast.stmt) -> ast.stmt:
        """The statement, with a call of a block for each part that is worth compiling."""
        return self._inside(node, _Around())

    def _inside(self, node: ast.stmt, around: _Around) -> ast.stmt:
        liveness = self._frame.liveness
        if isinstance(node, ast.With) and self.has_work(node.body):
            names = [f".manager{len(around.managers) + k}" for k in range(len(node.items))]
            items = [trees.changed(x, context_expr=_named(n, x.context_expr)) for n, x in zip(names, node.items)]  # noqa: B905
            around = _Around(around.needed, (*around.managers, *names), around.if_swallowed | liveness.after[node])
            return trees.changed(node, items=items, body=self._whole(node.body, around))
        if isinstance(node, (ast.Try, ast.TryStar)):
            inner = around._replace(needed=around.needed | liveness.on_error[node])
            rest = trees.with_blocks(trees.changed(node, body=[]), partial(self._each, around=inner))
            return trees.changed(rest, body=self._whole(node.body, inner))
        return trees.with_blocks(node, partial(self._each, around=around))

    def _whole(self, body: list[ast.stmt], around: _Around) -> list[ast.stmt]:
        """A body, as one block from its first statement with work to its end."""
        worthy = [position for position, statement in enumerate(body) if self.has_work([statement])]
        if not worthy or (len(worthy) == 1 and isinstance(body[worthy[0]], ast.With)):
            return self._each(body, around)
        return [*body[: worthy[0]], *self._call(body[worthy[0] :], around)]

    def _each(self, body: list[ast.stmt], around: _Around) -> list[ast.stmt]:
        """A body, with a block for each statement that has work and is not known to need Python."""
        steps: list[ast.stmt] = []
        for statement in body:
            site = self._frame.site(statement)
            if not self.has_work([statement]):
                steps.append(statement)
            elif isinstance(statement, ast.With) or self._b.has_hint(Treatment.WHOLE, site):
                steps.append(self._inside(statement, around))
            else:
                steps += self._call([statement], around)
        return steps

    def _call(self, body: list[ast.stmt], around: _Around) -> list[ast.stmt]:
        """The statements that run the body as a block, and then take the jump that has ended it."""
        frame, name = self._frame, f".block{len(self.constants)}"
        make = partial(Block, frame, body, around.needed, around.if_swallowed)
        block = frame.liveness.derived((*body, around), make)
        self.constants[name] = v.Construction(partial(partial, block.run, self._run), ())
        variables = ast.Lambda(trees.parameters([]), trees.tuple_of(*map(trees.load, block.names)))
        call = trees.call(trees.load(name), variables, *map(trees.load, around.managers))
        steps: list[ast.stmt] = [trees.store(_OUTCOME, call)]
        result = trees.item(trees.load(_OUTCOME), 1)
        for jump in (ast.Break(), ast.Continue(), ast.Return(result)):
            if type(jump) in block.jumps:
                taken = ast.Compare(
                    trees.item(trees.load(_OUTCOME), 0), [ast.Eq()], [ast.Constant(type(jump).__name__)]
                )
                steps.append(ast.If(taken, [jump], []))
        return [trees.located(step, body[0]) for step in steps]

    def has_work(self, body: Sequence[ast.stmt]) -> bool:
        """Whether the statements have a loop, or call a helper that has one."""
        parts = own_nodes(*body)
        callees = (self._callee(part.func) for part in parts if isinstance(part, ast.Call))
        return trees.contains(parts, *_LOOPS) or any(_has_loop(callee, _DEEPEST_HELPER) for callee in callees)

    def _callee(self, node: ast.expr) -> Any:
        """The function that a call will probably reach."""
        match node:
            case ast.Name(id=name) if home := self._frame.home(name):
                value = home.variables.get(name)
                return value.value if isinstance(value, v.Foreign) else value
            case ast.Attribute(value=ast.Name(id=name)) if kind := v.class_of(self._frame.variables.get(name)):
                if found := _member(kind, node.attr):
                    return found
        return peek(self._frame, node)


def _named(name: str, value: ast.expr) -> ast.expr:
    return trees.located(ast.NamedExpr(ast.Name(name, ast.Store()), value), value)


def _member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _has_loop(function: Any, depth: int) -> bool:
    """Whether the function is the user's, and it or a global function that it calls has a loop."""
    if isinstance(function, Closure):
        return trees.contains(walk(function.definition), *_LOOPS)
    function = stand_in(function) or function
    if type(function) is not FunctionType or not is_followed(function) or not depth:
        return False
    try:
        parts = walk(definition_of(function))
    except UnsupportedError:
        return False
    names = {part.func.id for part in parts if isinstance(part, ast.Call) and isinstance(part.func, ast.Name)}
    return trees.contains(parts, *_LOOPS) or any(_has_loop(function.__globals__.get(x), depth - 1) for x in names)
