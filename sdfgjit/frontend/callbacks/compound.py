"""The code with which a compound statement runs in Python: a nested function that reports what it has done.

The report is a tuple of tuples: one for each kind of jump, and then one for each output variable. A member is empty if
that jump was not taken, or that variable is unbound.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from sdfgjit.frontend.callbacks.demand import untyped
from sdfgjit.frontend.callbacks.lifetimes import Held, is_temporary, may_finalize, objects_in
from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.core.types import NOTHING, TupleKind, Type, only, type_of
from sdfgjit.frontend.core.values import ArrayValue, Construction, Value, is_number
from sdfgjit.frontend.python.likely_types import likely_type_of
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import assigned, bound, callee_name, own_nodes
from sdfgjit.frontend.syntax.trees import tuple_of
from sdfgjit.frontend.syntax.walking import walk

_JUMPS = ast.Break, ast.Continue, ast.Return
# These look at their caller's variables, of which the nested function has only some.
_INTROSPECTIVE = set("_getframe breakpoint currentframe eval evaluate exec locals query set_trace".split())
_WITHOUT_ARGUMENTS = "dir", "vars"
S = TypeVar("S", bound=ast.stmt)
_OPERATIONS = ast.AugAssign, ast.BinOp, ast.Call, ast.Compare, ast.UnaryOp
_EMPTY = only(TupleKind(tuple, ()))


def can_run_in_python(frame: Frame, node: ast.stmt) -> bool:
    """Whether the statement means the same in a nested function."""
    if isinstance(node, (ast.For, ast.While)):  # Compiled code would hold what it drops until the loop ends.
        dropped = assigned(node).union(filter(is_temporary, trees.mentioned(node)))
        if any(map(may_finalize, objects_in(tuple(map(frame.variables.get, dropped))))):
            return False
    parts = walk(node)
    for call in (part for part in parts if isinstance(part, ast.Call)):
        if callee_name(call) in _INTROSPECTIVE or (callee_name(call) in _WITHOUT_ARGUMENTS and not call.args):
            return False
    return not trees.contains(parts, trees.Given) and not (frame.parent and trees.contains(parts, ast.Global))


def is_epilogue(statement: ast.stmt) -> bool:
    """Whether the statement only acts on a report, here or in a continuation."""
    return hasattr(statement, "is_epilogue")


def _of_epilogue(statement: S) -> S:
    return trees.changed(statement, is_epilogue=True)


@dataclass(eq=False)
class CompoundFunction(Closure):
    """The nested function of a compound statement, with the likely type of its report."""

    report: Type | None = None
    has_outputs: bool = False
    operations: int = 0
    # So many outputs, the last ones, only keep objects alive.
    held_count: int = 0

    def for_continuation(self, report: Value) -> Value:
        """The report as a continuation's argument, which is not specialized on what it only keeps alive."""
        return Construction(_hiding, (report, self.held_count)) if self.held_count else report


