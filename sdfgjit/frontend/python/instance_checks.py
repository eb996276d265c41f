"""Answers `isinstance` while tracing, where that depends on nothing but the classes themselves."""

import collections.abc
import numbers
from abc import ABCMeta
from collections.abc import Iterator
from types import UnionType
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.records import is_model
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.introspection.classes import is_immutable_class, may_pose

_STANDARD_CLASSES = [
    each for module in (numbers, collections.abc) for each in vars(module).values() if type(each) is ABCMeta
]
_STANDARD_HOOKS = [
    vars(each)["__subclasshook__"] for each in (object, *_STANDARD_CLASSES) if "__subclasshook__" in vars(each)
]


def is_instance(kind: type, classes: Value) -> bool:
    """The value of `isinstance(x, classes)` for any `x` of exactly this class."""
    return any(_is_instance_of(kind, each) for each in _listed(classes))


def _listed(classes: Value) -> Iterator[type]:
    """The classes in the second argument of `isinstance`."""
    found: Any = classes.value if isinstance(classes, v.Foreign) else classes
    if isinstance(classes, (tuple, UnionType)):
        for member in classes if isinstance(classes, tuple) else classes.__args__:
            yield from _listed(member)
    elif issubclass(type(found), type):
        yield found
    else:
        raise UnsupportedError(f"isinstance() with {v.describe(classes)} as the class", "name a class")


def _is_instance_of(kind: type, wanted: type) -> bool:
    """Whether any instance of exactly `kind` is one of `wanted`. It is unsupported if a hook could have a say."""
    is_derived = any(base is wanted for base in kind.__mro__)
    if kind is wanted:  # Python asks no hook then.
        return True
    are_records = issubclass(kind, tuple) and issubclass(wanted, tuple) and not is_derived
    if are_records and (is_model(kind) or is_model(wanted)):
        raise UnsupportedError("isinstance() with a class that an object has made for itself", "name a plain class")
    if _checks_like(type, wanted) and (is_derived or not may_pose(kind)):
        return is_derived
    if _is_plain_abstract(wanted) and not may_pose(kind):
        if is_derived:
            return True
        # Any other pair of classes may be registered with each other between two calls.
        is_standard = is_immutable_class(kind) and any(wanted is each for each in _STANDARD_CLASSES)
        if is_standard and all(map(_is_plain_abstract, _descendants(wanted))):
            return issubclass(kind, wanted)
    raise UnsupportedError(f"isinstance() with {wanted.__name__}, which only Python can answer", "name a plain class")


def _inherited(kind: type, name: str) -> Any:
    """A member as the class holds or inherits it, without its descriptor being run."""
    return next(vars(base)[name] for base in kind.__mro__ if name in vars(base))


def _checks_like(metaclass: type, wanted: type) -> bool:
    """Whether the class `wanted` has the instance and subclass checks of this metaclass."""
    hooks = "__instancecheck__", "__subclasscheck__"
    return all(_inherited(type(wanted), name) is vars(metaclass)[name] for name in hooks)


def _is_plain_abstract(wanted: type) -> bool:
    """Whether the class is an abstract base class with none but the standard hooks."""
    hook = _inherited(wanted, "__subclasshook__")
    return _checks_like(ABCMeta, wanted) and any(hook is each for each in _STANDARD_HOOKS)


def _descendants(kind: type) -> Iterator[type]:
    """All subclasses of a class, each of which an abstract class asks in turn."""
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _descendants(subclass)
