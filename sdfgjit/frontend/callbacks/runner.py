"""Has Python do what a node does, with the values that the tracer has for its operands."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from types import BuiltinMethodType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.watched_state import WatchedState
from sdfgjit.frontend.callbacks import callees
from sdfgjit.frontend.callbacks.boxing import Boxer, fill_cell
from sdfgjit.frontend.callbacks.compound import CompoundFunction
from sdfgjit.frontend.callbacks.demand import sufficient_type
from sdfgjit.frontend.callbacks.effects import (
    ARBITRARY,
    Effects,
    Operation,
    arguments_of,
    effects_of,
    has_no_hooks,
    iteration_effects,
)
from sdfgjit.frontend.callbacks.emission import Emitter, Request
from sdfgjit.frontend.callbacks.fragments import Operands, read_at_once, strict_parts, with_operands
from sdfgjit.frontend.callbacks.inplace import plans
from sdfgjit.frontend.callbacks.inplace.iterators import ReadingChain, only_reads
from sdfgjit.frontend.callbacks.known import behaviour_of, is_plain_class, is_random_generator
from sdfgjit.frontend.callbacks.lifetimes import log_displaced, may_finalize, objects_in
from sdfgjit.frontend.callbacks.lookahead import is_hidden_class
from sdfgjit.frontend.callbacks.prediction import (
    certain_type,
    is_from_library,
    likely_iterated,
    likely_type,
    note_stored,
)
from sdfgjit.frontend.core import natives, types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Closure, Frame
from sdfgjit.frontend.core.registry import Action, Depth, Entry, Use
from sdfgjit.frontend.core.retracing import Refusal, Retrace, Treatment
from sdfgjit.frontend.core.scalars import has_truth, truth
from sdfgjit.frontend.core.values import Opaque, Value
from sdfgjit.frontend.python import members
from sdfgjit.frontend.python.likely_types import likely_type_of
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import callee_name
from sdfgjit.frontend.syntax.trees import Code
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.objects.shortcuts import Nesting, Step

# These look at their caller's variables, which compiled code does not have.
_INTROSPECTIVE = set("_getframe breakpoint currentframe dir eval evaluate exec locals query set_trace vars".split())
# These change an array's header, which compiled code has its own copy of.
_RESHAPING = {"resize", "setfield", "setflags", "dtype", "shape", "strides", "writeable"}
# A call of one of these needs a closer look than a callback gives it.
SPECIAL_NAMES = _INTROSPECTIVE | _RESHAPING | {"seterr"}
# These change a container without dropping a member.
_ADDING = {"add", "append", "extend", "iadd", "insert"}
# The kinds of node that do something of their own accord, with no operand from the tracer.
_CODE = (ast.Name, ast.Lambda, ast.comprehension, ast.Import, ast.ImportFrom)
# The effects of making an object that only this call has.
_PRIVATE = Effects(Use.KEPT, gives_own=True)


class PythonRunner:
    """Turns the nodes of one frame into callbacks. The interpreter calls on it for whatever is not lowered."""

    def __init__(self, emitter: Emitter, frame: Frame, operand: Callable[[ast.expr], Value]) -> None:
        """Serve one frame. `operand` gives the value of a part of the node at hand, and traces it if need be."""
        self.emitter, self.inputs, self.frame = emitter, emitter.inputs, frame
        self._b, self._operand = emitter.inputs.b, operand

    def run(
        self,
        node: Code,
        name: str | None = None,
        effects: Effects | None = None,
        likely: types.Type | None = None,
        is_separate: bool = False,
    ) -> Value:
        """The value of an expression, whose operands are traced and which Python then finishes; a statement gives None.

        `name` is what `explain` shows. `effects` and `likely` override what the registry says. A call that
        `is_separate` goes to a function that is compiled by itself.
        """
        b, frame = self._b, self.frame
        self._require_permission(node)
        operands = self._operands(node)
        rest = with_operands(node, operands, lambda _: ast.Constant(None))
        has_code = trees.contains(ast.walk(rest), *_CODE) and not isinstance(node, ast.Name)
        operation = Operation(node, operands, *_callee(node, operands), has_code, b.has_hint(Treatment.ALIASES))
        _require_plain(operation, rest)
        if isinstance(node, ast.Call) and operation.owner is None and (arguments := arguments_of(operation)):
            if (result := natives.lower(b, operation.function, *arguments)) is not NotImplemented:
                self._pin(operands[node.func])
                return result
        self._note(operation)
        if operation.function is print and self.inputs.has_users_stdout():
            effects = ARBITRARY
        # A node that is a callback only because an operand's type is not yet known is not reported as one.
        is_unseen = any(isinstance(part, Opaque) and part.is_unseen for part in v.within(tuple(operands.values())))
        has_callee = isinstance(node, ast.Call) and node.func in operands
        callee = operands[node.func] if isinstance(node, ast.Call) and has_callee else None
        if is_unseen and (not has_callee or callees.is_lowered(b, callee)):
            name = ""
        step = frame.todo[0] if frame.todo else None
        is_ignored = isinstance(node, ast.stmt) or (isinstance(step, ast.Expr) and step.value is node)
        is_report = isinstance(callee, CompoundFunction)
        request = Request(
            callback_name(node) if name is None else name,
            node,
            partial(self._code, node, operands, trees.mentioned(rest), is_separate),
            effects or effects_of(operation),
            types.NOTHING if is_ignored else certain_type(operation),
            lambda: likely or likely_type(b, frame, operation, self._hints),
            lambda: None if is_report else sufficient_type(frame, node, is_from_library(operation)),
            tuple(map(_signature, operands.values())),
            is_unseen=is_unseen,
            temporaries={id(each) for part, value in operands.items() for each in _temporaries(part, value)},
            plan=lambda: None if is_separate else self._plan(operation),
        )
        if isinstance(callee, CompoundFunction):
            request = request._replace(awaited=callee.for_continuation, operations=callee.operations)
        result = self.emitter.emit(frame, request)
        if isinstance(result, Opaque) and (operation.function is enumerate or operation.function is zip):
            self._note_nesting(result, operation)
        return result

    def _note_nesting(self, made: Opaque, call: Operation) -> None:
        """Record what an `enumerate` or a `zip` is made of, if it has iterators over lists all to itself."""
        assert isinstance(call.node, ast.Call)
        known, counts, inner = self.emitter.plain_iterators, call.function is enumerate, []
        for part in call.node.args[:1] if counts else call.node.args:
            given = call.operands.get(part)
            is_new = isinstance(part, ast.Call) and isinstance(given, Opaque) and given.kind in (enumerate, zip)
            found = known.get(_traits(given).container) if is_new else None
            inner.append(Nesting() if v.class_of(given) is list else found if found and found.inner else None)
        if all(inner):
            known[made.container] = Nesting(tuple(filter(None, inner)), counts)

    def _plan(self, operation: Operation) -> plans.Plan | None:
        """The operation's shortcut, if it has one. That holds only for this very function."""
        node, plan = operation.node, plans.plan_for(operation)
        if plan and isinstance(node, ast.Call) and isinstance(callee := operation.operands.get(node.func), v.Foreign):
            self.inputs.pin(callee)
        return plan

    def run_whole(self, node: Code) -> Value:
        """The value of an expression, of which the tracer evaluates no part."""
        operation = Operation(node, {}, has_code=True)
        _require_plain(operation, node)
        code = partial(self._code, node, {}, trees.mentioned(node), False)
        sufficient = partial(sufficient_type, self.frame, node, False)
        request = Request(callback_name(node), node, code, ARBITRARY, certain_type(operation), sufficient=sufficient)
        return self.emitter.emit(self.frame, request)

    def _operands(self, node: Code) -> dict[ast.AST, Value]:
        """The values of the parts that the node always evaluates.

        A part that Python would format or spread at once must not be changed by those after it. If it is, the next
        attempt runs the node whole.
        """
        b, frame, parts = self._b, self.frame, list(strict_parts(node))
        if isinstance(node, ast.Call):
            self._evaluate_callee(node)
            if node.func in frame.operands:
                parts[0] = node.func
            parts += [first for first in node.args[:1] if first in frame.operands]  # A generator, as a list.
        operands: dict[ast.AST, Value] = {}
        early = read_at_once(node)
        try:
            for part in parts:
                operands[part] = self._operand(part)
                if part in early and not all(map(_is_immutable, v.within(operands[part]))):
                    b.changes.forbidden.setdefault(node, (b.now(), Retrace((Treatment.WHOLE, frame.site(node)))))
        finally:
            b.changes.forbidden.pop(node, None)
        return operands

    def _note(self, operation: Operation) -> None:
        """Tell the trace what it relies on, or has to do, for the operation's behaviour to hold."""
        node, inputs = operation.node, self.inputs
        if isinstance(node, ast.Call) and behaviour_of(operation.function):
            self._pin(operation.operands.get(node.func))
        note_stored(self.emitter.stored_types, operation)
        if operation.changes_outside and v.class_of(operation.subject) is list:
            inputs.changes_lists = True
        if operation.behaviour.action is Action.CONTAINER and operation.name not in _ADDING:
            log_displaced(self._b, any(map(may_finalize, objects_in(operation.subject))))
        steps = (step for frame in self.frame.callers for step in frame.path)
        if operation.function is np.seterr and any(isinstance(step, ast.With) for step in steps):
            raise Refusal("`np.seterr` inside `np.errstate`", "give its settings to `np.errstate`")

    def _boxed(
        self, node: Code, value: Value, effects: Effects, certain: types.Type | None, name: str = "", **more: Any
    ) -> Any:
        """The result of a callback that only boxes a value, which may be a `Construction`."""
        self._require_permission(node)
        request = Request(name, node, lambda boxer: boxer.box(value), effects, certain, **more)
        return self.emitter.emit(self.frame, request)

    def certain(self, like: ast.AST, value: Value, kind: types.Type, effects: Effects = _PRIVATE) -> Any:
        """The result of boxing the value: a step of our own, which `explain` does not count as a callback."""
        self.emitter.program.polls |= isinstance(value, v.Construction) and value.function is WatchedState.poll
        plan = partial(plans.plan_of_watched_store, value)
        return self._boxed(trees.located(ast.Constant(None), like), value, effects, kind, plan=plan)

    def notice_changes(self, node: Code, value: Value) -> None:
        """Emit a callback that only checks outside state. If that has changed, the node has this value."""
        self._boxed(node, None, ARBITRARY, types.NOTHING, awaited=lambda _: value)

    def truth(self, node: ast.expr, value: Value) -> Expr:
        """The truth of the node's value, by a callback if need be. If it has hooks, only its truth may be wanted."""
        if not has_truth(value):
            effects = Effects(Use.CONSUMED) if has_no_hooks(value, Depth.TOP) else ARBITRARY
            plan = partial(plans.plan_of_truth, value)
            value = self._boxed(node, v.Construction(bool, (value,)), effects, types.instances_of(bool), plan=plan)
        return truth(self._b, value)

    def as_object(self, node: Code, value: Value) -> Any:
        """A list, dict, iterator or function that has just been made, as a Python object."""
        is_container = isinstance(value, (list, dict))
        kind = likely_type_of(value) if is_container else types.only(types.ObjectKind(v.class_of(value)))
        return self._boxed(
            node, value, _PRIVATE, kind, temporaries=[id(value)], plan=partial(plans.plan_of_object, value)
        )

    def new_cell(self, value: Value) -> Any:
        """A closure cell of Python's that holds the value."""
        cell = v.Construction(fill_cell, (v.Construction(CellType, ()), value))
        return self.certain(self.frame.definition, cell, types.instances_of(CellType))

    def set_cell(self, like: ast.AST, cell: Opaque, value: Value) -> None:
        """Store a value in a closure cell of Python's."""
        effects = Effects(Use.KEPT, is_visible=not cell.is_own)
        self.certain(like, v.Construction(fill_cell, (cell, value)), types.NOTHING, effects)

    def unpacked(self, target: ast.expr, value: Value, count: int, star: int | None, later: Sequence[ast.stmt]) -> Any:
        """A member of the object for each of `count` targets; the one at `star` gets a list."""
        node = trees.located(ast.Starred(trees.given(value), ast.Load()), target)
        self.frame.todo = [trees.located(ast.Assign([target], node), target), *later]
        traits = _traits(value)
        item, kind = self._hints(value).get(types.ITEM), v.class_of(value)
        result = self._boxed(
            node,
            v.Construction(partial(_unpack, count, star), (value,)),
            iteration_effects(value, Use.READ),
            None,
            likely=lambda: types.only(types.TupleKind(tuple, (item,) * count)) if item and star is None else None,
            sufficient=partial(sufficient_type, self.frame, node, kind is None or is_hidden_class(kind)),
            awaited=lambda members: v.Construction(_flattened, (members, star)),
            is_unseen=traits.is_unseen,
            plan=lambda: plans.plan_of_unpacking(value) if star is None else None,
        )
        return result if isinstance(result, tuple) else (result,) * count  # Only in a preview.

    def iterator(self, loop: ast.For, iterable: Value) -> tuple[Opaque, Effects]:
        """An iterator over the value, and the effects of asking it for an item."""
        effects, traits = iteration_effects(iterable, Use.KEPT), _traits(iterable)
        made = self._boxed(
            loop.iter,
            v.Construction(iter, (iterable,)),
            effects,
            types.ANYTHING,
            awaited=rest_of_iterator,
            plan=partial(plans.plan_of_iterator, iterable),
        )
        if plans.plan_of_iterator(iterable):
            known = self.emitter.plain_iterators
            known[made.container] = known.get(traits.container, Nesting())
        item = likely_iterated(iterable, self._hints(iterable))
        return replace(made, hints={types.ITEM: item} if item else {}, is_unseen=traits.is_unseen), effects

    def next_item(self, loop: ast.For, iterator: Opaque, effects: Effects) -> Any:
        """The next item, or `EXHAUSTED`."""
        node = trees.located(ast.Starred(trees.given(iterator), ast.Load()), loop)
        self.frame.todo = [trees.changed(loop, iter=node)]
        nesting = self.emitter.plain_iterators.get(iterator.container)
        return self._boxed(
            node,
            v.Construction(next, (iterator, types.EXHAUSTED)),
            effects,
            None,
            "" if iterator.is_unseen else f"for ... in {callback_name(loop.iter)}",
            likely=lambda: iterator.hints.get(types.ITEM),
            sufficient=partial(sufficient_type, self.frame, node, False),
            possible=types.only(types.constant_kind(types.EXHAUSTED)),
            awaited=lambda item: v.Construction(_pushed_back, (item, iterator)),
            is_unseen=iterator.is_unseen,
            plan=lambda: plans.Plan(Step.NEXT, None, (iterator, types.EXHAUSTED), nesting=nesting) if nesting else None,
        )

    def _hints(self, value: Value) -> Mapping[object, types.Type]:
        """The likely types of a Python object's members: those that it was seen with, or that it has been given."""
        if isinstance(value, v.Choice):
            return {key: hint for each in value.parts for key, hint in self._hints(each).items()}
        if isinstance(value, v.Foreign) and plans.is_sized(value):
            return types.hints_of(value.value)
        traits = _traits(value)
        return {**self.emitter.stored_types.get(traits.container, {}), **traits.hints}

    def _evaluate_callee(self, node: ast.Call) -> None:
        """Trace the callee, unless it is a method that only Python can look up. That is done in the same callback."""
        callee = node.func
        if isinstance(callee, ast.Attribute) and callee not in self.frame.operands:
            if not members.is_lowered(self.inputs, self.frame, self._operand(callee.value), callee.attr):
                return
        self._operand(callee)

    def _require_permission(self, node: ast.AST) -> None:
        """Refuse a callback in code that may have none, so that its whole call becomes one."""
        if not self.emitter.may_call_back(self.frame):
            raise v.unsupported(f"a library's own use of `{callback_name(node)}`")

    def _pin(self, function: Value) -> None:
        """Guard that later calls have this very function, since its behaviour holds for no other.

        A built-in method needs no such guard, because the type of its owner tells it.
        """
        function = function.function if isinstance(function, v.Method) else function
        if isinstance(function, v.Foreign) and not isinstance(function.value, BuiltinMethodType):
            self.inputs.pin(function)

    def _code(self, node: Code, operands: Operands, names: set[str], is_separate: bool, boxer: Boxer) -> Code:
        """The code of the callback: the node, with its operands boxed. `names` are the variables that it still uses."""
        frame = self.frame
        if is_separate:
            assert isinstance(node, ast.Call)
            runner = trees.given(self.emitter.feedback.run_separately)
            node = trees.changed(node, func=trees.located(runner, node), args=[node.func, *node.args])
        if not any(map(frame.encloses, names)):
            return with_operands(node, operands, boxer.box)
        # It uses variables of its own accord, so it becomes a nested function.
        values: dict[str, Value] = {}

        def parameter(value: Value) -> ast.expr:
            name = f".part{len(values)}"
            values[name] = value
            return trees.load(name)

        code = with_operands(node, operands, parameter)
        body = code if isinstance(code, ast.stmt) else ast.Return(code)
        definition = trees.function_definition(frame.name, values, [body], node)
        return trees.call(boxer.box(Closure(definition, frame)), *map(boxer.box, values.values()))


