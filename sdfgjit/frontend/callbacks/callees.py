"""Decides whether a call is traced, made while tracing, or left to a callback."""

import inspect
from collections.abc import Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType
from typing import Any

import numpy as np

from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.effects import has_fixed_text, is_plain_constant
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.encoded import holds_encoded
from sdfgjit.frontend.core.frames import Closure
from sdfgjit.frontend.core.registry import Entry, Objects, Role, entry_of, lowered_as
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Foreign, Method, Value
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.instances.lookup import can_take_apart, inherited, is_users_class, is_users_method
from sdfgjit.frontend.introspection.classes import is_named_tuple
from sdfgjit.frontend.introspection.libraries import is_library


def is_lowered(b: Builder, function: Value) -> bool:
    """Whether some calls of the function are traced, and not left to a callback."""
    if isinstance(function, v.Choice):
        return all(is_lowered(b, each) for each in function.parts)
    if isinstance(function, (Method, v.Partial)):
        return is_lowered(b, function.function)
    if isinstance(function, (Closure, Foreign)):
        return not is_separate(b, function) and (isinstance(function, Closure) or is_followed(function.value))
    if is_callable_instance(b, function):
        return True
    return lowered_entry(function) is not None or isinstance(function, np.ufunc) or _is_foldable(function)


def is_callable_instance(b: Builder, value: Value) -> bool:
    """Whether the value is taken apart or known only at run time, and its class has a `__call__` of the user's."""
    kind = value.python_class if isinstance(value, (Instance, v.Opaque)) else None
    if kind is None or not is_users_class(kind, "") or not is_users_method(inherited(kind, "__call__")):
        return False
    return not b.has_hint(Treatment.VOLATILE, "__call__")


def is_separate(b: Builder, function: Value) -> bool:
    """Whether the function is compiled by itself, and called through Python."""
    if isinstance(function, Method):
        return is_separate(b, function.function)
    if isinstance(function, Closure):
        return b.has_hint(Treatment.SEPARATE, (function.frame.file, function.definition.lineno))
    followed = (stand_in(function.value) or function.value) if isinstance(function, Foreign) else None
    return isinstance(followed, FunctionType) and b.has_hint(Treatment.SEPARATE, followed.__code__)


def takes(function: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> bool:
    """Whether a function that is lowered is so for these arguments, as far as can be told beforehand."""
    if isinstance(function, v.Partial):
        return takes(function.function, [*function.arguments, *arguments], {**function.keywords, **keywords})
    function = function.function if isinstance(function, Method) else function
    if isinstance(function, (Closure, Foreign, v.Choice, Instance, v.Opaque)):
        return True
    operands, entry = [*arguments, *keywords.values()], lowered_entry(function)
    if holds_encoded(operands) and (entry is None or entry.objects in (Objects.NONE, Objects.CAPTURED)):
        return False
    if entry is None and isinstance(function, np.ufunc):
        return getattr(np, function.__name__, None) is function and not v.holds_opaque(operands)
    if entry is None:
        return can_fold(function, [v.plain(each) for each in arguments], keywords)
    if entry.objects is Objects.NESTED:
        return not any(isinstance(each, v.Opaque) for each in operands)
    return entry.objects is not Objects.NONE or not v.holds_opaque(operands)


def lowered_entry(function: Value) -> Entry | None:
    """The entry whose lowering a call of the value reaches."""
    return function if isinstance(function, Entry) else lowered_as(Role.FUNCTION, function)


def can_fold(function: Value, arguments: list[Value], keywords: dict[str, Value]) -> bool:
    """Whether the call can be made now, while tracing."""
    if not (_is_foldable(function) and is_plain_constant([arguments, keywords])):
        return False
    if arguments and isinstance(arguments[0], (list, dict)):  # Its type is not Python's own.
        return False
    makes_text = function is repr or function is str or _is_method_of_constant(function)
    return not makes_text or has_fixed_text([arguments, keywords])


def _is_foldable(function: Value) -> bool:
    return entry_of(function).is_foldable or _is_method_of_constant(function)


def _is_method_of_constant(function: Value) -> bool:
    return isinstance(function, BuiltinMethodType) and isinstance(function.__self__, (str, int, float, complex))


def is_followed(function: Any) -> bool:
    """Whether the tracer can step into a real callable: the user's function, object or class."""
    if stand_in(function) or type(function) in (partial, staticmethod):
        return True
    if isinstance(function, type):
        return is_named_tuple(function) or can_take_apart(function)
    if not isinstance(function, FunctionType):
        function = inspect.getattr_static(type(function), "__call__", None)
    return isinstance(function, FunctionType) and not is_library(function)
