"""Decides what one callback may do: anything, unless its function has a behaviour and no operand has hooks.

A *hook* is a special method of the user's, such as `__repr__` or `__eq__`, which a library's function would run.
"""

import ast
import inspect
import operator
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.frontend.callbacks.fragments import Operands
from sdfgjit.frontend.callbacks.known import behaviour_of, is_plain_class, is_random_generator
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.registry import Action, Behaviour, Depth, Use
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.introspection.classes import hooks_of, is_intercepted
from sdfgjit.frontend.introspection.libraries import has_native_loops, is_library
from sdfgjit.frontend.python.iteration import DictView

_CONTAINERS: tuple[type, ...] = (list, tuple, dict, set, frozenset, deque)
_CONTAINERS += type({}.keys()), type({}.values()), type({}.items())
_OUTPUT_PARAMETERS = ("out", "output", "copy", "inplace", "overwrite")
_BY_SYNTAX: dict[type, Behaviour] = {
    ast.JoinedStr: Behaviour(certain=str),
    ast.Compare: Behaviour(),
    ast.UnaryOp: Behaviour(),
    ast.BinOp: Behaviour(use=Use.READ),
    ast.Tuple: Behaviour(use=Use.KEPT),
    **dict.fromkeys((ast.List, ast.ListComp), Behaviour(use=Use.KEPT, certain=list)),
    **dict.fromkeys((ast.Dict, ast.DictComp), Behaviour(use=Use.KEPT, certain=dict)),
    **dict.fromkeys((ast.Set, ast.SetComp), Behaviour(use=Use.KEPT, certain=set)),
}
_UNKNOWN = Behaviour(Action.ANYTHING)


class Effects(NamedTuple):
    """What a callback may do, and what it does with the values that it is handed."""

    use: Use
    # It may run any code, and so change a global, attribute, container or array header that the trace has read.
    is_arbitrary: bool = False
    # Running it twice could be told from running it once.
    is_visible: bool = False
    # The container or cell that it gives is new, so that a change to it cannot be a change to what the trace has read.
    gives_own: bool = False
    # It can reach no array but those that it is given.
    is_confined: bool = False
    # It calls a library's function, known or not.
    is_library: bool = False


ARBITRARY = Effects(Use.KEPT, is_arbitrary=True, is_visible=True)


