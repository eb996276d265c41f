"""Decides which operations have a shortcut: those on Python's own containers, and on plain attributes.

A shortcut calls only C functions whose own effects are known. Any hook that they reach is noticed at run time.
"""

import ast
import bisect
import heapq
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from types import MethodDescriptorType, NoneType
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.frontend.boundary.watched_state import WatchedState
from sdfgjit.frontend.callbacks.effects import Operation, arguments_of, has_no_hooks
from sdfgjit.frontend.callbacks.inplace.iterators import READERS, WRAPPERS
from sdfgjit.frontend.callbacks.inplace.sites import is_plain_attribute
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.registry import Depth
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.python.operators import OPERATORS
from sdfgjit.ir.objects.shortcuts import Nesting, Step

_MAPPINGS = dict, defaultdict, Counter, OrderedDict
_SEQUENCES = list, tuple, deque, str, bytes
_SIZED = *_MAPPINGS, *_SEQUENCES, set, frozenset
_VALUES = *_SIZED, bool, int, float, NoneType
_LAZY = *READERS, *WRAPPERS
# These methods only read their container. Those of the second set keep or compare their arguments, and iterate none.
_READING = frozenset(
    "copy count difference get index intersection isdisjoint issubset issuperset items keys union values".split()
)
_TAKING_MEMBERS = frozenset("add append appendleft count discard get index insert pop remove setdefault".split())
# These take a time that does not grow with the container.
_QUICK = frozenset("add append appendleft discard get items keys popitem popleft setdefault values".split())
_ITERATING = all, any, dict, deque, frozenset, list, max, min, set, sorted, sum, tuple
_WRAPPING = enumerate, iter, reversed, zip
_CONVERTING = abs, chr, float, hash, int, ord, str
_SEARCHING = bisect.bisect_left, bisect.bisect_right
_ORDERING: tuple[Any, ...] = bisect.insort_left, bisect.insort_right, heapq.heapify, heapq.heappop, heapq.heappush
_ORDERING += heapq.heappushpop, heapq.heapreplace


class Plan(NamedTuple):
    """A shortcut in terms of traced values. `function(*operands)` is the operation."""

    step: Step
    function: Callable[..., Any] | None
    operands: Sequence[Value]
    # Whether it changes its first operand.
    changes: bool = False
    # Whether its time grows with the size of its operands.
    is_long: bool = False
    # Whether the result is the opposite of the function's.
    is_negated: bool = False
    nesting: Nesting = Nesting()
    # Whether it assigns an attribute that is watched, which `WatchedState` hears of only before the next check.
    is_watched_store: bool = False


def plan_for(operation: Operation) -> Plan | None:
    """The shortcut for an operation of the user's, if there is one."""
    node, given = operation.node, operation.operands
    if operation.has_code:
        return None
    match node:
        case ast.Subscript():
            return _read(given[node.value], given[node.slice])
        case ast.Attribute() if _may_be_stored(given[node.value], node.attr):
            return Plan(Step.GET_ATTRIBUTE, None, (given[node.value], node.attr))
        case ast.Assign(targets=[ast.Subscript() as target]):
            return _store(given[target.value], given[target.slice], given[node.value])
        case ast.Assign(targets=[ast.Attribute() as target]) if _may_be_stored(given[target.value], target.attr):
            return Plan(Step.SET_ATTRIBUTE, setattr, (given[target.value], target.attr, given[node.value]), True)
        case ast.Delete(targets=[ast.Subscript() as target]) if _is_one_of(given[target.value], (list, *_MAPPINGS)):
            owner = given[target.value]
            return Plan(Step.CALL, operator.delitem, (owner, given[target.slice]), True, v.class_of(owner) is list)
        case ast.Compare(ops=[op], comparators=[right]):
            return _comparison(op, given[node.left], given[right])
        case ast.BinOp() if _are_values(pair := (given[node.left], given[node.right])):
            return Plan(Step.CALL, OPERATORS[type(node.op)].python, pair, is_long=True)
        case ast.List() | ast.Tuple() if all(member in given for member in node.elts):
            members = [given[member] for member in node.elts]
            return Plan(Step.SAME, None, (members if isinstance(node, ast.List) else tuple(members),))
        case ast.Call(keywords=[]) if operation.function is not None and (arguments := arguments_of(operation)):
            if operation.owner is None:
                return _call(operation.function, arguments[0])
            return _method_call(operation.function, operation.owner, arguments[0])
    return None


