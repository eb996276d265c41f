"""The parts of a fingerprint that can take ever new values: texts, lengths, keys, and functions or classes made anew.

A trace may rely on a few such *variants* of an input. After those the input is *general*: a Python object, of which at
most the class is known. `dispatch/generality.py` keeps the count.
"""

from collections.abc import Hashable
from types import FunctionType
from typing import Any, NamedTuple

from sdfgjit.frontend.boundary.fingerprint import LONGEST_OPTION, Identity
from sdfgjit.frontend.introspection.classes import is_container, is_immutable_class, is_traceable, vector_member
from sdfgjit.frontend.introspection.libraries import is_made_anew
from sdfgjit.targets.arrays import home_of

# The variants that get code of their own, where the program looks into the input. A general function is a callback.
_MOST_OPTIONS, _MOST_LENGTHS, _MOST_FUNCTIONS, _MOST_CLASSES = 8, 4, 16, 2
# The length of a short tuple is usually a rank, and so part of a type.
_LONGEST_SHAPE = 16


class Variant(NamedTuple):
    """What a trace would rely on in the input at `path`. Variants count together if they are of one `family`."""

    path: str
    family: Hashable
    outline: Hashable
    most: int


class GeneralArgument(NamedTuple):
    """Among the guards that a trace does without: all that the fingerprint of this parameter has, but its class."""

    name: str


class OnTrial(NamedTuple):
    """Among the guards that a trace does without: that this general input could still get code of its own."""

    path: str
    family: Hashable


def variant_of(path: str, value: Any) -> Variant | None:
    """The variant that the value is, or None if the program's text bounds the fingerprints that it may have."""
    outline = _outline(value, 0)
    if outline is None:
        return None
    kind: Any = type(value)
    if made := _class_made_anew(value):
        return Variant(path, (made is value, made.__qualname__), outline, _MOST_CLASSES)
    most = _MOST_FUNCTIONS if kind is FunctionType else _MOST_LENGTHS if kind is list else _MOST_OPTIONS
    return Variant(path, kind, outline, most)


def general_class(value: Any) -> type | None:
    """The class that a general input is known to have, if any."""
    return type(value) if is_immutable_class(type(value)) else None


def _outline(value: Any, depth: int) -> Hashable:
    """The part of the value's fingerprint that can vary without end, or None if it has none."""
    kind = type(value)
    if kind is str:
        return value if len(value) <= LONGEST_OPTION else None
    if kind is FunctionType:
        return (value.__code__, id(value.__globals__)) if is_made_anew(value) else None
    if made := _class_made_anew(value):
        return Identity(made)
    if not (is_container(value) and is_traceable(value, depth)):
        return None
    if vector_member(value):
        return len(value)
    members = list(value.values() if kind is dict else value)
    if any(map(home_of, members)):  # Only compiled code can work on another target's arrays.
        return None
    inner = tuple(_outline(member, depth + 1) for member in members)
    if isinstance(value, tuple) and len(value) <= _LONGEST_SHAPE and all(each is None for each in inner):
        return None
    return (repr(list(value)), inner) if kind is dict else inner


def _class_made_anew(value: Any) -> type | None:
    """The value, if it is a class, or else its class; provided that such classes can be made again and again."""
    kind: type = value if issubclass(type(value), type) else type(value)
    return kind if not is_immutable_class(kind) and is_made_anew(kind) else None
