"""Decides which special methods of the user's an operation calls, for instances that are taken apart and for real ones.

Each function here gives a callable without parameters whose call is the operation, or None if only Python can do it.
"""

import ast
from collections.abc import Callable, Sequence
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.instances import lookup, protocols
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.introspection.classes import MISSING, is_immutable_class
from sdfgjit.frontend.introspection.libraries import package_of
from sdfgjit.frontend.python.operators import OPERATORS
from sdfgjit.ir.expr import FLOAT64, INT64

Plan = v.Partial | None
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# NumPy converts an object that has one of these, or defers to it.
_ARRAY_HOOKS = "len getitem array array_ufunc array_priority array_interface array_struct buffer".split()
# What NumPy's scalars become before they meet any other object.
_ITEMS: dict[type, type] = {np.float64: float, np.float32: float, np.int64: int, np.int32: int}
_NUMBERS = int, float, complex, np.generic
_OBJECTS = Instance, v.Foreign, v.Opaque


class _NeedsPython(Exception):
    """Raised if a method that the operation depends on cannot be traced."""


def may_be_object(*operands: Value) -> bool:
    """Whether one of the operands is, on some path, an object that may have special methods. This is a quick test."""
    return any(isinstance(part, _OBJECTS) for each in operands for part in v.possibilities(each))


class SpecialMethods:
    """The special methods of the operands in one frame."""

    def __init__(self, inputs: Inputs, frame: Frame) -> None:
        self._inputs, self._frame = inputs, frame

    def class_of(self, value: Value) -> type | None:
        """The class of an instance of the user's, and None for any other value."""
        if isinstance(value, Instance):
            return value.kind
        if not isinstance(value, _OBJECTS) or (isinstance(value, v.Opaque) and value.is_unseen):
            return None
        kind = value.python_class
        return kind if lookup.is_users_class(kind, package_of(self._frame.function.value)) else None

    def method(self, name: str, owner: Value, *arguments: Value) -> Plan:
        """The call of one special method, whose result is that of the operation."""
        kind = self.class_of(owner)
        if kind is None or not lookup.is_users_method(lookup.inherited(kind, name)):
            return None
        if self._inputs.b.has_hint(Treatment.VOLATILE, name):
            return None
        return self._call(lookup.guarded(self._inputs, kind, name), owner, *arguments)

    def builtin(self, function: Any, operand: Value) -> Plan:
        """The call of one of `BUILTINS`."""
        name = f"__{function.__name__}__"
        if (attempt := self.method(name, operand)) is None:
            kind = self.class_of(operand)
            if function is bool and kind and self._lacks(kind, name) and (size := self.method("__len__", operand)):
                return self._protocol(protocols.is_not_empty, size)
            return None
        if function is len:
            return self._protocol(protocols.length, attempt)
        return attempt if function is abs else self._protocol(protocols.converted, attempt, function)

    def membership(self, member: Value, container: Value, wanted: bool) -> Plan:
        """The operator `in`, or if membership is not `wanted`, `not in`."""
        attempt = self.method("__contains__", container, member)
        return attempt and self._protocol(protocols.membership, attempt, wanted)

    def operator(self, op: ast.AST, *operands: Value, is_in_place: bool = False) -> Plan:
        """A unary or binary operator, or a comparison."""
        name = OPERATORS[type(op)].python.__name__.rstrip("_")
        if len(operands) == 1:
            return self.method(f"__{name}__", *operands)
        if not any(map(self.class_of, operands)):
            return None
        try:
            attempts = self._attempts(name, is_in_place, *operands)
        except _NeedsPython:
            return None
        is_users = any(not v.is_known(each.function) for each in attempts)
        if not (is_users or any(isinstance(each, Instance) for each in operands)):
            return None
        if name in ("eq", "ne"):
            plan = self._protocol(protocols.compare_identities, *operands, name == "eq")
        else:
            plan = self._protocol(protocols.refuse)
        for attempt in reversed(attempts):
            plan = self._protocol(protocols.first_answer, attempt, plan)
        return plan

    def _attempts(self, name: str, is_in_place: bool, left: Value, right: Value) -> list[v.Partial]:
        """The methods that Python tries in turn for a binary operator."""
        is_comparison = name in _MIRRORED
        reflected = f"__{_MIRRORED[name]}__" if is_comparison else f"__r{name}__"
        if not self.class_of(left):
            left = self._yielding(name, left, right)
        first, second = v.class_of(left), v.class_of(right)
        if second is None:
            raise _NeedsPython
        attempts = [self._attempt(f"__{name}__", left, right)]
        if is_comparison or first is not second:
            is_derived = first is not second and first in second.__mro__
            is_overridden = lookup.inherited(second, reflected) is not lookup.inherited(first, reflected)
            comes_first = is_derived and (is_comparison or is_overridden)
            attempts.insert(0 if comes_first else 1, self._attempt(reflected, right, left))
        if is_in_place:
            attempts.insert(0, self._attempt(f"__i{name}__", left, right))
        return [each for each in attempts if each]

    def _yielding(self, operation: str, left: Value, right: Value) -> Value:
        """A left operand that is not the user's, as the right one's reflected method gets it."""
        kind = v.class_of(left)
        if kind in v.PYTHON_DTYPES or (operation in _MIRRORED and kind in (NoneType, str)):
            return left
        lacks = (self._lacks(v.class_of(right), f"__{name}__") for name in _ARRAY_HOOKS)
        if kind in _ITEMS and operation in ("add", "sub", "mul", "truediv") and all(lacks):
            return v.number(_ITEMS[kind], v.expr_of(left, FLOAT64 if _ITEMS[kind] is float else INT64))
        raise _NeedsPython

    def _attempt(self, name: str, owner: Value, other: Value) -> Plan:
        """The call of one operand's method, or None if it is certain to decline."""
        if attempt := self.method(name, owner, other):
            return attempt
        kind, is_users = v.class_of(owner), self.class_of(owner)
        found = lookup.inherited(kind, name)
        if not is_users:
            if issubclass(v.class_of(other), (*_NUMBERS, str)) or not is_immutable_class(kind):
                raise _NeedsPython
            # Any other is left to Python, but only if it is reached.
            return None if found is MISSING or kind in (*v.PYTHON_DTYPES, NoneType) else self._call(found, owner, other)
        if not self._lacks(kind, name):
            raise _NeedsPython
        if name == "__ne__" and (equal := self._attempt("__eq__", owner, other)):
            return self._protocol(protocols.negated_answer, equal)
        return None

    def _lacks(self, kind: type, name: str) -> bool:
        """Whether the class has no such method but that of `object`. If so, that is guarded."""
        if lookup.inherited(kind, name) is not vars(object).get(name, MISSING):
            return False
        lookup.guard_unchanged(self._inputs, kind, name)
        return True

    def _call(self, function: Value, *arguments: Value) -> v.Partial:
        return v.Partial(function, arguments, {}, self._inputs.b.timestamp())

    def _protocol(self, function: Callable[..., Any], *arguments: Value) -> v.Partial:
        assert isinstance(function, FunctionType)
        return self._call(self._inputs.function(function), *arguments)


# The built-in functions that call the special method of their name.
BUILTINS: Sequence[Any] = abs, bool, complex, float, int, len
