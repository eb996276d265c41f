"""Attributes and items of values."""

import inspect
from functools import partial
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import values as v
from sdfgjit.frontend.branching import settled
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.fingerprint import MISSING
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.iteration import DictView, unrolled
from sdfgjit.frontend.numpy import index_objects, indexing, reductions, shapes, ufuncs
from sdfgjit.frontend.operators import require_own
from sdfgjit.frontend.registry import ATTRIBUTES, METHODS, Replacement
from sdfgjit.frontend.scalars import is_integer, to_constant
from sdfgjit.frontend.values import ArrayValue, Foreign, Method, Value

_UFUNC_METHODS: dict[str, Any] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "outer": ufuncs.outer,
    "at": indexing.ufunc_at,
}
_CHANGING_METHODS = {"append", "extend", "insert", "pop", "reverse", "update", "setdefault"}
_READING_METHODS = {"get", "keys", "values", "items", "copy"}
_PLAIN_DESCRIPTORS = (FunctionType, MemberDescriptorType, staticmethod, classmethod)


class Property(Method):
    """A getter that has still to be called."""


def get_attribute(b: Builder, inputs: Inputs, owner: Value, name: str) -> Value:
    if isinstance(owner, Foreign):
        return _foreign_attribute(b, inputs, owner, name)
    if isinstance(owner, (ArrayValue, v.Number, np.generic)):
        kind = np.ndarray if isinstance(owner, ArrayValue) else v.kind_of(owner)
        if not hasattr(kind, name):
            b.fail(AttributeError, f"{kind.__name__!r} object has no attribute {name!r}")
        if name == "T" and kind is not np.ndarray:
            return owner
        if name in ATTRIBUTES:
            return ATTRIBUTES[name].function(b, owner)
        if name in METHODS:
            return Method(owner, METHODS[name])
    elif isinstance(owner, np.ufunc) and name in _UFUNC_METHODS:
        return Method(owner, Replacement(f"{owner.__name__}.{name}", _UFUNC_METHODS[name]))
    elif isinstance(owner, (list, dict)):
        if name in _CHANGING_METHODS | _READING_METHODS and hasattr(owner, name):
            return Method(owner, Replacement(name, partial(_container_method, name), takes_choices=True))
    elif isinstance(owner, (slice, v.Range)) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    elif isinstance(owner, tuple):
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
    elif v.is_known(owner):
        with b.running_python():
            return getattr(owner, name)
    raise UnsupportedError(f"the attribute `{name}` of {v.describe(owner)}", v.MOVE_IT_OUT)


def _foreign_attribute(b: Builder, inputs: Inputs, owner: Foreign, name: str) -> Value:
    found = inspect.getattr_static(owner.value, name, MISSING)
    if isinstance(found, property) and not isinstance(owner.value, type):
        getter = inputs.member(owner, f".{name}.fget", partial(_getter, name))
        return Property(owner, getter)
    is_plain = isinstance(found, _PLAIN_DESCRIPTORS) or not hasattr(found, "__get__") or hasattr(found, "py_func")
    is_intercepted = isinstance(type(owner.value).__getattribute__, FunctionType)
    if found is MISSING or is_intercepted or not (is_plain or isinstance(owner.value, ModuleType)):
        raise UnsupportedError(
            f"the attribute `{name}` of {v.describe(owner)}, which is computed or missing", v.MOVE_IT_OUT
        )
    # The numbers in a module are usually constants, and those in an object usually are not.
    is_constant = isinstance(owner.value, (ModuleType, type))
    return inputs.member(owner, f".{name}", lambda value: getattr(value, name, MISSING), is_constant)


def _getter(name: str, instance: Any) -> Any:
    return getattr(getattr(type(instance), name, None), "fget", None)


def is_plain_storage(owner: Value, name: str) -> bool:
    """Whether assigning an attribute's own value to it does nothing."""
    if not isinstance(owner, Foreign):
        return isinstance(owner, ArrayValue) and name in ("real", "imag")
    setter = type(owner.value).__setattr__
    return not isinstance(setter, FunctionType) and not isinstance(inspect.getattr_static(owner.value, name), property)


def set_attribute(b: Builder, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, ArrayValue) and name == "shape":
        shapes.set_shape(b, owner, value)
    elif isinstance(owner, ArrayValue) and name in ("real", "imag") and owner.dtype.kind == "c":
        indexing.set_item(b, ATTRIBUTES[name].function(b, owner), Ellipsis, value)
    else:
        raise UnsupportedError(f"assigning to an attribute of {v.describe(owner)}", "return the value instead")


def _container_method(name: str, b: Builder, container: Value, /, *arguments: Value) -> Value:
    if name in _CHANGING_METHODS:
        require_own(b, container)
    if name in ("keys", "values", "items") and not arguments:
        b.names.fresh("view")
        return DictView(container, name, b.names.mark())
    arguments = settled(b, arguments)
    if name == "update" and not all(isinstance(each, dict) for each in arguments):
        raise UnsupportedError("updating a dict from anything but a dict", "assign its items one by one")
    if name == "extend" and len(arguments) == 1:
        arguments = (settled(b, tuple(unrolled(b, arguments[0]))),)
    elif arguments and name not in ("append", "update"):
        arguments = (_known_key(b, arguments[0]), *arguments[1:])
    with b.running_python():
        result = getattr(container, name)(*arguments)
    if name == "copy":
        return b.new_list(result) if isinstance(container, list) else b.new_dict(result.items())
    return result


def _known_key(b: Builder, key: Value) -> Any:
    if isinstance(key, slice):
        return slice(*(_known_key(b, part) for part in v.members(key)))
    if is_integer(key):
        return to_constant(b, key, "an index into a list, tuple or dict")
    if not v.is_known(key):
        raise UnsupportedError(f"{v.describe(key)} as the key of a list, tuple or dict", "use a NumPy array")
    return key


def get_item(b: Builder, owner: Value, key: Value) -> Value:
    if isinstance(owner, ArrayValue):
        return indexing.get_item(b, owner, key)
    if subscript := index_objects.subscript_of(owner):
        return subscript(b, key)
    if v.is_number(owner) and v.kind_of(owner) in v.PYTHON_DTYPES:
        b.fail(TypeError, f"{v.kind_of(owner).__name__!r} object is not subscriptable")
    if not isinstance(owner, (tuple, list, dict, str)):
        raise UnsupportedError(f"indexing {v.describe(owner)}", v.MOVE_IT_OUT)
    key = _known_key(b, key)
    with b.running_python():
        found = owner[key]
    return b.new_list(found) if isinstance(owner, list) and isinstance(key, slice) else found


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    if isinstance(owner, ArrayValue):
        indexing.set_item(b, owner, key, value)
    elif isinstance(owner, (list, dict)) and not isinstance(key, slice):
        require_own(b, owner)
        key, value = _known_key(b, key), settled(b, value)
        with b.running_python():
            owner[key] = value
    else:
        raise UnsupportedError(f"assigning to an item of {v.describe(owner)}", "use a NumPy array")
