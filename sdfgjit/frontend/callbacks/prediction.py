"""The type of a callback's result, before it has ever run.

A known function that has no effects is tried on tiny samples of its arguments.
A wrong prediction only costs a compilation.
"""

import ast
import bisect
import heapq
import inspect
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.compound import CompoundFunction
from sdfgjit.frontend.callbacks.demand import is_before_loop, reaches_loop
from sdfgjit.frontend.callbacks.effects import Operation, arguments_of, has_no_hooks
from sdfgjit.frontend.callbacks.known import is_random_generator, is_sparse_class
from sdfgjit.frontend.callbacks.lookahead import is_hidden_class, is_library_class
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.types import (
    ITEM,
    KEY,
    NOTHING,
    ArrayKind,
    NumberKind,
    ObjectKind,
    Type,
    fresh_arrays,
    hints_of,
    instances_of,
    only,
    type_of,
)
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.introspection.classes import Category, category_of, is_intercepted
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.python.likely_types import likely_item_of, likely_type_of, tuples_of
from sdfgjit.frontend.python.operators import OPERATORS

_TINY = 4
_ADDING = list.append, deque.append, deque.appendleft
_TAKING = list.pop, deque.pop, deque.popleft, set.pop
_TAKING_FROM_HEAP = heapq.heappop, heapq.heappushpop, heapq.heapreplace
_LOOKING_UP = dict.get, dict.pop
_VIEWS = {dict.keys: type({}.keys()), dict.values: type({}.values()), dict.items: type({}.items())}
_MAPPINGS = dict, defaultdict, Counter, OrderedDict
_COMPARABLE = str, bytes, tuple, list, int, float, bool
_TEXT = instances_of(str)
_RESULTS_OF_TEXT_METHODS = {
    **dict.fromkeys("capitalize casefold lower lstrip removeprefix removesuffix replace rstrip".split(), _TEXT),
    **dict.fromkeys("center ljust rjust strip swapcase title upper zfill".split(), _TEXT),
    **dict.fromkeys("count find index rfind rindex".split(), instances_of(int)),
    **dict.fromkeys(["startswith", "endswith", *(x for x in dir(str) if x.startswith("is"))], instances_of(bool)),
    **dict.fromkeys(("split", "rsplit", "splitlines"), only(ObjectKind(list, {ITEM: _TEXT}))),
}
Hints = Mapping[object, Type]


@dataclass
class _Sample:
    """In place of a traced value: its sample, ready made."""

    real: Any


def certain_type(operation: Operation) -> Type | None:
    """The type of the result, if its class does not depend on the operands."""
    kind = operation.behaviour.certain
    if kind is list and (item := _likely_item(operation)):
        return only(ObjectKind(list, {ITEM: item}))
    return instances_of(kind) if kind else None


def likely_type(b: Builder, frame: Frame, operation: Operation, hints: Callable[[Value], Hints]) -> Type | None:
    """A guess at the type of the result, or None. `hints` gives the likely types of an object's members."""
    node, operands = operation.node, operation.operands
    if found := _likely_member(operation, hints):
        return found
    match node:
        case ast.BinOp() | ast.UnaryOp(op=ast.USub()) if any(
            is_sparse_class(v.class_of(each)) for each in operation.others
        ):
            function = OPERATORS[type(node.op)].python
            return _tried_on_samples(b, function, operation.others, {}) if operation.has_known_effects else None
        case ast.BinOp(op=ast.Mod() | ast.Add()):
            return instances_of(str) if v.class_of(operands[node.left]) is str else None
        case ast.Attribute() if isinstance(owner := operands[node.value], v.Foreign):
            found = inspect.getattr_static(owner.value, node.attr, None)
            return None if found is None or hasattr(type(found), "__get__") else type_of(found)
        case ast.Subscript() if isinstance(owner := operands[node.value], v.ArrayValue):
            picked = ArrayKind(owner.dtype, tuple(range(owner.ndim)), True, is_dense=True, is_fresh=True)
            return only(picked) if v.class_of(operands[node.slice]) is list and owner.order == picked.order else None
        case ast.Call() if isinstance(compound := operands.get(node.func), CompoundFunction):
            # The types of its outputs are too weak a guess to compile a loop on.
            return None if compound.has_outputs and is_before_loop(frame) else compound.report
        case ast.Call(args=[_, default]) if operation.function is dict.setdefault and default in operands:
            return likely_type_of(operands[default])
        case ast.Call() if operation.function is enumerate or operation.function is zip:
            given = operation.others[:1] if operation.function is enumerate else operation.others
            items = [likely_iterated(each, hints(each)) for each in given]
            item = tuples_of([instances_of(int), *items] if operation.function is enumerate else items)
            return only(ObjectKind(operation.function, {ITEM: item} if item else {}))
        case ast.Call():
            kind = operation.behaviour.likely
            return instances_of(kind) if kind else _tried(b, operation, hints) or _instance(frame, operation)
    return None


