"""The type of a callback's result, before it has ever run.

A known function that has no effects is tried on tiny stand-ins for its arguments.
A wrong prediction only costs a compilation.
"""

import ast
import inspect
import warnings
from types import NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.effects import Operation, arguments_of
from sdfgjit.frontend.callbacks.known import GENERATORS
from sdfgjit.frontend.callbacks.result_types import (
    ITEM,
    NOTHING,
    NumberKind,
    ObjectKind,
    ResultType,
    fresh_arrays,
    only,
    type_of,
)
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.values import Value

_TINY = 4


class _NoStandIn(Exception):
    pass


def certain_type(operation: Operation) -> ResultType | None:
    return _of_class(operation.known.certain)


def _of_class(kind: type | None) -> ResultType | None:
    if kind is None or kind is NoneType:
        return None if kind is None else NOTHING
    return only(NumberKind(kind) if kind in v.PYTHON_DTYPES else ObjectKind(kind))


def likely_type(b: Builder, operation: Operation) -> ResultType | None:
    node, operands = operation.node, operation.operands
    match node:
        case ast.BinOp(op=ast.Mod() | ast.Add()) if str in (
            type(left := operands[node.left]),
            getattr(left, "kind", 0),
        ):
            return _of_class(str)
        case ast.Attribute() | ast.Subscript() if isinstance(owner := operands[node.value], v.Opaque):
            key = node.attr if isinstance(node, ast.Attribute) else operands[node.slice]
            if isinstance(key, slice):
                return only(ObjectKind(owner.kind, owner.hints)) if owner.kind in (list, str) else None
            return owner.hints.get(key if type(key) is str else ITEM)
        case ast.Attribute() if isinstance(owner := operands[node.value], v.Foreign):
            found = inspect.getattr_static(owner.value, node.attr, None)
            return None if found is None or hasattr(type(found), "__get__") else type_of(found)
        case ast.Call():
            return _of_class(operation.known.likely) or _tried(b, operation)
    return None


def _tried(b: Builder, operation: Operation) -> ResultType | None:
    given = arguments_of(operation)
    if given is None or not (operation.known.may_try and operation.is_tame):
        return None
    function, (arguments, keywords) = operation.function, given
    if (kind := v.class_of(operation.owner)) in GENERATORS:  # A draw, from a generator that the program does not use.
        function = getattr(kind(np.random.PCG64(0)), operation.name)
    elif operation.owner is not None:
        arguments = [operation.owner, *arguments]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            named = {name: _stand_in(b, value) for name, value in keywords.items()}
            stand_ins = _stand_in(b, tuple(arguments))
            holder = [function(*stand_ins, **named)]
    except Exception:
        return None
    return type_of(holder[0], fresh) if (fresh := fresh_arrays(holder)) else type_of(holder[0])


def _stand_in(b: Builder, value: Value) -> Any:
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
    if isinstance(value := v.plain(value), v.Number):
        return value.kind(_TINY if value.kind is int or value.expr.dtype.kind in "iu" else 0.5)
    if isinstance(value, v.Choice):
        return _stand_in(b, value.alternatives[-1][1])
    if isinstance(value, (tuple, list)):
        members = [_stand_in(b, member) for member in value]
        return members if isinstance(value, list) else tuple(members)
    if not v.is_known(value):
        raise _NoStandIn
    return type(value)(min(value, _TINY)) if isinstance(value, (int, np.integer)) else value