def _callee(node: ast.AST, operands: Operands) -> tuple[Any, Value]:
    """The function that a call reaches, if that is known, and for a method its owner."""
    if not isinstance(node, ast.Call):
        return None, None
    if node.func not in operands:
        assert isinstance(node.func, ast.Attribute)
        return _method(operands[node.func.value], node.func.attr)
    match operands[node.func]:
        case v.Foreign(value=BuiltinMethodType() as method) if is_random_generator(type(method.__self__)):
            return _method(Opaque("", type(method.__self__)), method.__name__)
        case v.Foreign(value=function):
            return function, None
        case v.Method(owner=owner, function=Entry(name=name)):
            return _method(owner, name.rpartition(".")[2])
        case v.Method(owner=owner, function=function):
            return function.value if isinstance(function, v.Foreign) else function, owner
        case function if v.is_known(function):
            owner = getattr(function, "__self__", None)
            return _method(owner, getattr(function, "__name__", "")) if type(owner) is str else (function, None)
    return None, None


def _method(owner: Value, name: str) -> tuple[Any, Value]:
    """A method as the owner's class holds it. What a module or a class holds may be another by the time of the call."""
    kind = v.class_of(owner)
    if kind is None or issubclass(kind, (ModuleType, type)):
        return None, owner
    return inspect.getattr_static(kind, name, None), owner