def _likely_member(operation: Operation, hints: Callable[[Value], Hints]) -> Type | None:
    """A guess at the result of an operation on one of Python's containers, texts or plain objects, or None."""
    node, operands, function = operation.node, operation.operands, operation.function

    def is_among(functions: Iterable[Any]) -> bool:
        return any(function is each for each in functions)

    match node:
        case ast.Attribute() if not isinstance(owner := operands[node.value], v.Foreign) and v.is_opaque(owner):
            return _likely_attribute(_class_besides_none(owner), hints(owner), node.attr)
        case ast.Subscript() if v.is_opaque(owner := operands[node.value]):
            key, kind = operands[node.slice], _class_besides_none(owner)
            if isinstance(key, slice):
                return only(ObjectKind(kind, hints(owner))) if kind in (list, str) else None
            named = hints(owner).get(key) if type(key) is str else None
            return named or hints(owner).get(ITEM) or _made_if_missing(owner) or (_TEXT if kind is str else None)
        case ast.Compare(comparators=[right]) if node.left in operands and right in operands:
            kinds = map(v.class_of, (operands[node.left], operands[right]))
            return instances_of(bool) if all(kind in _COMPARABLE for kind in kinds) else None
        case ast.Call() if is_among(_TAKING):
            return hints(operation.owner).get(ITEM)
        case ast.Call(args=[_, *_]) if is_among(_TAKING_FROM_HEAP) and operation.others:
            return hints(operation.others[0]).get(ITEM)
        case ast.Call() if is_among((bisect.bisect_left, bisect.bisect_right)):
            return instances_of(int)
        case ast.Call(args=[_, *rest]) if is_among(_LOOKING_UP) and len(operation.others) == 1 + len(rest):
            missing = [*map(likely_type_of, operation.others[1:])] or ([NOTHING] if function is dict.get else [])
            found = [*missing, *filter(None, [hints(operation.owner).get(ITEM)])]
            return reduce(Type.join, found) if found and found != [NOTHING] else None
        case ast.Call(args=[]) if is_among(_VIEWS):
            key_type, item = map(hints(operation.owner).get, (KEY, ITEM))
            item = {dict.keys: key_type, dict.items: tuples_of([key_type, item])}.get(function, item)
            return only(ObjectKind(_VIEWS[function], {ITEM: item} if item else {}))
        case ast.Call() if v.class_of(operation.owner) is str:
            return _RESULTS_OF_TEXT_METHODS.get(operation.name)
    return None


def _likely_attribute(kind: type | None, hints: Hints, name: str) -> Type | None:
    """A guess at an attribute. One that links objects of a class together is None at the end of the chain."""

    def is_link(type_: Type) -> bool:
        return any(isinstance(each, ObjectKind) and each.kind is kind for each in type_.kinds)

    found = hints.get(name)
    if kind and found and (is_link(found) or (found == NOTHING and any(map(is_link, hints.values())))):
        return NOTHING.join(only(ObjectKind(kind, hints)))
    return found


