"""Executes statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend import members, operators
from sdfgjit.frontend import values as v
from sdfgjit.frontend.branching import distribute, settled
from sdfgjit.frontend.control import Control
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.frames import RESULT, Target
from sdfgjit.frontend.iteration import fixed_length, items_of, require_unchanged
from sdfgjit.frontend.raising import raise_exception, raise_statement
from sdfgjit.frontend.values import ArrayValue, Value
from sdfgjit.ir.expr import Expr, negation
from sdfgjit.ir.index import Index, as_index

# A loop that cannot stay one, such as one that indexes a tuple, is unrolled up to this length.
_MOST_TRIPS_UNROLLED = 64


class Executor:
    def __init__(self, evaluator: Evaluator, finish: Callable[[Value], None] | None = None) -> None:
        """`finish` ends the whole call with a result; without it, `return` leaves the frame."""
        self.evaluator, self.b, self.frame, self._finish = evaluator, evaluator.b, evaluator.frame, finish
        self.control = Control(self.b, self.frame)

    def function_body(self) -> None:
        body = self.frame.definition.body
        if isinstance(body, ast.expr):
            self._locate(body)
            self._return(self.evaluator.value(body))
        else:
            self.run(body)
            self._return(None)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._locate(statement)
            self._execute(statement)
            self.b.pending.clear()

    def _locate(self, node: ast.stmt | ast.expr) -> None:
        self.evaluator.statement_region = self.b.region
        if self.frame.is_users:
            self.b.line = SourceLine(self.frame.function.value.__code__.co_filename, node.lineno)

    def _execute(self, node: ast.stmt) -> None:
        b, evaluator = self.b, self.evaluator
        match node:
            case ast.Expr():
                evaluator.value(node.value)
            case ast.Assign(targets=[ast.Subscript() as element]):
                evaluator.assign(element, evaluator.value(node.value))
            case ast.Assign():
                value = settled(b, evaluator.value(node.value), getattr(node.targets[0], "id", "value"))
                for target in node.targets:
                    evaluator.assign(target, value)
            case ast.AnnAssign():
                if node.value:
                    evaluator.assign(node.target, evaluator.value(node.value))
            case ast.AugAssign():
                self._augment(node)
            case ast.If():
                arms = (partial(self.run, arm) for arm in (node.body, node.orelse))
                self.control.branch(self._test(node.test), self.frame.liveness.after[node], *arms)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break():
                self.control.jump(self.frame.on_break)
            case ast.Continue():
                self.control.jump(self.frame.on_continue)
            case ast.Return():
                self._return(node.value and evaluator.value(node.value))
            case ast.Raise(exc=ast.expr() as error):
                raise_statement(evaluator, error, node.cause)
            case ast.Assert():
                if __debug__:
                    fail = partial(raise_exception, evaluator, AssertionError, [node.msg] if node.msg else [])
                    self.control.branch(negation(self._test(node.test)), (), fail, lambda: None)
            case ast.FunctionDef(decorator_list=[]):
                evaluator.bind(node.name, evaluator.closure(node))
            case ast.Delete() if all(isinstance(target, ast.Name) for target in node.targets):
                for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
                    evaluator.lookup(name)
                    evaluator.bind(name, v.UNBOUND)
            case ast.With() if all(map(self._only_silences_warnings, node.items)):
                self.run(node.body)
            case ast.Import():
                for alias in node.names:
                    module, package = evaluator.inputs.module(alias.name), alias.name.partition(".")[0]
                    evaluator.bind(
                        alias.asname or package, module if alias.asname else evaluator.inputs.module(package)
                    )
            case ast.ImportFrom(module=str(name), level=0):
                for alias in node.names:
                    self._import_member(evaluator.inputs.module(name), alias)
            case ast.Global() if self.frame.parent is None:
                pass
            case ast.Pass() | ast.Nonlocal():
                pass
            case _:
                keyword = ast.unparse(node).split()[0].rstrip(":")
                raise UnsupportedError(f"this `{keyword}` statement", "move it into a function that calls this one")

    def _import_member(self, module: Value, alias: ast.alias) -> None:
        if v.is_known(module) and not hasattr(module, alias.name):
            raise UnsupportedError(f"importing {alias.name} for the first time", "import it at the top of the file")
        self.evaluator.bind(alias.asname or alias.name, self.evaluator.attribute(alias.name, module))

    def _test(self, node: ast.expr) -> Expr:
        condition = self.evaluator.condition(node)
        self.b.pending.clear()
        return condition

    def _augment(self, node: ast.AugAssign) -> None:
        b, evaluator, target = self.b, self.evaluator, node.target

        def updated(old: Value) -> Value:
            value = evaluator.value(node.value)
            if isinstance(old, dict) or (isinstance(old, list) and isinstance(value, (ArrayValue, np.generic))):
                raise UnsupportedError(f"this in-place operator on {v.describe(old)}", "call `update` or `extend`")
            if isinstance(value, tuple):  # A list may keep its members.
                value = settled(b, value)
            return operators.operate_in_place(b, operators.OPERATORS[type(node.op)], old, value)

        if isinstance(target, ast.Subscript):
            owner, key = evaluator.value(target.value), evaluator.value(target.slice)
            if isinstance(key, tuple) or (isinstance(key, ArrayValue) and key.dtype.kind != "b"):
                key = settled(b, key)
            old = evaluator.item(owner, key)
            is_part = _is_part_of(old, owner)
            if (new := updated(old)) is not old or not is_part:
                evaluator.store(owner, key, new)
        elif isinstance(target, ast.Attribute):
            owner = evaluator.value(target.value)
            old = distribute(b, partial(evaluator.attribute, target.attr), owner)
            new = updated(old)
            if not (new is old and isinstance(old, ArrayValue) and members.is_plain_storage(owner, target.attr)):
                members.set_attribute(b, owner, target.attr, new)
        else:
            evaluator.assign(target, updated(evaluator.value(target)))

    def _return(self, value: Value) -> None:
        if self._finish:
            self._finish(value)
        self.frame.variables[RESULT] = settled(self.b, value, "result")
        self.control.jump(self.frame.on_return)

    def _only_silences_warnings(self, item: ast.withitem) -> bool:
        call = item.context_expr
        if item.optional_vars or not isinstance(call, ast.Call) or self.evaluator.value(call.func) is not np.errstate:
            return False
        return all(self.evaluator.value(keyword.value) in ("ignore", "warn") for keyword in call.keywords)

    # Loops

    def _loop(self, node: ast.For | ast.While) -> None:
        frame, liveness = self.frame, self.frame.liveness
        outer = frame.on_break

        def whole(end: Target) -> None:
            frame.on_break = end
            try:
                self._for(node) if isinstance(node, ast.For) else self._while(node)
            finally:
                frame.on_break = outer
            self.run(node.orelse)

        self.control.block("loop", liveness.after[node], whole)

    def _trip(self, node: ast.For | ast.While) -> None:
        frame, outer = self.frame, self.frame.on_continue

        def body(end: Target) -> None:
            frame.on_continue = end
            try:
                self.run(node.body)
            finally:
                frame.on_continue = outer

        self.control.block("trip", frame.liveness.carried[node] | frame.liveness.on_exhaustion[node], body)
        self._locate(node)

    def _for(self, node: ast.For) -> None:
        b, liveness = self.b, self.frame.liveness
        earlier = len(b.iterated)
        items = items_of(b, self.evaluator.value(node.iter))
        containers = b.iterated[earlier:]
        b.pending.clear()

        def trip(position: Index) -> None:
            self._locate(node)
            self.evaluator.assign(node.target, items.item(position))
            self._trip(node)

        failure = None
        if not items.unroll and not (items.length.is_constant and items.length.offset <= 1):
            hint, live = getattr(node.target, "id", "k"), (liveness.carried[node], liveness.on_exhaustion[node])
            loop = partial(self.control.counted_loop, hint, items.length, items.regroup, *live, trip)
            if not (failure := self.control.attempt(loop)):
                return
        length = fixed_length(b, items, _MOST_TRIPS_UNROLLED) if failure else fixed_length(b, items)
        if length is None:
            raise failure or UnsupportedError("a long loop over a list or tuple", "use a NumPy array")
        for position in range(length):
            trip(as_index(position))
        for container, size in containers:
            require_unchanged(container, size)

    def _while(self, node: ast.While) -> None:
        control, liveness = self.control, self.frame.liveness

        def repeat(end: Target) -> None:
            def trip() -> None:
                self._locate(node)
                control.branch(negation(self._test(node.test)), (), partial(control.jump, end), lambda: None)
                self._trip(node)

            control.endless_loop(liveness.carried[node], trip)

        control.block("exhausted", liveness.on_exhaustion[node], repeat)


def _is_part_of(item: Value, owner: Value) -> bool:
    """Whether updating the item in place updates its owner, which a copy made by an index array does not."""
    if not isinstance(item, ArrayValue) or item.memlet is None:
        return False
    if isinstance(owner, ArrayValue):
        return owner.memlet is not None and owner.memlet.container == item.memlet.container
    return isinstance(owner, (list, dict))
