"""Named tuples whose class an object has made for itself, so that the next object has another, equal one.

The trace works with a *model*: a class of its own with the same fields. It relies on the real class for nothing but its
layout, and reads that class again whenever it hands a record to Python.
"""

from collections import namedtuple
from typing import Any, NoReturn

from sdfgjit.frontend.core.values import unsupported

_MARK = "_is_model"
_PLAIN = dict(vars(namedtuple("Plain", ())))
_METHODS = {name: member.__code__ for name, member in _PLAIN.items() if hasattr(member, "__code__")}
_OPTIONAL = "__annotations__", "__orig_bases__"


def layout_of(kind: Any) -> str | None:
    """The name and the fields of a class as `namedtuple` makes it, without defaults; None for anything else."""
    if type(kind) is not type or kind.__bases__ != (tuple,):
        return None
    members = vars(kind)
    fields = members.get("_fields")
    if type(fields) is not tuple or members.keys() - {*fields, *_OPTIONAL} != _PLAIN.keys():
        return None
    if any(getattr(members[name], "__code__", None) is not code for name, code in _METHODS.items()):
        return None
    scope = getattr(kind.__new__, "__globals__", {})
    is_plain = str(scope.get("__name__")).startswith("namedtuple_") and not kind.__new__.__defaults__
    return " ".join((kind.__name__, *fields)) if is_plain else None


def members_of(record: Any) -> tuple[Any, ...] | None:
    """The members of a named tuple, as a plain one."""
    return tuple.__getitem__(record, slice(None)) if issubclass(type(record), tuple) else None


def model_of(layout: str) -> type:
    """A new model for the classes with this layout."""
    name, *fields = layout.split()
    model = namedtuple(name, fields, rename=True)  # type: ignore[misc]
    for member, value in (_MARK, True), ("__hash__", _refuse_as_key):
        setattr(model, member, value)
    return model


def is_model(kind: Any) -> bool:
    """Whether the value is a model, whose identity says nothing about that of the real class."""
    return type(kind) is type and _MARK in vars(kind)


def _refuse_as_key(record: Any) -> NoReturn:
    """A key is handed to Python as it is, so it must not have the model's class."""
    raise unsupported(f"a {type(record).__name__} as a key")
