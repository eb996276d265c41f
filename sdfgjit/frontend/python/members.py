"""Lowers the attributes and items of values, and the methods of traced lists and dicts."""

import inspect
import sys
from collections.abc import Sequence
from enum import Enum
from functools import partial
from operator import attrgetter, getitem, setitem
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.boundary.sources import Attribute, Fixed
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.core import natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.registry import Entry, Objects, Role, entry_of, lowered_as, member, replaces
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.scalars import is_integer, to_constant, to_index
from sdfgjit.frontend.core.texts import constant_text, is_long_constant
from sdfgjit.frontend.core.values import ArrayValue, Foreign, Method, Value
from sdfgjit.frontend.introspection.classes import MISSING, MOST_SEPARATE_NUMBERS, is_immutable_class, is_intercepted
from sdfgjit.frontend.introspection.libraries import is_genuine, is_library, unpatched
from sdfgjit.frontend.numpy import index_objects, indexing, shapes
from sdfgjit.frontend.python.iteration import DictView, note_removal, unrolled
from sdfgjit.frontend.python.number_tables import table_in_place
from sdfgjit.frontend.python.operators import require_own
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import Index
from sdfgjit.markers import Frozen

_INTERCEPTORS = "setattr", "getattr", "getattribute"
_MOST_SELECTED = 64
# In place of the first value of an attribute that a loop assigns, and that nothing has read.
UNREAD = object()
_PLAIN_DESCRIPTORS = (FunctionType, MemberDescriptorType, staticmethod, classmethod)


class Property(Method):
    """A getter or setter that has still to be called."""


def exposed(inputs: Inputs, frame: Frame, owner: Value, name: str) -> tuple[Value, str]:
    """The owner and the name to read an attribute by.

    To the user's code, a constant whose attributes can change is a foreign object, so that they are guarded.
    """
    is_mutable_class = isinstance(owner, type) and not is_immutable_class(owner)
    if not frame.is_user_code or not (is_mutable_class or isinstance(owner, (Enum, ModuleType, FunctionType))):
        return owner, name
    # `name` and `value` are properties, which Python's own code backs with `_name_` and `_value_`.
    if isinstance(owner, Enum) and name in ("name", "value") and _static(type(owner), name) is vars(Enum)[name]:
        name = f"_{name}_"
    return inputs.exposed(owner), name


def is_lowered(inputs: Inputs, frame: Frame, owner: Value, name: str) -> bool:
    """Whether the tracer reads this attribute itself, on every path. Otherwise a callback does."""
    return all(_is_lowered(inputs.b, *exposed(inputs, frame, each, name)) for each in v.possibilities(owner))


def _is_lowered(b: Builder, owner: Value, name: str) -> bool:
    """Whether the tracer reads this attribute itself, for an owner that is no `Choice`."""
    if isinstance(owner, NativeValue):
        return owner.has_attribute(name)
    if _library_member(owner, name):
        return True
    if isinstance(owner, Foreign):
        is_assigned = any(variable.endswith(f".{name}") for variable in b.objects.initial_attributes)
        is_new = is_assigned and _static(owner.value, name) is MISSING and is_plain_storage(owner, name)
        return not b.has_hint(Treatment.VOLATILE, name) and (is_new or _is_followed(owner.value, name))
    if isinstance(owner, v.Opaque):
        found = inspect.getattr_static(owner.kind, name, None) if owner.kind and not is_library(owner.kind) else None
        is_changing = b.has_hint(Treatment.VOLATILE, name) or is_intercepted(owner.kind, "__getattribute__")
        return isinstance(found, (FunctionType, property)) and not is_changing
    if isinstance(owner, (ArrayValue, v.Number, np.generic)):
        return _builtin_member(owner, name).lowering is not None or not hasattr(v.class_of(owner), name)
    return not isinstance(owner, (list, dict)) or _builtin_member(owner, name).lowering is not None


def _builtin_member(owner: Value, name: str) -> Entry:
    """The entry for a member of a ufunc, a list, a dict or an array. A scalar has the members of an array."""
    kind = next((each for each in (np.ufunc, list, dict) if isinstance(owner, each)), np.ndarray)
    return entry_of(vars(kind).get(name))