@dataclass(frozen=True)
class Operation:
    """A callback as far as the tracer knows it. `function` is None for an operator, or if it is unknown."""

    node: ast.AST
    operands: Operands
    function: Any = None
    owner: Value = None  # For a method.
    # Whether the node has parts that were not traced.
    has_code: bool = False
    # Whether the trace has destructured a list from outside, which any other list from outside may then be.
    has_traced_lists: bool = True

    @cached_property
    def _may_inspect(self) -> bool:
        """Whether the function is known, and asking for its attributes runs none of the user's code."""
        return self.function is not None and not is_intercepted(type(self.function), "__getattr__")

    @property
    def name(self) -> str:
        """The name of the function, or nothing."""
        return str(getattr(self.function, "__name__", "")) if self._may_inspect else ""

    @property
    def calls_library(self) -> bool:
        return self._may_inspect and is_library(self.function)

    @cached_property
    def behaviour(self) -> Behaviour:
        """The behaviour of the function, or what stands for one if the node is not a call."""
        match self.node:
            case ast.Call() if self.function is operator.iadd:
                is_extension = v.class_of(self.subject) is list and isinstance(self.others[0], list)
                return Behaviour(Action.CONTAINER, Use.KEPT, Depth.TOP, list) if is_extension else _UNKNOWN
            case ast.Call():
                return behaviour_of(self.function) or _UNKNOWN
            case ast.Compare(ops=ops) if all(isinstance(op, (ast.Is, ast.IsNot)) for op in ops):
                return Behaviour(use=Use.COMPARED, depth=Depth.NONE, certain=bool)
            case ast.Compare(ops=ops) if all(isinstance(op, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for op in ops):
                return Behaviour(certain=bool)
            case ast.BinOp() if self._joins_lists:
                return Behaviour(use=Use.READ, depth=Depth.TOP, certain=list)
            case ast.Attribute(attr=name):
                is_builtin = isinstance(self.subject, v.ArrayValue) or is_plain_class(v.class_of(self.subject))
                return Behaviour(use=Use.READ) if is_builtin or _is_stored(self.subject, name) else _UNKNOWN
            case ast.Subscript():
                return Behaviour(use=Use.READ)
            case ast.Assign(targets=[ast.Subscript()]) | ast.Delete(targets=[ast.Subscript()]):
                is_array = isinstance(self.subject, v.ArrayValue)
                return Behaviour(Action.OUTPUT) if is_array else Behaviour(Action.CONTAINER, Use.KEPT)
        return _BY_SYNTAX.get(type(self.node), _UNKNOWN)

    @property
    def _joins_lists(self) -> bool:
        """Whether it adds two lists, or repeats one."""
        assert isinstance(self.node, ast.BinOp)
        kinds = {v.class_of(self.operands.get(part)) for part in (self.node.left, self.node.right)}
        return kinds == {ast.Add: {list}, ast.Mult: {list, int}}.get(type(self.node.op))

    @cached_property
    def _subject_node(self) -> ast.AST | None:
        """The node that gives `subject`, unless that is the owner of a method."""
        match self.node:
            case ast.Assign(targets=[ast.Subscript(value=node)]) | ast.Delete(targets=[ast.Subscript(value=node)]):
                return node
            case ast.Subscript(value=node) | ast.Attribute(value=node):
                return node
            case ast.Call(args=[node, *_]) if self.function is operator.iadd:
                return node
        return None

    @property
    def subject(self) -> Value:
        """The object whose method is called, or whose item or attribute is read or changed."""
        return self.owner if self._subject_node is None else self.operands[self._subject_node]

    @property
    def others(self) -> list[Value]:
        """The operands besides the function and the subject."""
        callee = getattr(self.node, "func", None)
        skipped = callee, getattr(callee, "value", None), self._subject_node
        return [value for node, value in self.operands.items() if node not in skipped]

    @property
    def has_known_effects(self) -> bool:
        """Whether the operation does only what its behaviour says."""
        behaviour, subject, others = self.behaviour, self.subject, self.others
        if self.has_code or behaviour.action is Action.ANYTHING or not self._unpacks_only_containers:
            return False
        if behaviour.may_try and any(isinstance(part, dict) for part in v.within(tuple(others))):
            return False  # NumPy keeps it, in an array of objects.
        if behaviour.action is Action.CONTAINER:
            if v.class_of(subject) not in _CONTAINERS:
                return False
            # A dict from outside may also hold an object's attributes, or a module's.
            untraced = (set, deque) if self.has_traced_lists else (set, deque, list)
            if not (self.changes_own or (v.is_opaque(subject) and v.class_of(subject) in untraced)):
                return False
            if isinstance(self.node, ast.Assign):  # The value is only stored, unless it is spread over a slice.
                value, key = others
                return has_no_hooks(key) and (not isinstance(key, slice) or has_no_hooks(value, Depth.TOP))
        elif not (isinstance(self.node, ast.Attribute) or has_no_hooks(subject, Depth.TOP) or self._draws):
            return False
        return _have_no_hooks(others, behaviour.depth)

    @property
    def changes_own(self) -> bool:
        """Whether it changes a container that was made during this call."""
        return self.behaviour.action is Action.CONTAINER and isinstance(self.subject, v.Opaque) and self.subject.is_own

    @property
    def changes_outside(self) -> bool:
        """Whether it changes a container that may have existed before this call."""
        return self.behaviour.action is Action.CONTAINER and not self.changes_own

    @property
    def _draws(self) -> bool:
        """Whether it calls a method of a random generator."""
        return isinstance(self.node, ast.Call) and is_random_generator(v.class_of(self.owner))

    @property
    def _unpacks_only_containers(self) -> bool:
        """Whether spreading its starred arguments runs none of the user's code."""
        starred = [each.value for each in getattr(self.node, "args", ()) if isinstance(each, ast.Starred)]
        return _have_no_hooks(map(self.operands.get, starred))

    @property
    def has_output_argument(self) -> bool:
        """Whether a call may name an array for its result, or allow its inputs to be overwritten."""
        node = self.node
        if not isinstance(node, ast.Call) or not self.behaviour.may_try:
            return False
        if any(isinstance(each, ast.Starred) for each in node.args):
            return True
        if any(each.arg is None or each.arg.startswith(_OUTPUT_PARAMETERS) for each in node.keywords):
            return True
        return len(node.args) + (self.owner is not None) > _positional_inputs(self.function)


def effects_of(operation: Operation) -> Effects:
    """The effects of a callback that does the operation."""
    behaviour, subject = operation.behaviour, operation.subject
    gives_own = behaviour.certain in (list, dict, set) and behaviour.action is not Action.CONTAINER
    node = operation.node
    if isinstance(node, ast.Subscript) and v.class_of(subject) is list:
        gives_own = isinstance(operation.operands[node.slice], slice)
    if not operation.has_known_effects:
        return ARBITRARY._replace(gives_own=gives_own, is_library=operation.calls_library)
    if behaviour.action is Action.CONTAINER and behaviour.certain is list:  # `+=` gives the list that it has extended.
        gives_own = operation.changes_own
    is_visible = behaviour.action is Action.OUTPUT or operation.changes_outside or operation.has_output_argument
    is_confined = not any(map(_may_lead_to_arrays, v.within((subject, *operation.others))))
    return Effects(behaviour.use, False, is_visible, gives_own, is_confined)


def iteration_effects(iterable: Value, use: Use) -> Effects:
    """The effects of asking for an iterator over the value, or for that iterator's items."""
    return Effects(use) if has_no_hooks(iterable, Depth.TOP) else ARBITRARY


def has_no_hooks(value: Value, depth: Depth = Depth.ALL) -> bool:
    """Whether a library that looks this far into the value runs no code of the user's, and changes nothing by it."""
    if depth is Depth.NONE:
        return True
    match value:
        case v.Choice():
            return _have_no_hooks(value.parts, depth)
        case v.ArrayValue() | v.Number() | v.Range() | np.dtype():
            return True
        case v.Opaque() | v.Foreign():
            kind = v.class_of(value)
            return is_plain_class(kind) or (depth is Depth.TOP and kind in _CONTAINERS)
        case DictView():
            return has_no_hooks(value.owner, depth)
        case v.Items():
            return not value.runs_code and _have_no_hooks((each.container for each in value.walked), depth)
        case tuple() | list() | dict() | slice():
            # A named tuple's class may have hooks of its own.
            return depth is Depth.TOP or (not hooks_of(v.class_of(value)) and _have_no_hooks(v.members(value)))
        case type():  # As a dtype.
            return is_plain_class(value)
        case np.ufunc():
            return has_native_loops(value)
        case Enum():
            return not hooks_of(type(value))
    return is_plain_class(type(value))


def is_plain_constant(value: Value) -> bool:
    """Whether the value is known, and the tracer runs no code of the user's if it turns it into text."""
    return v.is_known(value) and not any(isinstance(part, Enum) and hooks_of(type(part)) for part in v.within(value))


def has_fixed_text(value: Value) -> bool:
    """Whether the value is a plain constant whose text does not depend on NumPy's print options."""
    return is_plain_constant(value) and not any(isinstance(part, np.generic) for part in v.within(value))


def _have_no_hooks(values: Iterable[Value], depth: Depth = Depth.ALL) -> bool:
    return all(has_no_hooks(each, depth) for each in values)


def _is_stored(owner: Value, name: str) -> bool:
    """Whether reading the attribute runs no code."""
    kind = v.class_of(owner)
    if kind is None or is_intercepted(kind, "__getattribute__"):
        return False
    thing = owner.value if isinstance(owner, v.Foreign) else owner
    if isinstance(thing, ModuleType):
        return "__getattr__" not in vars(thing) or name in vars(thing)
    if is_intercepted(kind, "__getattr__") or (issubclass(kind, (type, ModuleType)) and not isinstance(thing, type)):
        return False
    found = inspect.getattr_static(thing if isinstance(thing, type) else kind, name, None)
    return not hasattr(type(found), "__get__") or inspect.ismemberdescriptor(found) or inspect.isfunction(found)


@lru_cache(maxsize=1024)
def _positional_inputs(function: Any) -> float:
    """How many arguments a function takes by position before one that may be an output."""
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        return 1
    return next((k for k, name in enumerate(names) if name.startswith(_OUTPUT_PARAMETERS)), float("inf"))


def _may_lead_to_arrays(value: Value) -> bool:
    """Whether Python could reach arrays through the value, besides those that the trace sees in it."""
    if isinstance(value, (v.Opaque, v.Foreign)):
        return v.class_of(value) not in (str, int) and not is_random_generator(v.class_of(value))
    if isinstance(value, v.Items):
        return any(_may_lead_to_arrays(part) for each in value.walked for part in v.within(each.container))
    return v.is_from_outside(value) or isinstance(value, (v.Method, DictView))


def arguments_of(operation: Operation) -> tuple[Sequence[Value], dict[str, Value]] | None:
    """The positional and the keyword arguments of a call, or None unless the tracer has each of them."""
    node, operands = operation.node, operation.operands
    assert isinstance(node, ast.Call)
    if not all(part in operands for part in node.args) or not all(k.arg and k.value in operands for k in node.keywords):
        return None
    return [operands[part] for part in node.args], {k.arg: operands[k.value] for k in node.keywords if k.arg}
