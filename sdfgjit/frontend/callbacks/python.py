"""Has Python do what a node does, with the values that the tracer has for its operands."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from types import BuiltinMethodType, CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.boxing import Boxer, fill_cell
from sdfgjit.frontend.callbacks.effects import (
    ARBITRARY,
    Effects,
    Operation,
    effects_of,
    has_no_hooks,
    iteration_effects,
)
from sdfgjit.frontend.callbacks.emission import Request
from sdfgjit.frontend.callbacks.fragments import read_at_once, strict_parts, with_operands
from sdfgjit.frontend.callbacks.known import GENERATORS, behaviour_of, is_plain_class
from sdfgjit.frontend.callbacks.prediction import certain_type, likely_type
from sdfgjit.frontend.callbacks.resources import has_finalizer, hint_for_resource, makes_finalized
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Closure
from sdfgjit.frontend.core.registry import Depth, Entry, Use
from sdfgjit.frontend.core.retracing import Refusal, Retrace, Treatment
from sdfgjit.frontend.core.types import (
    ANYTHING,
    EXHAUSTED,
    ITEM,
    NOTHING,
    NumberKind,
    ObjectKind,
    TupleKind,
    Type,
    constant_kind,
    only,
)
from sdfgjit.frontend.core.values import Opaque, Value
from sdfgjit.frontend.syntax import trees

if TYPE_CHECKING:
    from sdfgjit.frontend.interpreter.expressions import Evaluator

# These look at their caller's variables, which compiled code does not have.
_INTROSPECTIVE = set("_getframe breakpoint currentframe dir eval evaluate exec locals query set_trace vars".split())
# These change an array's header, which compiled code has its own copy of.
_RESHAPING = {"resize", "setfield", "setflags", "dtype", "shape", "strides", "writeable"}
_PRIVATE = Effects(Use.KEPT, gives_own=True)


class Python:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._b, self._frame = evaluator, evaluator.b, evaluator.frame

    def run(
        self,
        node: ast.expr | ast.stmt,
        name: str | None = None,
        effects: Effects | None = None,
        likely: Type | None = None,
        is_separate: bool = False,
    ) -> Value:
        """The value of an expression; a statement gives None. A call that `is_separate` is compiled by itself."""
        frame = self._frame
        self._require_permission(node)
        if isinstance(node, ast.Call):
            self._evaluate_callee(node)
        is_method = isinstance(node, ast.Call) and node.func not in frame.operands
        parts = list(strict_parts(node))
        if isinstance(node, ast.Call) and not is_method:
            parts[0] = node.func
        parts += (
            [part for part in getattr(node, "args", ())[:1] if part in frame.operands]
            if isinstance(node, ast.Call)
            else []
        )
        operands = self._operands(node, parts)
        left = with_operands(node, operands, lambda _: ast.Constant(None))
        has_code = any(isinstance(part, _CODE) for part in ast.walk(left)) and not isinstance(node, ast.Name)
        operation = Operation(node, operands, *_callee(node, operands), has_code, self._b.has_hint(Treatment.ALIASES))
        _require_plain(operation, left)
        self._note(operation)
        if operation.function is print and self._evaluator.inputs.has_users_stdout():
            effects = ARBITRARY
        is_unseen = any(getattr(part, "is_unseen", False) for each in operands.values() for part in v.within(each))
        is_ignored = isinstance(node, ast.stmt) or any(
            getattr(step, "value", 0) is node for step in frame.todo[:1] if isinstance(step, ast.Expr)
        )
        is_lowered = not isinstance(node, ast.Call) or is_method or self._evaluator.call.is_lowered(operands[node.func])
        request = Request(
            "" if is_unseen and is_lowered else _name(node) if name is None else name,
            node,
            partial(self._code, node, operands, trees.mentioned(left), is_separate),
            effects or effects_of(operation),
            NOTHING if is_ignored else certain_type(operation),
            lambda: likely or likely_type(self._b, operation),
            tuple(map(_signature, operands.values())),
            is_unseen=is_unseen,
            temporaries={id(each) for part in parts for each in _temporaries(part, operands[part])},
        )
        result = self._evaluator.emitter.emit(frame, request)
        if isinstance(node, ast.Call) and isinstance(result, Opaque) and has_finalizer(result.kind):
            self._let_die_in_time(node)
        return result

    def run_whole(self, node: ast.expr | ast.stmt) -> Value:
        """The value of an expression, of which the tracer evaluates no part."""
        _require_plain(operation := Operation(node, {}, has_code=True), node)
        code = partial(self._code, node, {}, trees.mentioned(node), False)
        request = Request(_name(node), node, code, ARBITRARY, certain_type(operation))
        return self._evaluator.emitter.emit(self._frame, request)

    def _operands(self, node: ast.AST, parts: Sequence[ast.expr]) -> dict[ast.AST, Value]:
        """The values of the parts. One that Python would read at once must not be changed by those after it."""
        operands: dict[ast.AST, Value] = {}
        early = read_at_once(node)
        try:
            for part in parts:
                operands[part] = self._evaluator.operand(part)
                if part in early and not all(map(_is_immutable, v.within(operands[part]))):
                    assert isinstance(node, (ast.expr, ast.stmt))
                    self._b.changes.forbidden.setdefault(
                        node, (self._b.now(), Retrace((Treatment.WHOLE, self._frame.site(node))))
                    )
        finally:
            self._b.changes.forbidden.pop(node, None)
        return operands

    def _note(self, operation: Operation) -> None:
        """Tell the trace what it relies on, or has to do, for the operation's entry to hold."""
        node, inputs = operation.node, self._evaluator.inputs
        if isinstance(node, ast.Call) and behaviour_of(operation.function):
            self._pin(operation.operands.get(node.func))
        if operation.changes_outside and v.class_of(operation.subject) is list:
            inputs.changes_lists = True
        if operation.behaviour.gives_resource or makes_finalized(operation.function):
            self._let_die_in_time(node, is_generator=inspect.isgeneratorfunction(operation.function))
        steps = (step for frame in self._frame.callers for step in frame.path)
        if operation.function is np.seterr and any(isinstance(step, ast.With) for step in steps):
            raise Refusal("`np.seterr` inside `np.errstate`", "give its settings to `np.errstate`")

    def _let_die_in_time(self, call: ast.AST, is_generator: bool = False) -> None:
        if (
            retrace_hint := hint_for_resource(self._frame, call, is_generator)
        ) and retrace_hint not in self._b.retrace_hints:
            raise Retrace(retrace_hint)

    def certain(self, like: ast.AST, value: Value, kind: Type, effects: Effects = _PRIVATE) -> Value:
        """A step of our own, which `explain` does not count as a callback. `value` is boxed to give the result."""
        node = trees.located(ast.Constant(None), like)
        self._require_permission(node)
        return self._evaluator.emitter.emit(
            self._frame, Request("", node, lambda boxer: boxer.box(value), effects, kind)
        )

    def truth(self, node: ast.expr, value: Value) -> Value:
        """The truth of the node's value. If that has hooks, only its truth may be wanted of the node."""
        self._require_permission(node)
        effects = Effects(Use.CONSUMED) if has_no_hooks(value, Depth.TOP) else ARBITRARY
        is_true = v.Construction(bool, (value,))
        request = Request("", node, lambda boxer: boxer.box(is_true), effects, only(NumberKind(bool)))
        return self._evaluator.emitter.emit(self._frame, request)

    def as_object(self, node: ast.expr | ast.stmt, value: Value) -> Value:
        """A list, dict, iterator or function that has just been made, as a Python object."""
        kind = v.class_of(value) if isinstance(value, (list, dict)) else None
        made = only(ObjectKind(kind))
        request = Request("", node, lambda boxer: boxer.box(value), _PRIVATE, made, temporaries=[id(value)])
        return self._evaluator.emitter.emit(self._frame, request)

    def new_cell(self, value: Value) -> Value:
        cell = v.Construction(fill_cell, (v.Construction(CellType, ()), value))
        return self.certain(self._frame.definition, cell, only(ObjectKind(CellType)))

    def set_cell(self, like: ast.AST, cell: Opaque, value: Value) -> None:
        effects = Effects(Use.KEPT, is_visible=not cell.is_own)
        self.certain(like, v.Construction(fill_cell, (cell, value)), NOTHING, effects)

    def unpacked(
        self, target: ast.Tuple | ast.List, value: Value, star: int | None, later: Sequence[ast.stmt]
    ) -> Sequence[Value]:
        """A member of the object for each target; the one at `star` gets a list."""
        count = len(target.elts)
        node = trees.located(ast.Starred(trees.given(value), ast.Load()), target)
        self._frame.todo = [trees.located(ast.Assign([target], node), target), *later]
        self._require_permission(node)
        item = getattr(value, "hints", {}).get(ITEM)
        request = Request(
            "",
            node,
            lambda boxer: boxer.call(partial(_unpack, count, star), boxer.box(value)),
            iteration_effects(value, Use.READ),
            likely=lambda: only(TupleKind(tuple, (item,) * count)) if item and star is None else None,
            awaited=lambda result: v.Construction(_flattened, (result, star)),
            is_unseen=getattr(value, "is_unseen", False),
        )
        result = self._evaluator.emitter.emit(self._frame, request)
        return result if isinstance(result, tuple) else (result,) * count  # Only in a preview.

    def iterator(self, loop: ast.For, iterable: Value) -> tuple[Value, Effects]:
        """An iterator over the value, and the effects of asking it for an item."""
        self._require_permission(loop)
        effects = iteration_effects(iterable, Use.KEPT)
        request = Request(
            "",
            loop.iter,
            lambda boxer: boxer.box(v.Construction(iter, (iterable,))),
            effects,
            ANYTHING,
            awaited=rest_of_iterator,
        )
        made = self._evaluator.emitter.emit(self._frame, request)
        hints, is_unseen = getattr(iterable, "hints", {}), getattr(iterable, "is_unseen", False)
        return replace(made, hints=hints, is_unseen=is_unseen), effects

    def next_item(self, loop: ast.For, iterator: Opaque, effects: Effects) -> Value:
        """The next item, or `EXHAUSTED`."""
        node = trees.located(ast.Starred(trees.given(iterator), ast.Load()), loop)
        self._frame.todo = [trees.changed(loop, iter=node)]
        request = Request(
            "" if iterator.is_unseen else f"for ... in {_name(loop.iter)}",
            node,
            lambda boxer: boxer.box(v.Construction(next, (iterator, EXHAUSTED))),
            effects,
            likely=lambda: iterator.hints.get(ITEM),
            possible=only(constant_kind(EXHAUSTED)),
            awaited=lambda item: v.Construction(_pushed_back, (item, iterator)),
            is_unseen=iterator.is_unseen,
        )
        return self._evaluator.emitter.emit(self._frame, request)

    def _evaluate_callee(self, node: ast.Call) -> None:
        """A method that only Python can look up is looked up in the same visit as it is called."""
        callee, evaluator = node.func, self._evaluator
        if not isinstance(callee, ast.Attribute) or (
            callee not in self._frame.operands
            and evaluator.lowers_attribute(evaluator.operand(callee.value), callee.attr)
        ):
            evaluator.operand(callee)

    def _require_permission(self, node: ast.AST) -> None:
        if not self._evaluator.call.may_call_back(self._frame):
            raise UnsupportedError(f"a library's own use of `{_name(node)}`", v.MOVE_IT_OUT)

    def _pin(self, function: Value) -> None:
        """A function's entry holds for that very function. The type of its owner tells a built-in method."""
        function = function.function if isinstance(function, v.Method) else function
        if isinstance(function, v.Foreign) and not isinstance(function.value, BuiltinMethodType):
            self._evaluator.inputs.pin(function)

    def _code(
        self,
        node: ast.expr | ast.stmt,
        operands: Mapping[ast.AST, Value],
        names: set[str],
        is_separate: bool,
        boxer: Boxer,
    ) -> ast.expr | ast.stmt:
        frame = self._frame
        if is_separate:
            assert isinstance(node, ast.Call)
            runner = trees.given(self._evaluator.emitter.feedback.run_separately)
            node = trees.changed(node, func=trees.located(runner, node), args=[node.func, *node.args])
        if not any(map(frame.encloses, names)):
            return with_operands(node, operands, boxer.box)
        # It uses variables of its own accord, so it becomes a nested function.
        values: dict[str, Value] = {}

        def parameter(value: Value) -> ast.expr:
            values[name := f".part{len(values)}"] = value
            return trees.load(name)

        code = with_operands(node, operands, parameter)
        body = code if isinstance(code, ast.stmt) else ast.Return(code)
        definition = trees.function_definition(getattr(frame.definition, "name", "<lambda>"), values, [body], node)
        return trees.call(boxer.box(Closure(definition, frame, {}, 0)), *map(boxer.box, values.values()))