def _library_member(owner: Value, name: str) -> Method | None:
    """The method or property of a library's object, if a plug-in has registered a lowering for it."""
    if not isinstance(owner, (Foreign, v.Opaque)):
        return None
    found = _static(owner.value if isinstance(owner, Foreign) else owner.kind, name)
    is_class = isinstance(owner, Foreign) and isinstance(owner.value, type)
    entry = lowered_as(Role.MEMBER, found)
    if not entry or (is_class and not isinstance(found, classmethod)):
        return None
    return (Property if inspect.isdatadescriptor(found) else Method)(owner, entry)


def _is_followed(value: Any, name: str) -> bool:
    """Whether the attribute of an outside object can be read now and guarded, without running the user's code."""
    found = _static(value, name)
    if issubclass(type(found), property) and not isinstance(value, type):
        return not is_library(found.fget)
    if found is MISSING and isinstance(value, ModuleType):  # It may import what it exports at first use.
        return is_genuine(value) and name in vars(value).get("__all__", ()) and hasattr(value, name)
    if found is MISSING or is_intercepted(type(value), "__getattribute__"):
        return False
    if isinstance(value, ModuleType):
        return name in vars(value)
    is_descriptor = hasattr(type(found), "__get__")
    is_plain = issubclass(type(found), _PLAIN_DESCRIPTORS) or not is_descriptor or bool(stand_in(found))
    # What a library's object holds is its own business, and may change in any of its methods.
    records = SimpleNamespace, super, getattr(sys.modules.get("argparse"), "Namespace", None)
    is_record = type(value) in records or isinstance(value, Enum)
    return is_plain and (is_record or not is_library(value if isinstance(value, type) else type(value)))


