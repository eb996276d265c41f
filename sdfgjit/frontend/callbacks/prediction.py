"""The type of a callback's result, before it has ever run.

A known function that has no effects is tried on tiny samples of its arguments.
A wrong prediction only costs a compilation.
"""

import ast
import inspect
import warnings
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.effects import Operation, arguments_of
from sdfgjit.frontend.callbacks.known import is_random_generator
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.types import ITEM, ObjectKind, Type, fresh_arrays, instances_of, only, type_of
from sdfgjit.frontend.core.values import Value

_TINY = 4


def certain_type(operation: Operation) -> Type | None:
    """The type of the result, if it does not depend on the operands."""
    kind = operation.behaviour.certain
    return instances_of(kind) if kind else None


def likely_type(b: Builder, operation: Operation) -> Type | None:
    """A guess at the type of the result, or None."""
    node, operands = operation.node, operation.operands
    match node:
        case ast.BinOp(op=ast.Mod() | ast.Add()):
            left = operands[node.left]
            is_text = type(left) is str or (isinstance(left, v.Opaque) and left.kind is str)
            return instances_of(str) if is_text else None
        case ast.Attribute() | ast.Subscript() if isinstance(owner := operands[node.value], v.Opaque):
            key = node.attr if isinstance(node, ast.Attribute) else operands[node.slice]
            if isinstance(key, slice):
                return only(ObjectKind(owner.kind, owner.hints)) if owner.kind in (list, str) else None
            return owner.hints.get(key if type(key) is str else ITEM)
        case ast.Attribute() if isinstance(owner := operands[node.value], v.Foreign):
            found = inspect.getattr_static(owner.value, node.attr, None)
            return None if found is None or hasattr(type(found), "__get__") else type_of(found)
        case ast.Call():
            kind = operation.behaviour.likely
            return instances_of(kind) if kind else _tried(b, operation)
    return None


def _tried(b: Builder, operation: Operation) -> Type | None:
    """The type that the call gives for samples of its arguments, if it is safe to make and succeeds."""
    given = arguments_of(operation)
    if given is None or not (operation.behaviour.may_try and operation.has_known_effects):
        return None
    function, (arguments, keywords) = operation.function, given
    kind = v.class_of(operation.owner)
    if is_random_generator(kind):  # A draw, from a generator that the program does not use.
        function = getattr(kind(np.random.PCG64(0)), operation.name)
    elif operation.owner is not None:
        arguments = [operation.owner, *arguments]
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
    if isinstance(value, v.Choice):
        return _sample(b, value.parts[-1])
    if isinstance(value, (tuple, list)):
        members = [_sample(b, member) for member in value]
        return members if isinstance(value, list) else tuple(members)
    if not v.is_known(value):
        raise v.unsupported(f"a sample of {v.describe(value)}")
    return type(value)(min(value, _TINY)) if isinstance(value, (int, np.integer)) else value