def _class_besides_none(value: Value) -> type | None:
    """The class that the value has wherever it is not None, if that is one."""
    kinds = {v.class_of(each) for each in v.possibilities(value) if each is not None}
    return kinds.pop() if len(kinds) == 1 else None


def _made_if_missing(mapping: Value) -> Type | None:
    """The type of what a `Counter` or a `defaultdict` from outside gives for a new key."""
    if v.class_of(mapping) is Counter:
        return instances_of(int)
    if not (isinstance(mapping, v.Foreign) and type(mapping.value) is defaultdict):
        return None
    factory: Any = mapping.value.default_factory
    return instances_of(factory) if any(factory is each for each in (int, float, list, set, dict)) else None


def likely_iterated(iterable: Value, hints: Hints) -> Type | None:
    """The type of the items that iterating over a value with these hints gives, or None."""
    return hints.get(KEY) if v.class_of(iterable) in _MAPPINGS else likely_item_of(iterable) or hints.get(ITEM)


def _instance(frame: Frame, operation: Operation) -> Type | None:
    """The type of what a call of a class makes, or of an object that an augmented assignment changes in place."""
    kind, node = operation.function, operation.node
    assert isinstance(node, ast.Call)
    if kind is not None and node.args and any(kind is each.in_place for each in OPERATORS.values()):
        kind = v.class_of(operation.operands.get(node.args[0]))
        if kind is None or not is_library_class(kind):
            return None
    elif not (issubclass(type(kind), type) and _makes_own_instances(kind)):
        return None
    # A loop may read attributes of the object, whose types only the real one can tell.
    needs_real_one = kind.__dictoffset__ and is_library(kind) and reaches_loop(frame, node)
    return None if needs_real_one else only(ObjectKind(kind))


def _makes_own_instances(kind: Any) -> bool:
    """Whether a call of the class gives an instance of exactly that class, which will be held as a Python object."""
    if is_library(kind) and not is_library_class(kind):
        return False
    has_plain_new = not isinstance(inspect.getattr_static(kind, "__new__"), staticmethod)
    return has_plain_new and not is_intercepted(type(kind), "__call__") and category_of(kind) is Category.OTHER


def is_from_library(operation: Operation) -> bool:
    """Whether a library makes the result, and is given no object of the user's that it could hand back."""
    if isinstance(operation.node, ast.Call) and operation.function is not None:
        given, is_made_there = operation.others, operation.calls_library
    else:
        given, is_made_there = [operation.subject, *operation.others], v.is_opaque(operation.subject)
    kinds = [v.class_of(part) for part in v.within(tuple(given)) if v.is_opaque(part)]
    return is_made_there and all(kind in (None, str) or is_hidden_class(kind) for kind in kinds)


def note_stored(stored_types: dict[str, dict[object, Type]], operation: Operation) -> None:
    """Record the type of the value that the operation puts in a list or dict of Python's, if it does so."""
    owner = operation.subject
    if not isinstance(owner, v.Opaque) or owner.kind not in (list, deque, *_MAPPINGS):
        return
    match operation.node, operation.others:
        case ast.Assign(), [value, key] if not isinstance(key, slice):
            place: object = key if type(key) is str else ITEM
        case ast.Call(), [value] if any(operation.function is each for each in _ADDING):
            place = ITEM
        case _:
            return
    stored_types[owner.container] = stored_types.get(owner.container, {}) | {place: likely_type_of(value)}


def _likely_item(operation: Operation) -> Type | None:
    """The type of the members of a list that the operation makes of its operands' members, or None."""
    if not (isinstance(operation.node, ast.BinOp) or operation.function is list):
        return None
    return next(filter(None, map(likely_item_of, operation.others)), None)