class Compound:
    """A statement, as a call of a nested function and the statements that act on its report."""

    def __init__(self, frame: Frame, node: ast.stmt, code: ast.stmt, constants: Mapping[str, Value]) -> None:
        """Python will run `code`, which does what the node does, and has the `constants` as further variables."""
        self._frame, self._node = frame, node
        self._assigned, parts = bound(node) & frame.liveness.local, own_nodes(node)
        self._deleted = trees.variables(parts, ast.Del) | {x.name for x in parts if isinstance(x, ast.ExceptHandler)}
        self._jumps: set[type] = set()
        outer = sorted(bound(node) & frame.liveness.outer)
        declarations = [(ast.Nonlocal if frame.encloses(name) else ast.Global)([name]) for name in outer]
        inner = self._definition([*declarations, *_reporting(code, self._jumps), ast.Return(_jump(None))])
        # The variables that the code after the statement, or at the target of one of its jumps, may read.
        needed = self._assigned if self._jumps - {ast.Return} else self._assigned & frame.liveness.after[node]
        # The others may still keep an object alive. They come back in a list, so that their types do not matter.
        self._held = sorted(self._assigned & possible_holders(node) - needed)
        self.outputs = [*sorted(needed), *self._held]
        definition = trees.changed(self._with_outputs(inner), args=trees.parameters(constants))
        function = CompoundFunction(trees.located(definition, node), frame, dict(constants))
        function.report = self._likely_report()
        function.has_outputs, function.operations = bool(needed), _count_operations(node)
        function.held_count = len(self._held)
        self.call = trees.located(trees.call(trees.given(function)), node)

    def epilogue(self, report: ast.expr) -> list[ast.stmt]:
        """The statements that do in the function what the report says."""

        def content(position: int) -> ast.expr:
            return trees.item(trees.item(report, position), 0)

        def step(position: int, action: ast.stmt, otherwise: Sequence[ast.stmt] = ()) -> ast.stmt:
            test = trees.item(report, position)
            return _of_epilogue(ast.If(test, [_of_epilogue(action)], list(map(_of_epilogue, otherwise))))

        steps = []
        for k, name in enumerate(self.outputs, len(_JUMPS)):
            steps.append(step(k, trees.store(name, content(k)), trees.unbinding(name) if name in self._deleted else ()))
        possible = ast.Break(), ast.Continue(), ast.Return(content(_JUMPS.index(ast.Return)))
        steps += [step(k, jump) for k, jump in enumerate(possible) if type(jump) in self._jumps]
        return [trees.located(each, self._node) for each in steps or [_of_epilogue(ast.Expr(report))]]

    def _likely_report(self) -> Type | None:
        """The type that the report probably has, or None if the source gives no clue to one of its members."""
        returned = [part.value or ast.Constant(None) for part in own_nodes(self._node) if isinstance(part, ast.Return)]
        carried = [NOTHING, NOTHING, _common_type(returned, len(returned))]
        outputs = [untyped() if name in self._held else self._likely_output(name) for name in self.outputs]
        members = []
        for kind, content in zip(_JUMPS, carried, strict=True):
            members.append((content and _EMPTY.join(_tuple_type(content))) if kind in self._jumps else _EMPTY)
        members += [output and _tuple_type(output) for output in outputs]
        return _tuple_type(*filter(None, members)) if all(members) else None

    def _likely_output(self, name: str) -> Type | None:
        """The type of a variable's present value, or else of the constant that the statement may give it."""
        stores = (part for part in own_nodes(self._node) if isinstance(part, ast.Assign))
        values = [store.value for store in stores if name in (getattr(target, "id", None) for target in store.targets)]
        present = self._frame.variables.get(name)
        # A sum often starts from an integer, whatever its terms are.
        if isinstance(present, ArrayValue) or (is_number(present) and type(present) is not int):
            return likely_type_of(present)
        return _common_type(values, 1)

    def _definition(self, body: Sequence[ast.stmt]) -> ast.FunctionDef:
        """A function that shares the variables which the statement assigns."""
        declarations = [ast.Nonlocal([name]) for name in sorted(self._assigned)]
        return trees.function_definition(self._frame.name, [], [*declarations, *body], self._node)

    def _with_outputs(self, inner: ast.FunctionDef) -> ast.FunctionDef:
        """A function that calls `inner`, and adds the outputs to its report."""
        body: list[ast.stmt] = [trees.changed(inner, name=trees.STATEMENT)]
        body.append(trees.store(".jump", trees.call(trees.load(trees.STATEMENT))))
        for name in self.outputs:
            missing = ast.ExceptHandler(None, None, [trees.store(f".{name}.out", tuple_of())])
            value = ast.List([trees.load(name)], ast.Load()) if name in self._held else trees.load(name)
            body.append(ast.Try([trees.store(f".{name}.out", tuple_of(value))], [missing], [], []))
        outputs = tuple_of(*(trees.load(f".{name}.out") for name in self.outputs))
        return self._definition([*body, ast.Return(ast.BinOp(trees.load(".jump"), ast.Add(), outputs))])


def reads_report(statement: ast.stmt) -> bool:
    """Whether the statement is a step of an epilogue, which has the report as a traced value in it."""
    return is_epilogue(statement) and trees.contains(walk(statement), trees.Given)


def _hiding(report: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """At run time: the report, with a `Held` for each of its last outputs."""
    return *report[:-count], *(output and (Held(*output[0]),) for output in report[-count:])


def _count_operations(node: ast.stmt) -> int:
    """The number of operators and calls in the statement, outside its handlers of exceptions."""
    usual = trees.changed(node, handlers=[]) if isinstance(node, ast.Try) else node
    return sum(isinstance(part, _OPERATIONS) for part in own_nodes(usual))


def _common_type(values: Sequence[ast.expr], least: int) -> Type | None:
    """The type of the constants among the expressions, if there are at least so many of them."""
    found = [type_of(value.value) for value in values if isinstance(value, ast.Constant)]
    return reduce(Type.join, found) if found and len(found) >= least else None


def _tuple_type(*members: Type) -> Type:
    return only(TupleKind(tuple, members))


def possible_holders(*statements: ast.stmt) -> frozenset[str]:
    """The variables that the statements may give an object with no other owner: all but counters and arithmetic."""
    found: frozenset[str] = frozenset()
    for step in own_nodes(*statements):
        match step:
            case ast.Assign(value=ast.BinOp() | ast.Compare() | ast.Constant() | ast.UnaryOp()):
                pass
            case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
                pass
            case ast.Assign(targets=targets):
                found |= assigned(*targets)
            case ast.For(target=target) | ast.withitem(optional_vars=ast.expr() as target):
                found |= assigned(target)
            case ast.NamedExpr(target=ast.Name(id=name)) | ast.Name(id=name, ctx=ast.Del()):
                found |= {name}
    return found


def _reporting(node: ast.stmt, jumps: set[type]) -> list[ast.stmt]:
    """A copy of the statement with a `return` for each jump out of it, whose kinds are added to `jumps`."""

    def replacement(jump: ast.stmt) -> list[ast.stmt]:
        jumps.add(type(jump))
        return [ast.Return(_jump(jump))]

    return trees.with_jumps(trees.without_declarations(node), replacement)


def _jump(taken: ast.AST | None) -> ast.expr:
    """The first part of a report: a tuple for each kind of jump, which is empty unless it is the one taken."""
    value = trees.rewritten(getattr(taken, "value", None) or ast.Constant(None))
    return tuple_of(*(tuple_of(value) if isinstance(taken, kind) else tuple_of() for kind in _JUMPS))