_CODE = (ast.Name, ast.Lambda, ast.comprehension, ast.Import, ast.ImportFrom)


def _callee(node: ast.AST, operands: Mapping[ast.AST, Value]) -> tuple[Any, Value]:
    """The function that a call reaches, if that is known, and for a method its owner."""
    if not isinstance(node, ast.Call):
        return None, None
    if node.func not in operands:
        assert isinstance(node.func, ast.Attribute)
        return _method(operands[node.func.value], node.func.attr)
    match operands[node.func]:
        case v.Foreign(value=BuiltinMethodType() as method) if type(method.__self__) in GENERATORS:
            return _method(Opaque("", type(method.__self__)), method.__name__)
        case v.Foreign(value=function):
            return function, None
        case v.Method(owner=owner, function=Entry(name=name)):
            return _method(owner, name.rpartition(".")[2])
        case v.Method(owner=owner, function=function):
            return function.value if isinstance(function, v.Foreign) else function, owner
        case function if v.is_known(function):
            owner = getattr(function, "__self__", None)
            return _method(owner, function.__name__) if type(owner) is str else (function, None)
    return None, None


def _method(owner: Value, name: str) -> tuple[Any, Value]:
    """A method as the owner's class holds it. What a module or a class holds may be another by the time of the call."""
    kind = v.class_of(owner)
    if kind is None or issubclass(kind, (ModuleType, type)):
        return None, owner
    return inspect.getattr_static(kind, name, None), owner