def _traits(value: Value) -> Opaque:
    """The value if it is a Python object, or else one of which nothing is known."""
    return value if isinstance(value, Opaque) else Opaque("")


def _is_immutable(value: Value) -> bool:
    """Whether nothing can change the value itself, whatever happens to its members."""
    return isinstance(value, tuple) or is_plain_class(v.class_of(value))


def _temporaries(node: ast.AST, value: Value) -> Iterator[Value]:
    """The containers and functions that are written out in an operand. They have no name, so a copy will do."""
    match node:
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
            is_spread = trees.contains(parts, ast.Starred) or None in getattr(node, "keys", ())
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


def _require_plain(operation: Operation, rest: ast.AST) -> None:
    """Refuse an operation that would mean something else in a callback. `rest` is what Python would run of it."""
    node = operation.node
    if trees.contains(ast.walk(rest), ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom):
        raise UnsupportedError("`:=` in a part of an expression that may not run", "assign beforehand")
    names = {callee_name(part) for part in ast.walk(rest) if isinstance(part, ast.Call)}
    if isinstance(node, ast.Call) and not (node.args and operation.name in ("vars", "dir")):
        names.add(operation.name)
    if found := names & _INTROSPECTIVE:
        raise v.unsupported(f"a call to {found.pop()}, which looks at local variables")
    is_array = isinstance(operation.owner, v.ArrayValue) and operation.name in _RESHAPING
    match node:
        case ast.Assign(targets=[ast.Attribute(value=owner, attr=name)]) if name in _RESHAPING:
            parts = v.within(operation.operands[owner])
            is_array = name == "writeable" or any(isinstance(part, v.ArrayValue) for part in parts)
    if is_array:
        raise Refusal("changing an array's shape, dtype or flags in place", "make a new array or view")