def plan_of_truth(value: Value) -> Plan | None:
    """The shortcut for `bool(value)`."""
    if v.class_of(value) in _SIZED:
        return Plan(Step.TRUTH, None, (value,))
    is_plain = (_are_values([each]) or _may_be_stored(each, "__bool__") for each in v.possibilities(value))
    return Plan(Step.CALL, bool, (value,)) if all(is_plain) else None


def plan_of_iterator(iterable: Value) -> Plan | None:
    """The shortcut for `iter(iterable)`."""
    if v.class_of(iterable) in _LAZY:
        return Plan(Step.ITERATE, None, (iterable,))
    return Plan(Step.CALL, iter, (iterable,)) if _is_container(iterable) else None


def plan_of_watched_store(value: Value) -> Plan | None:
    """The shortcut for a `Construction` that stores a number in an attribute, and tells the `WatchedState`."""
    if not (isinstance(value, v.Construction) and value.function is WatchedState.store):
        return None
    _, write, owner, name, number = value.arguments
    if write is not setattr or not v.is_number(number) or not isinstance(owner, v.Foreign):
        return None
    return Plan(Step.SET_ATTRIBUTE, setattr, (owner, name, number), changes=True, is_watched_store=True)


def plan_of_unpacking(value: Value) -> Plan | None:
    """The shortcut for the members of a value, for targets without a star."""
    return Plan(Step.UNPACK, None, (value,)) if _is_one_of(value, (list, tuple, None)) else None


def plan_of_object(value: Value) -> Plan | None:
    """The shortcut for the real object of a traced list or dict."""
    if isinstance(value, dict):
        return None if value else Plan(Step.CALL, dict, ())
    return Plan(Step.SAME, None, (value,)) if isinstance(value, list) else None


def is_index(value: Value) -> bool:
    """Whether the value is an integer that is sure to fit int64."""
    if type(value) is int:
        return abs(value) < 2**63
    is_number = type(value) is v.Number or isinstance(value, np.integer)
    return is_number and v.dtype_of(value).kind in "iu" and v.dtype_of(value) != np.uint64


def is_sized(value: Value) -> bool:
    """Whether the value's class keeps a length, or for a set a bound on it, where a list does."""
    return v.class_of(value) in _SIZED


def _read(owner: Value, key: Value) -> Plan | None:
    if is_index(key) and _is_one_of(owner, (list, tuple, None)):
        return Plan(Step.GET_ITEM, None, (owner, key))
    if v.class_of(owner) is defaultdict:
        return Plan(Step.LOOK_UP, operator.getitem, (owner, key), changes=True)
    if v.class_of(owner) is Counter and not isinstance(key, slice):  # Its own `__missing__` would count as a hook.
        return Plan(Step.CALL, dict.get, (owner, key, 0))
    if _is_one_of(owner, (dict, OrderedDict, *_SEQUENCES)):
        return Plan(Step.CALL, operator.getitem, (owner, key), is_long=isinstance(key, slice))
    return None


def _store(owner: Value, key: Value, value: Value) -> Plan | None:
    if is_index(key) and _is_one_of(owner, (list,)):
        return Plan(Step.SET_ITEM, operator.setitem, (owner, key, value), changes=True)
    if _is_one_of(owner, (list, deque, *_MAPPINGS)) and (not isinstance(key, slice) or _is_container(value)):
        return Plan(Step.CALL, operator.setitem, (owner, key, value), True, isinstance(key, slice))
    return None