def _static(value: Any, name: str) -> Any:
    """An attribute as the object or its class holds it, without any hook being run; or `MISSING`."""
    if type(value) is ModuleType and not name.startswith("__") and name in vars(value):  # The commonest, as `np.sum`.
        return vars(value)[name]
    if type(value) is not super:
        return inspect.getattr_static(value, name, MISSING)
    order = value.__self_class__.__mro__  # type: ignore[attr-defined]
    later = order[order.index(value.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    return next((vars(base)[name] for base in later if isinstance(vars(base).get(name), FunctionType)), MISSING)


def get_attribute(inputs: Inputs, owner: Value, name: str) -> Any:
    """The value of an attribute for which `is_lowered` holds. A `Property` has yet to be called."""
    b = inputs.b
    if isinstance(owner, NativeValue):
        return owner.attribute(b, name)
    if found_member := _library_member(owner, name):
        return found_member
    if isinstance(owner, Foreign):
        return _foreign_attribute(b, inputs, owner, name)
    if isinstance(owner, v.Opaque):
        return _class_member(inputs, owner, owner.kind, name)
    if isinstance(owner, (ArrayValue, v.Number, np.generic)):
        kind = v.class_of(owner)
        if not hasattr(kind, name):
            b.fail(AttributeError, f"{kind.__name__!r} object has no attribute {name!r}")
        if name == "T" and kind is not np.ndarray:
            return owner
    if isinstance(owner, (ArrayValue, v.Number, np.generic, np.ufunc, list, dict)):
        entry = _builtin_member(owner, name)
        if entry.lowering:
            return entry.lowering(b, owner) if entry.role is Role.ATTRIBUTE else Method(owner, entry)
    if isinstance(owner, (slice, v.Range)) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, tuple):
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        found = inspect.getattr_static(type(owner), name, None)
        if name in _RECORD_METHODS and getattr(found, "__module__", None) == "collections":
            return Method(owner, Entry(name, _RECORD_METHODS[name], takes_choices=True, objects=Objects.ANY))
        if isinstance(found, (FunctionType, property)) and not is_library(getattr(found, "fget", found)):
            return _class_member(inputs, owner, type(owner), name)
    elif v.is_known(owner) and not isinstance(owner, (np.generic, list, dict)):
        with b.running_python():
            return unpatched(owner, name) if isinstance(owner, ModuleType) else getattr(owner, name)
    raise v.unsupported(f"the attribute `{name}` of {v.describe(owner)}")


def _class_member(inputs: Inputs, owner: Value, kind: type | None, name: str) -> Method:
    """A method or a property of the user's class, bound to an instance that is known only at run time."""
    if isinstance(inspect.getattr_static(kind, name), property):
        getter = inputs.member(inputs.constant(kind), f".{name}.fget", attrgetter(f"{name}.fget"), name=name)
        return Property(owner, getter)
    return Method(owner, inputs.attribute(inputs.constant(kind), Attribute(name), True))


def has_attribute(owner: Value, name: str) -> bool | None:
    """The value of `hasattr`, or None if only Python can tell."""
    if isinstance(owner, ArrayValue) or v.is_number(owner) or owner is None or type(owner) is tuple:
        return None if name == "mT" else hasattr(v.class_of(owner), name)
    return None


def _foreign_attribute(b: Builder, inputs: Inputs, owner: Foreign, name: str) -> Value:
    """The value of an attribute of an outside object: what the program has stored there, or else its first."""
    # In its own methods, a member of an enumeration is a constant again.
    instance = owner.value if isinstance(owner.source, Fixed) and isinstance(owner.value, Enum) else owner
    if issubclass(type(_static(owner.value, name)), property) and not isinstance(owner.value, type):
        return Property(instance, inputs.member(owner, f".{name}.fget", partial(_accessor, name, "fget"), name=name))
    variable = inputs.attribute_variable(owner, name)
    if variable not in b.objects.initial_attributes:
        if isinstance(_own_method(name, owner.value), FunctionType):  # A recursive one keeps its `self`.
            return Method(instance, inputs.member(owner, f".{name}.__func__", partial(_own_method, name), name=name))
        value = _value_at_entry(inputs, owner, name)
    else:
        value = b.objects.attributes.get(variable, b.objects.initial_attributes[variable])
        if _may_be_unread(value, name):
            b.require_hint(Treatment.ENTRY_VALUE, name)
        value = usable(value, f"`{variable}`")
    if any(each is MISSING for each in v.possibilities(value)):
        raise UnsupportedError(f"`{variable}`, which may not have been set", "set it beforehand")
    return value


def _own_method(name: str, instance: Any) -> Any:
    """The function of an attribute that is a method bound to this very instance, else None."""
    found = getattr(instance, name, None)
    return found.__func__ if type(found) is MethodType and found.__self__ is instance else None


def _value_at_entry(inputs: Inputs, owner: Foreign, name: str) -> Value:
    """The value that an attribute has when the call begins."""
    # The numbers in a module are usually constants, and those in an object usually are not.
    if isinstance(owner.value, ModuleType):
        note_outer_name(inputs.b, name, ModuleType)
    is_constant = isinstance(owner.value, (ModuleType, type, Frozen, Enum))
    return inputs.attribute(owner, Attribute(name, is_intercepted(type(owner.value), "__getattr__")), is_constant)


def note_outer_name(b: Builder, name: str, home: object) -> None:
    """Record a use of a global, a closure cell or a module's attribute.

    If the program assigns the name, a use in another `home` might be of the same variable.
    """
    homes = b.objects.outer_names.setdefault(name, set())
    homes.add(home)
    if name in b.objects.assigned_names and (len(homes) > 1 or home is ModuleType):
        b.require_hint(Treatment.VOLATILE, name)


def _accessor(name: str, role: str, instance: Any) -> Any:
    """The getter or the setter of a property of the instance's class."""
    return getattr(getattr(type(instance), name, None), role, None)


def is_plain_storage(owner: Value, name: str) -> bool:
    """Whether assigning to the attribute does nothing but store the value."""
    if not isinstance(owner, Foreign):
        return isinstance(owner, ArrayValue) and name in ("real", "imag")
    found = inspect.getattr_static(type(owner.value), name, None)
    is_managed = hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType)
    return not is_managed and not any(is_intercepted(type(owner.value), f"__{x}__") for x in _INTERCEPTORS)


def is_instance_storage(owner: Value, name: str) -> bool:
    """Whether the attribute is plain storage, and is not found in the object's class."""
    if not isinstance(owner, Foreign) or not is_plain_storage(owner, name):
        return False
    found = inspect.getattr_static(type(owner.value), name, None)
    return found is None or isinstance(found, MemberDescriptorType)


