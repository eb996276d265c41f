"""The type of a callback's result, before it has ever run.

A library's pure function is tried on tiny stand-ins for its arguments. A wrong prediction only costs a compilation.
"""

import ast
import heapq
import inspect
import operator
import time
import warnings
from collections import deque
from collections.abc import Hashable
from types import MethodType
from typing import Any

import numpy as np

from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.callbacks.effects import Operation, arguments_of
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
from sdfgjit.frontend.values import Value

_TINY = 4
_BOOL, _INT, _FLOAT = (only(NumberKind(kind)) for kind in (bool, int, float))
_TEXT, _LIST, _DICT, _SET = (only(ObjectKind(kind)) for kind in (str, list, dict, set))
_BY_SYNTAX: dict[type, ResultType] = {ast.JoinedStr: _TEXT, ast.List: _LIST, ast.ListComp: _LIST}
_BY_SYNTAX |= {ast.Dict: _DICT, ast.DictComp: _DICT, ast.Set: _SET, ast.SetComp: _SET}
_BY_FUNCTION: dict[Any, ResultType] = {print: NOTHING, len: _INT, list: _LIST, sorted: _LIST, dict: _DICT, set: _SET}
_BY_FUNCTION |= {bool: _BOOL, isinstance: _BOOL, hasattr: _BOOL, callable: _BOOL, all: _BOOL, any: _BOOL}
_BY_FUNCTION |= dict.fromkeys((float, time.time, time.perf_counter, time.monotonic, time.process_time), _FLOAT)
_BY_FUNCTION |= dict.fromkeys((list.append, list.extend, list.insert, list.clear, set.add, set.discard), NOTHING)
_BY_FUNCTION |= dict.fromkeys((deque.append, deque.appendleft, heapq.heappush, np.random.seed), NOTHING)
_LIKELY: dict[Any, ResultType] = {int: _INT, operator.index: _INT, str: _TEXT, repr: _TEXT, format: _TEXT}
_LIKELY |= {str.format: _TEXT, str.join: _TEXT, np.random.default_rng: only(ObjectKind(np.random.Generator))}


class _NoStandIn(Exception):
    pass


def certain_type(operation: Operation) -> ResultType | None:
    node = operation.node
    if isinstance(node, ast.Compare) and all(isinstance(op, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for op in node.ops):
        return _BOOL
    if isinstance(node, ast.Call) and isinstance(operation.function, Hashable):
        first = operation.operands.get(node.args[0]) if node.args else None
        is_extended = operation.function is operator.iadd and getattr(first, "kind", None) is list
        return (
            _LIST
            if is_extended and isinstance(operation.operands[node.args[1]], list)
            else _BY_FUNCTION.get(operation.function)
        )
    return _BY_SYNTAX.get(type(node))


def likely_type(b: Builder, operation: Operation) -> ResultType | None:
    node, operands = operation.node, operation.operands
    match node:
        case ast.BinOp(op=ast.Mod() | ast.Add()) if str in (
            type(left := operands[node.left]),
            getattr(left, "kind", 0),
        ):
            return _TEXT
        case ast.Attribute() | ast.Subscript() if isinstance(owner := operands[node.value], v.Opaque):
            key = node.attr if isinstance(node, ast.Attribute) else operands[node.slice]
            if isinstance(key, slice):
                return only(ObjectKind(owner.kind, owner.hints)) if owner.kind in (list, str) else None
            return owner.hints.get(key if type(key) is str else ITEM)
        case ast.Attribute() if isinstance(owner := operands[node.value], v.Foreign):
            found = inspect.getattr_static(owner.value, node.attr, None)
            return None if found is None or hasattr(found, "__get__") else type_of(found)
        case ast.Call() if isinstance(operation.function, Hashable):
            return _LIKELY.get(operation.function) or _tried(b, operation)
    return None


def _tried(b: Builder, operation: Operation) -> ResultType | None:
    function, given = _on_private_generator(operation), arguments_of(operation)
    if given is None or not (function or operation.is_pure):
        return None
    arguments, keywords = given
    if function is None:
        function, arguments = operation.function, [*[operation.owner] * _takes_owner(operation), *arguments]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            named = {name: _stand_in(b, value) for name, value in keywords.items()}
            stand_ins = _stand_in(b, tuple(arguments))
            holder = [function(*stand_ins, **named)]
    except Exception:
        return None
    return type_of(holder[0], fresh) if (fresh := fresh_arrays(holder)) else type_of(holder[0])


def _takes_owner(operation: Operation) -> bool:
    return operation.owner is not None and getattr(operation.function, "__self__", None) is None


def _on_private_generator(operation: Operation) -> Any:
    """For a draw of random numbers, the same method of a generator that the program does not use."""
    owner = operation.function.__self__ if isinstance(operation.function, MethodType) else operation.owner
    kind = v.class_of(owner)
    if kind is np.random.Generator or kind is np.random.RandomState:
        return getattr(kind(np.random.PCG64(0)), operation.name, None)
    return None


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
        return value.kind(_TINY if value.expr.dtype.kind in "iu" else 0.5)
    if isinstance(value, v.Choice):
        return _stand_in(b, value.alternatives[-1][1])
    if isinstance(value, (tuple, list)):
        members = [_stand_in(b, member) for member in value]
        return members if isinstance(value, list) else tuple(members)
    if not v.is_known(value):
        raise _NoStandIn
    return type(value)(min(value, _TINY)) if isinstance(value, (int, np.integer)) else value