def _is_immutable(value: Value) -> bool:
    return isinstance(value, tuple) or is_plain_class(v.class_of(value))


def _temporaries(node: ast.AST, value: Value) -> Iterator[Value]:
    """The containers and functions that are written out in an operand. They have no name, so a copy will do."""
    match node:
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
            is_spread = any(isinstance(part, ast.Starred) for part in parts) or None in getattr(node, "keys", ())
            is_parallel = not is_spread and len(parts) == len(v.members(value))
            for part, member in zip(parts, v.members(value), strict=True) if is_parallel else ():
                yield from _temporaries(part, member)
        case ast.ListComp(elt=part) | ast.DictComp(value=part):
            yield from (each for member in v.members(value) for each in _temporaries(part, member))
        case ast.Lambda():
            pass
        case _:
            return
    yield value


def _require_plain(operation: Operation, left: ast.AST) -> None:
    node = operation.node
    if any(isinstance(part, (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)) for part in ast.walk(left)):
        raise UnsupportedError("`:=` in a part of an expression that may not run", "assign beforehand")
    calls = [part for part in ast.walk(left) if isinstance(part, ast.Call)]
    names = {getattr(part.func, "id", None) or getattr(part.func, "attr", None) for part in calls}
    if isinstance(node, ast.Call) and not (node.args and operation.name in ("vars", "dir")):
        names.add(operation.name)
    if found := names & _INTROSPECTIVE:
        raise UnsupportedError(f"a call to {found.pop()}, which looks at local variables", v.MOVE_IT_OUT)
    is_array = isinstance(operation.owner, v.ArrayValue) and operation.name in _RESHAPING
    match node:
        case ast.Assign(targets=[ast.Attribute(value=owner, attr=name)]) if name in _RESHAPING:
            is_array = name == "writeable" or any(
                isinstance(x, v.ArrayValue) for x in v.within(operation.operands[owner])
            )
    if is_array:
        raise Refusal("changing an array's shape, dtype or flags in place", "make a new array or view")