def _tried(b: Builder, operation: Operation, hints: Callable[[Value], Hints]) -> Type | None:
    """The type that the call gives for samples of its arguments, if it is safe to make and succeeds."""
    given = arguments_of(operation)
    if given is None or not operation.behaviour.may_try or operation.has_code:
        return None
    function = operation.function
    arguments, keywords = [_with_items(each, hints) for each in given[0]], given[1]
    # Only samples are touched, so its effects on the real operands do not matter.
    if not all(isinstance(each, _Sample) or has_no_hooks(each) for each in (*arguments, *keywords.values())):
        return None
    kind = v.class_of(operation.owner)
    if is_random_generator(kind):  # A draw, from a generator that the program does not use.
        function = getattr(kind(np.random.PCG64(0)), operation.name)
    elif operation.owner is not None:
        arguments = [operation.owner, *arguments]
    return _tried_on_samples(b, function, arguments, keywords)


def _with_items(value: Value, hints: Callable[[Value], Hints]) -> Value:
    """For a Python list whose items are probably numbers or arrays, a short list of such; else the value itself."""
    item = hints(value).get(ITEM) if v.is_opaque(value) and v.class_of(value) is list else None
    match item and item.kinds[0]:
        case NumberKind(kind=kind):
            return _Sample([kind(1)] * _TINY)
        case ArrayKind(dtype=dtype, order=order):
            return _Sample([np.ones((_TINY,) * len(order), dtype)] * _TINY)
    return value


def _tried_on_samples(
    b: Builder, function: Callable[..., Any], arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Type | None:
    """The type that the function gives for samples of these arguments, or None if it raises."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            named = {name: _sample(b, value) for name, value in keywords.items()}
            samples = _sample(b, tuple(arguments))
            holder = [function(*samples, **named)]
    except Exception:
        return None
    fresh = fresh_arrays(holder)  # It counts references, so it comes before the result is an argument of anything.
    return type_of(holder[0], fresh)


def _sample(b: Builder, value: Value) -> Any:
    """A small real value with the type of a traced one."""
    if isinstance(value, _Sample):
        return value.real
    if isinstance(value, v.ArrayValue):
        shape = [min(n.offset, _TINY) if n.is_constant else _TINY for n in map(b.facts.canonical, value.shape)]
        # Its elements differ and lie between 0 and 1, and as a matrix it is positive definite.
        array: Any = np.linspace(0.1, 0.2, int(np.prod(shape))).reshape(shape)
        if len(shape) > 1 and shape[-1] == shape[-2]:
            array = (array + array.mT) / 2 + 0.7 * np.eye(shape[-1])
        if value.dtype.kind in "iu":
            array = np.arange(array.size).reshape(shape) % _TINY
        array = np.ascontiguousarray(array.transpose(value.order), value.dtype).reshape([shape[k] for k in value.order])
        return array.transpose(np.argsort(value.order))
    value = v.plain(value)
    if isinstance(value, v.Number):
        return value.kind(_TINY if value.kind is int or value.expr.dtype.kind in "iu" else 0.5)
    if is_sparse_class(kind := v.class_of(value)):
        return kind(np.eye(_TINY, dtype=_dtype_of_sparse(value)))
    if isinstance(value, v.Range):
        return range(_TINY)
    if isinstance(value, v.Choice):
        return _sample(b, value.parts[-1])
    if isinstance(value, (tuple, list)):
        members = [_sample(b, member) for member in value]
        return members if isinstance(value, list) else tuple(members)
    if not v.is_known(value):
        raise v.unsupported(f"a sample of {v.describe(value)}")
    return type(value)(min(value, _TINY)) if isinstance(value, (int, np.integer)) else value


def _dtype_of_sparse(matrix: Value) -> Any:
    """The dtype that a sparse matrix was seen with, or else the usual one."""
    hints = hints_of(matrix.value) if isinstance(matrix, v.Foreign) else getattr(matrix, "hints", {})
    return getattr(hints["data"].kinds[0], "dtype", float) if "data" in hints else float
