"""Looks up the members of a user's class as Python does, and guards what it finds."""

import inspect
from abc import ABC, ABCMeta
from types import FunctionType, MemberDescriptorType, MethodWrapperType, SimpleNamespace
from typing import Any, Generic

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.boundary.sources import Attribute
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Foreign, Method, Value
from sdfgjit.frontend.introspection.classes import MISSING, is_immutable_class, may_pose
from sdfgjit.frontend.introspection.libraries import is_installed, is_library, package_of
from sdfgjit.frontend.python.members import Property
from sdfgjit.targets.registry import is_own_module

# With one of these, an instance is more than its fields.
LIFE_HOOKS = "__new__", "__del__", "__getattr__", "__getattribute__", "__setattr__"
_PLAIN_BASES = object, ABC, Generic


def inherited(kind: type, name: str) -> Any:
    """A member as the class holds or inherits it, without its descriptor being run; or `MISSING`."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def is_generated(function: Any) -> bool:
    """Whether `dataclass` has written the function, which then has no source."""
    return type(function) is FunctionType and function.__code__.co_qualname.startswith("__create_fn__.")


def is_users_class(kind: Any, package: str) -> bool:
    """Whether the class is the user's own. Of those that are installed, only the ones in this package are."""
    if type(kind) not in (type, ABCMeta) or is_immutable_class(kind) or is_own_module(str(kind.__module__)):
        return False
    return not (is_library(kind) or may_pose(kind) or (is_installed(kind) and package_of(kind) != package))


def is_users_method(member: Any) -> bool:
    """Whether the member of a class is a function that the tracer follows."""
    return (type(member) is FunctionType and not is_library(member)) or bool(stand_in(member))


def can_take_apart(kind: type) -> bool:
    """Whether an instance of the class is nothing but its fields, and only `__init__` has a say in making one."""
    if kind is SimpleNamespace:
        return True
    if type(kind) not in (type, ABCMeta) or inspect.isabstract(kind) or may_pose(kind):
        return False
    bases = [base for base in kind.__mro__ if base not in _PLAIN_BASES]
    if not bases or any(is_immutable_class(base) or is_library(base) for base in bases):
        return False
    hooks = (vars(base)[name] for base in bases for name in LIFE_HOOKS if name in vars(base))
    return all(map(is_generated, hooks))  # That is the `__setattr__` of a frozen dataclass.


def is_field_name(kind: type, name: str) -> bool:
    """Whether `object.__setattr__` does nothing with this name but store the value in an instance."""
    found = inherited(kind, name)
    if type(found) is MemberDescriptorType:
        return name not in ("__dict__", "__weakref__")
    is_managed = hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")
    return bool(kind.__dictoffset__) and not is_managed


def guarded(inputs: Inputs, kind: type, name: str) -> Value:
    """The traced value of `kind.name`, or `MISSING`. Reading it must run none of the user's code."""
    is_new_each_time = type(getattr(kind, name, None)) is MethodWrapperType  # Such as the metaclass's `__or__`.
    return inputs.member(inputs.exposed(kind), f".{name}", Attribute(name), True, None if is_new_each_time else name)


def guard_unchanged(inputs: Inputs, kind: type, name: str) -> None:
    """Have later calls find what the class now has under this name, which the trace relies on but does not use."""
    found = inherited(kind, name)
    if not is_immutable_class(kind) and type(getattr(type(found), "__get__", None)) is not FunctionType:
        inputs.member(inputs.exposed(kind), f"'s {name}", Attribute(name))


def bound_member(inputs: Inputs, owner: Value, kind: type, name: str) -> Value:
    """What an instance gets for a member of this class, or `MISSING` if only Python can tell.

    A `Property` has yet to be called.
    """
    found = inherited(kind, name)
    if found is MISSING or inputs.b.has_hint(Treatment.VOLATILE, name):
        return MISSING
    if is_users_method(found):
        return Method(owner, guarded(inputs, kind, name))
    if type(found) is property and is_users_method(found.fget):
        return Property(owner, _accessor(inputs, kind, name, "fget"))
    if type(found) is staticmethod or not hasattr(type(found), "__get__"):
        return guarded(inputs, kind, name)
    if type(found) is classmethod and is_users_method(found.__func__):
        method = guarded(inputs, kind, name)
        assert isinstance(method, Method) and owner.python_class
        return Method(inputs.exposed(owner.python_class), method.function)
    return MISSING


def bound_setter(inputs: Inputs, owner: Value, kind: type, name: str) -> Property | None:
    """The setter to trace for an assignment to the attribute, if that is a property of the user's."""
    found = inherited(kind, name)
    if type(found) is not property or not is_users_method(found.fset) or inputs.b.has_hint(Treatment.VOLATILE, name):
        return None
    return Property(owner, _accessor(inputs, kind, name, "fset"))


def _accessor(inputs: Inputs, kind: type, name: str, role: str) -> Value:
    """The getter or the setter of a property."""
    descriptor = guarded(inputs, kind, name)
    assert isinstance(descriptor, Foreign)
    return inputs.member(descriptor, f".{role}", Attribute(role))