def _name(node: ast.AST) -> str:
    def shown(part: ast.AST) -> ast.AST | None:
        return ast.Name(getattr(part.given, "__name__", "..."), ast.Load()) if isinstance(part, trees.Given) else None

    if isinstance(node, ast.JoinedStr):
        return "f-string"
    text = ast.unparse(trees.rewritten(node.func if isinstance(node, ast.Call) else node, shown))
    return text if len(text) <= 60 else text[:57] + "..."


def _signature(value: Value) -> Any:
    """As much of an operand as the type of a result usually depends on."""
    match value:
        case v.ArrayValue():
            return value.dtype, value.ndim
        case Opaque():
            return value.kind
        case v.Foreign(value=thing):
            if isinstance(thing, FunctionType):
                return thing.__code__
            return id(thing) if isinstance(thing, type) else type(thing)
        case v.Choice():
            return tuple(_signature(member) for _, member in value.alternatives)
        case tuple():
            return tuple(map(_signature, value))
        case list() | dict():
            return list if isinstance(value, list) else dict
    if v.is_number(value):
        return value if type(value) is bool else v.kind_of(value)
    return value if isinstance(value, (str, np.dtype, type, np.ufunc)) or inspect.isroutine(value) else type(value)


def _unpack(count: int, star: int | None, iterable: Any) -> tuple[Any, ...]:
    members = tuple(islice(iterable, count + 1 if star is None else None))
    if star is None and len(members) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(members) < (least := count - (star is not None)):
        raise ValueError(f"not enough values to unpack (expected {least}, got {len(members)})")
    if star is None:
        return members
    end = star + len(members) - least
    return *members[:star], list(members[star:end]), *members[end:]


def _flattened(members: tuple[Any, ...], star: int | None) -> tuple[Any, ...]:
    return members if star is None else (*members[:star], *members[star], *members[star + 1 :])


def rest_of_iterator(iterator: Value) -> Value:
    """The items that are left, for a loop that must not call the iterator's `__iter__` again."""
    return v.Construction(_remaining, (iterator,), is_made_on_leaving=True)


def _remaining(iterator: Any) -> Any:
    return map(next, repeat(iterator))


def _pushed_back(item: Any, iterator: Any) -> Any:
    return () if item is EXHAUSTED else chain((item,), _remaining(iterator))