def setter(inputs: Inputs, owner: Value, name: str) -> Property | None:
    """The setter to trace for an assignment to the attribute, if that is a property of the user's."""
    if isinstance(owner, Foreign) and not is_intercepted(type(owner.value), "__setattr__"):
        found = inspect.getattr_static(type(owner.value), name, None)
        if isinstance(found, property) and found.fset and not is_library(found.fset):
            return Property(owner, inputs.member(owner, f".{name}.fset", partial(_accessor, name, "fset")))
    return None


def track_attribute(b: Builder, inputs: Inputs, owner: Foreign, name: str, value: Value) -> None:
    """Let later reads see the value that has just been stored in Python's object."""
    if isinstance(owner.value, (ModuleType, type)):  # It can be reached by other ways than this owner.
        b.require_hint(Treatment.VOLATILE, name)
    elif not b.has_hint(Treatment.VOLATILE, name):
        variable = inputs.attribute_variable(owner, name)
        if inputs.has_read(owner, name) or b.has_hint(Treatment.ENTRY_VALUE, name):
            first = _value_at_entry(inputs, owner, name)
        else:  # It needs no guard, unless it turns out to be read on a path without this store.
            first = v.Unmergeable("may not have been set", ((Treatment.ENTRY_VALUE, name),))
            if b.objects.deferring:  # Joins have to carry what is still to be written back.
                first = UNREAD
            inputs.watch_stored(owner, name)
        b.objects.initial_attributes.setdefault(variable, first)
        b.objects.attributes[variable] = value
        traced = (part for part in v.within(value) if isinstance(part, v.Traced))
        if not all(isinstance(part, (ArrayValue, v.Number)) for part in traced):
            b.objects.attributes_with_objects.add(variable)


def is_unread_data(inputs: Inputs, owner: Foreign, name: str) -> bool:
    """Whether an attribute has either its first value, which nothing has needed, or numbers that the program stored."""
    objects, variable = inputs.b.objects, inputs.attribute_variable(owner, name)
    value = objects.attributes.get(variable)
    return _may_be_unread(value, name) and variable not in objects.attributes_with_objects


def _may_be_unread(value: Value, name: str) -> bool:
    """Whether this value of an attribute is, on some path, its first one, which the trace has not read."""
    if isinstance(value, v.Unmergeable):
        return (Treatment.ENTRY_VALUE, name) in value.retrace_hints
    return any(each is UNREAD for each in v.possibilities(value))


def set_attribute(inputs: Inputs, owner: Value, name: str, value: Value) -> None:
    """Assign the shape, or the real or imaginary part, of an array."""
    if isinstance(owner, NativeValue):
        natives.required(inputs.b, setattr, owner, name, value)
    elif isinstance(owner, ArrayValue) and name == "shape":
        shapes.set_shape(inputs.b, owner, value)
    elif isinstance(owner, ArrayValue) and name in ("real", "imag") and owner.dtype.kind == "c":
        indexing.set_item(inputs.b, get_attribute(inputs, owner, name), Ellipsis, value)
    else:
        raise UnsupportedError(f"assigning to an attribute of {v.describe(owner)}", "return the value instead")


def _container_method(name: str, changes: bool, b: Builder, container: Any, /, *arguments: Value) -> Value:
    """Call a method of a traced list or dict, while tracing."""
    if changes:
        require_own(b, container)
    if name == "get" and (found := natives.lower(b, dict.get, (container, *arguments))) is not NotImplemented:
        return found
    if name in ("keys", "values", "items") and not arguments:
        return DictView(container, name, b.timestamp())
    arguments = materialized(b, arguments)
    if name == "update" and not all(isinstance(each, dict) for each in arguments):
        raise UnsupportedError("updating a dict from anything but a dict", "assign its items one by one")
    if name == "extend" and len(arguments) == 1:
        arguments = (materialized(b, tuple(unrolled(b, arguments[0]))),)
    elif arguments and name not in ("append", "update"):
        arguments = (_known_key(b, arguments[0]), *arguments[1:])
    size = len(container)
    with b.running_python():
        result = getattr(container, name)(*arguments)
    if isinstance(container, dict) and len(container) < size:
        note_removal(container)
    if name == "copy":
        return b.new_list(result) if isinstance(container, list) else b.new_dict(result.items())
    return result