def _comparison(op: ast.cmpop, left: Value, right: Value) -> Plan | None:
    if isinstance(op, (ast.Is, ast.IsNot)):
        return Plan(Step.IS if isinstance(op, ast.Is) else Step.IS_NOT, None, (left, right))
    if not isinstance(op, (ast.In, ast.NotIn)):
        is_plain = _are_values((left, right))
        return Plan(Step.CALL, OPERATORS[type(op)].python, (left, right), is_long=True) if is_plain else None
    if not _is_container(right):
        return None
    is_long = v.class_of(right) in _SEQUENCES
    return Plan(Step.CALL, operator.contains, (right, left), False, is_long, isinstance(op, ast.NotIn))


def _call(function: Any, arguments: Sequence[Value]) -> Plan | None:
    def is_among(functions: Sequence[Any]) -> bool:
        return any(function is each for each in functions)

    first = arguments[0] if arguments else None
    if function is len and len(arguments) == 1 and _is_container(first):
        return Plan(Step.SIZE, None, arguments) if v.class_of(first) in _SIZED else Plan(Step.CALL, len, arguments)
    if is_among(_ORDERING + _SEARCHING) and v.class_of(first) is list:
        return Plan(Step.CALL, function, arguments, is_among(_ORDERING), function is heapq.heapify)
    if is_among(_WRAPPING) and all(_is_plain(each) or v.class_of(each) in _LAZY for each in arguments):
        return Plan(Step.CALL, function, arguments)
    if is_among(_ITERATING + _CONVERTING) and all(map(_is_plain, arguments)) and v.holds_opaque(tuple(arguments)):
        return Plan(Step.CALL, function, arguments, is_long=True)
    if is_among([each.in_place for each in OPERATORS.values()]) and arguments and _are_values(arguments):
        return Plan(Step.CALL, function, arguments, changes=True, is_long=True)
    return None


def _method_call(method: Any, owner: Value, arguments: Sequence[Value]) -> Plan | None:
    if type(method) is not MethodDescriptorType or v.class_of(owner) not in _SIZED:
        return None
    name, operands = method.__name__, (owner, *arguments)
    if name.startswith("_") or not (name in _TAKING_MEMBERS or all(map(_is_plain, arguments))):
        return None
    if method is list.append and len(arguments) == 1:
        return Plan(Step.APPEND, method, operands, changes=True)
    if method is list.pop and not arguments:
        return Plan(Step.POP, method, operands, changes=True)
    is_quick = name in _QUICK or (name in ("pop", "remove") and v.class_of(owner) not in _SEQUENCES)
    return Plan(Step.CALL, method, operands, name not in _READING, not is_quick)


def _is_one_of(value: Value, classes: Sequence[type | None]) -> bool:
    """Whether the value is an object of one of the classes, wherever it is not None. None stands for an unknown one."""
    objects = [each for each in v.possibilities(value) if each is not None]
    return bool(objects) and all(v.class_of(each) in classes for each in objects)


def _is_container(value: Value) -> bool:
    """Whether the value is one of Python's own containers, or a view of one."""
    return _is_one_of(value, (*_SIZED, type({}.keys()), type({}.values()), type({}.items())))


def _is_plain(value: Value) -> bool:
    """Whether converting the value or iterating over it only reads it."""
    return _is_container(value) or has_no_hooks(value, Depth.TOP)


def _are_values(values: Sequence[Value]) -> bool:
    """Whether the operators of all these are Python's own."""
    return all(v.class_of(each) in _VALUES for value in values for each in v.possibilities(value))


def _may_be_stored(owner: Value, name: str) -> bool:
    """Whether the owner is an object whose class is not known, or keeps this attribute plainly."""
    objects = [each for each in v.possibilities(owner) if each is not None]
    kinds = filter(None, map(v.class_of, objects))
    return all(map(v.is_opaque, objects)) and all(is_plain_attribute(kind, name) for kind in kinds)
