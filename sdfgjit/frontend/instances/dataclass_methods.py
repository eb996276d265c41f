"""Writes out the methods that `dataclass` has generated, which have no source, so that they can be traced."""

import ast
import dataclasses
import inspect
import sys
from functools import lru_cache
from types import FunctionType
from typing import Any

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Objects, replaces
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.introspection.classes import may_pose
from sdfgjit.frontend.syntax.definitions import traceable_code

_COMPARISONS = {"__eq__": "==", "__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}


def written_out(method: FunctionType, kind: type | None) -> FunctionType:
    """A function that does what a generated method does for an instance of this class. It has no defaults."""
    name = method.__code__.co_name
    owners = (base for base in getattr(kind, "__mro__", ()) if "__dataclass_fields__" in vars(base))
    owner = next((base for base in owners if vars(base).get(name) is method), None)
    if owner is None or not (name == "__init__" or name in _COMPARISONS):
        raise v.unsupported(f"the method `{name}` of a dataclass")
    return _written_out(method, owner)


@lru_cache(maxsize=256)
def _written_out(method: FunctionType, kind: Any) -> FunctionType:
    name = method.__code__.co_name
    scope: dict[str, Any] = {"__name__": kind.__module__}
    parameters = inspect.signature(method).parameters
    bare = [each.replace(default=each.empty, annotation=each.empty) for each in parameters.values()]
    body = _initializer(method, kind, scope) if name == "__init__" else _comparison(name, kind, scope)
    (definition,) = ast.parse("\n    ".join([f"def {name}{inspect.Signature(bare)}:", *body])).body
    assert isinstance(definition, ast.FunctionDef)
    file = f"<{kind.__module__}.{kind.__qualname__}.{name}>"
    return FunctionType(traceable_code(definition, file, (), f"{kind.__qualname__}.{name}"), scope)


def _initializer(method: FunctionType, kind: Any, scope: dict[str, Any]) -> list[str]:
    """The lines of `__init__`. What they refer to is added to `scope`."""
    parameters = inspect.signature(method).parameters
    self, *names = parameters
    fields, lines = dataclasses.fields(kind), ["pass"]
    scope.update(__store__=object.__setattr__, __is_left_out__=is_left_out)
    for field in fields:
        value = field.name
        if field.default_factory is not dataclasses.MISSING:
            scope[f"__factory_{field.name}__"] = field.default_factory
            value = f"__factory_{field.name}__()"
            value += f" if __is_left_out__({field.name}) else {field.name}" if field.init else ""
        elif not field.init:
            # Without slots, the instance finds the default in its class.
            if field.default is dataclasses.MISSING or not _mentions(method, field.name):
                continue
            value = f"__default_{field.name}__"
            scope[value] = field.default
        is_frozen = kind.__dataclass_params__.frozen
        lines.append(f"__store__({self}, {field.name!r}, {value})" if is_frozen else f"{self}.{field.name} = {value}")
    if "__post_init__" in method.__code__.co_names:
        passed_on = [name for name in kind.__dataclass_fields__ if name in set(names) - {x.name for x in fields}]
        lines.append(f"{self}.__post_init__({', '.join(passed_on)})")
    return lines


def _mentions(method: FunctionType, name: str) -> bool:
    """Whether the code has this name, as an attribute or as a text."""
    return name in method.__code__.co_names or name in method.__code__.co_consts


def _comparison(name: str, kind: Any, scope: dict[str, Any]) -> list[str]:
    """The lines of a comparison. What they refer to is added to `scope`."""
    scope.update(__have_one_class__=have_one_class)
    fields = [field.name for field in dataclasses.fields(kind) if field.compare]
    lines = ["if not __have_one_class__(self, other): return NotImplemented"]
    if name == "__eq__" and sys.version_info >= (3, 13):  # From then on, a NaN in a field is unequal to itself.
        terms = [f"self.{field} == other.{field}" for field in fields]
        return [*lines, f"return self is other or {' and '.join(terms) or True}"]
    left, right = ("".join(f"{owner}.{field}, " for field in fields) for owner in ("self", "other"))
    return [*lines, f"return ({left}) {_COMPARISONS[name]} ({right})"]


@dataclasses.dataclass
class _Sample:
    made: object = dataclasses.field(default_factory=object)


# The class of the default that stands for a call of a field's factory.
_FACTORY_MARK = type(inspect.signature(_Sample).parameters["made"].default)


def is_left_out(argument: object) -> bool:
    """Whether a field's factory has to give its value."""
    return type(argument) is _FACTORY_MARK


def have_one_class(left: object, right: object) -> bool:
    """Whether two objects are of the same class."""
    return left.__class__ is right.__class__


@replaces(is_left_out, objects=Objects.ANY)
def _is_left_out(b: Builder, argument: Value) -> bool:
    return v.class_of(argument) is _FACTORY_MARK


@replaces(have_one_class, objects=Objects.ANY)
def _have_one_class(b: Builder, left: Value, right: Value) -> bool:
    kinds = v.class_of(left), v.class_of(right)
    if None in kinds or any(map(may_pose, kinds)):
        raise v.unsupported(f"comparing {v.describe(left)} with {v.describe(right)}")
    return kinds[0] is kinds[1]