def callback_name(node: ast.AST) -> str:
    """What `explain` calls the callback for a node."""

    def shown(part: ast.AST) -> ast.AST | None:
        return ast.Name(getattr(part.given, "__name__", "..."), ast.Load()) if isinstance(part, trees.Given) else None

    if isinstance(node, ast.JoinedStr):
        return "f-string"
    text = ast.unparse(trees.rewritten(node.func if isinstance(node, ast.Call) else node, shown))
    return text if len(text) <= 60 else text[:57] + "..."


def _signature(value: Value) -> Any:
    """The key under which the types of results are recorded: as much of an operand as they usually depend on."""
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
            return tuple(map(_signature, value.parts))
        case tuple():
            return tuple(map(_signature, value))
        case list() | dict():
            return list if isinstance(value, list) else dict
    if v.is_number(value):
        return value if type(value) is bool else v.kind_of(value)
    return value if isinstance(value, (str, np.dtype, type, np.ufunc)) or inspect.isroutine(value) else type(value)


def _unpack(count: int, star: int | None, iterable: Any) -> tuple[Any, ...]:
    """At run time: the members for `count` targets, with a list for the one at `star`."""
    members = tuple(islice(iterable, count + 1 if star is None else None))
    least = count if star is None else count - 1
    if star is None and len(members) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(members) < least:
        raise ValueError(f"not enough values to unpack (expected {least}, got {len(members)})")
    if star is None:
        return members
    end = star + len(members) - least
    return *members[:star], list(members[star:end]), *members[end:]


def _flattened(members: tuple[Any, ...], star: int | None) -> tuple[Any, ...]:
    """At run time: the members again, with that list spread."""
    return members if star is None else (*members[:star], *members[star], *members[star + 1 :])


def rest_of_iterator(iterator: Value) -> Value:
    """The items that are left, for a loop that must not call the iterator's `__iter__` again."""
    return v.Construction(_remaining, (iterator,), is_made_on_leaving=True)


def _remaining(iterator: Any) -> Any:
    return iterator if only_reads(iterator) else map(next, repeat(iterator))


def _pushed_back(item: Any, iterator: Any) -> Any:
    """At run time: the iterator's items, from the one that was just taken."""
    joined = ReadingChain if only_reads(iterator) else chain
    return () if item is types.EXHAUSTED else joined((item,), _remaining(iterator))