def _register_methods(kind: type, names: str, changes: bool = False, objects: Objects = Objects.NESTED) -> None:
    for name in names.split():
        member(kind, name, takes_choices=True, objects=objects)(partial(_container_method, name, changes))


_register_methods(list, "append", changes=True, objects=Objects.ANY)
_register_methods(list, "extend insert pop reverse", changes=True)
_register_methods(dict, "pop setdefault update", changes=True)
_register_methods(list, "copy")
_register_methods(dict, "copy get items keys values")


def _as_dict(b: Builder, record: Any, /) -> Value:
    return b.new_dict(zip(record._fields, record, strict=True))


def _replaced(b: Builder, record: Any, /, **changes: Value) -> Value:
    with b.running_python():
        return record._replace(**{name: materialized(b, value) for name, value in changes.items()})


_RECORD_METHODS: dict[str, Any] = {"_asdict": _as_dict, "_replace": _replaced}


def _known_key(b: Builder, key: Value) -> Any:
    """An index or a key as a constant."""
    if isinstance(key, slice):
        return slice(*(_known_key(b, part) for part in v.members(key)))
    if is_integer(key):
        known = to_constant(b, key, "an index into a list, tuple or dict")
        return v.kind_of(key)(known) if v.is_number(key) else known  # A dict keeps the class of its key.
    if not v.is_known(key):
        raise UnsupportedError(f"{v.describe(key)} as the key of a list, tuple or dict", "use a NumPy array")
    return key


@replaces(getitem, objects=Objects.NESTED)
def get_item(b: Builder, owner: Value, key: Value) -> Value:
    """The value of `owner[key]`."""
    if is_long_constant(owner) and (type(owner) is bytes or not v.is_known(key)):
        owner = constant_text(b, owner)
    if (found := natives.lower(b, getitem, (owner, key))) is not NotImplemented:
        return found
    if isinstance(owner, ArrayValue):
        return indexing.get_item(b, owner, key)
    if subscript := index_objects.subscript_of(owner):
        return subscript(b, key)
    if v.is_number(owner) and v.kind_of(owner) in v.PYTHON_DTYPES:
        b.fail(TypeError, f"{v.kind_of(owner).__name__!r} object is not subscriptable")
    if not isinstance(owner, (tuple, list, dict, str)):
        raise v.unsupported(f"indexing {v.describe(owner)}")
    if isinstance(owner, (tuple, list)) and len(owner) > MOST_SEPARATE_NUMBERS and type(key) is v.Number:
        if is_integer(key) and (table := table_in_place(b, owner)):
            return table(_position(b, key, len(owner)))
    key = _known_key(b, key)
    with b.running_python():
        found = owner[key]
    return b.new_list(found) if isinstance(owner, list) and isinstance(key, slice) else found


def select_item(b: Builder, owner: Sequence[Value], key: Value) -> Value:
    """The member of a tuple or a list at an index that is known only at run time, by a binary search."""
    if type(owner) is str:
        return get_item(b, constant_text(b, owner), key)
    if not is_integer(key) or len(owner) > _MOST_SELECTED:
        return get_item(b, owner, key)
    index, count = _position(b, key, len(owner)), len(owner)

    def among(first: int, stop: int) -> Value:
        middle = (first + stop) // 2
        if middle == first:
            return owner[first]
        return conditional(b, at_most(middle, index), lambda: among(middle, stop), lambda: among(first, middle))

    return among(0, count) if count else b.fail(IndexError, "index out of range")


def _position(b: Builder, key: Value, count: int) -> Index:
    """The position that an index names in a sequence of this length. The program raises if there is none."""
    index = to_index(b, key)
    b.check(all_of(at_most(-count, index), at_most(index, count - 1)), IndexError, "index out of range")
    return index if b.facts.prove(at_most(0, index)) else index % max(count, 1)


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    """Lower `owner[key] = value`."""
    if natives.lower(b, setitem, (owner, key, value)) is not NotImplemented:
        return
    if isinstance(owner, ArrayValue):
        indexing.set_item(b, owner, key, value)
    elif isinstance(owner, (list, dict)) and not isinstance(key, slice):
        require_own(b, owner)
        key, value = _known_key(b, key), materialized(b, value)
        with b.running_python():
            owner[key] = value
    else:
        raise UnsupportedError(f"assigning to an item of {v.describe(owner)}", "use a NumPy array")
