"""Unpacks an instance, as in `x, y = point`, if its `__iter__` only lists some of its fields."""

import ast
from types import FunctionType

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core.values import Method, Value
from sdfgjit.frontend.instances import lookup
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import definition_of, plain_generator
from sdfgjit.frontend.syntax.source import Definition


def listed_fields(inputs: Inputs, instance: Instance) -> tuple[Value, ...]:
    """The values that iterating over the instance gives. Any other `__iter__` needs the real object."""
    function = lookup.inherited(instance.kind, "__iter__")
    method = lookup.bound_member(inputs, instance, instance.kind, "__iter__")
    if type(function) is not FunctionType or not isinstance(method, Method):
        instance.make_real()
    generator = plain_generator(function, function)
    if not generator and (function.__code__.co_freevars or inputs.global_name(function, "iter") is not iter):
        instance.make_real()
    try:
        definition = generator or definition_of(function)
    except UnsupportedError:
        instance.make_real()
    names = [_field_name(definition, member) for member in _members(definition)]
    values = tuple(instance.field(name) if name else MISSING for name in names)
    if not values or any(value is MISSING for value in values):
        instance.make_real()
    return values


def _members(definition: Definition) -> list[ast.expr | None]:
    """The expressions that the function yields or returns an iterator over; none if it does anything else."""
    if isinstance(definition, ast.Lambda):
        return []
    body = definition.body[ast.get_docstring(definition) is not None :]
    match body:
        case [ast.Return(ast.Call(ast.Name("iter"), [ast.Tuple(listed) | ast.List(listed)], []))]:
            return [*listed]
        case [ast.Expr(ast.YieldFrom(ast.Tuple(listed) | ast.List(listed)))]:
            return [*listed]
    yielded = [step.value for step in body if isinstance(step, ast.Expr) and isinstance(step.value, ast.Yield)]
    return [each.value for each in yielded] if len(yielded) == len(body) else []


def _field_name(definition: Definition, member: ast.expr | None) -> str | None:
    """The name `x`, if the expression is `self.x`."""
    match member:
        case ast.Attribute(ast.Name(owner), name) if [owner] == trees.positional_names(definition):
            return name
    return None
