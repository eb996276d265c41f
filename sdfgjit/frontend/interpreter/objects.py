"""Traces the operations that a user's class defines: operators, items, truth and some of Python's functions.

Each function here gives the operation's value, or `NotImplemented` if no method of the user's is traced for it.
"""

import ast
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute
from sdfgjit.frontend.core.frames import CallSite
from sdfgjit.frontend.core.retracing import Treatment, falling_back_to
from sdfgjit.frontend.core.types import ObjectKind, Type, method_names, only
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.instances.creation import hint_for_real
from sdfgjit.frontend.instances.instance import Instance, Super
from sdfgjit.frontend.instances.special_methods import BUILTINS, Plan, SpecialMethods, may_be_object
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.python import operators
from sdfgjit.frontend.python.likely_types import likely_type_of
from sdfgjit.frontend.syntax import trees


def _methods(evaluator: Evaluator) -> SpecialMethods:
    return SpecialMethods(evaluator.inputs, evaluator.frame)


def _traced(
    evaluator: Evaluator,
    node: ast.expr | None,
    plan_for: Callable[..., Plan],
    *operands: Value,
    plain: Callable[..., Value] | None = None,
) -> Any:
    """The value of the node, by the plan for each type that the operands may have.

    `plain` lowers the operation for the types that are no objects.
    """
    site = CallSite(evaluator.frame, node) if node else None
    if not any(isinstance(each, v.Choice) for each in operands):
        plan = plan_for(*operands)
        return NotImplemented if plan is None else evaluator.call(plan, (), {}, site)
    if not any(_methods(evaluator).class_of(part) for each in operands for part in v.possibilities(each)):
        return NotImplemented

    def trace(*chosen: Value) -> Value:
        if plan := plan_for(*chosen):
            return evaluator.call(plan, (), {}, site)
        if plain is None or may_be_object(*chosen):
            raise v.unsupported(f"this operation on {v.describe(chosen[0])}")
        return plain(*chosen)

    return distribute(evaluator.b, trace, *operands)


def operate(evaluator: Evaluator, node: ast.expr, op: ast.AST, *operands: Value, is_in_place: bool = False) -> Any:
    """The result of an operator."""
    if not may_be_object(*operands):
        return NotImplemented
    is_chain = isinstance(node, ast.Compare) and node.ops[1:]
    plan_for = partial(_methods(evaluator).operator, op, is_in_place=is_in_place)
    plain = partial(operators.update if is_in_place else operators.operate, evaluator.b, operators.OPERATORS[type(op)])
    return _traced(evaluator, None if is_chain else node, plan_for, *operands, plain=plain)


def membership(evaluator: Evaluator, node: ast.Compare, member: Value, container: Value) -> Any:
    """The value of one `in` or `not in`."""
    if node.ops[1:] or not may_be_object(container):
        return NotImplemented
    plan_for = partial(_methods(evaluator).membership, member, wanted=isinstance(node.ops[0], ast.In))
    return _traced(evaluator, node, plan_for, container)


def item(evaluator: Evaluator, node: ast.Subscript, owner: Value, key: Value) -> Any:
    """The value of `owner[key]`."""
    if not may_be_object(owner):
        return NotImplemented
    return _traced(evaluator, node, lambda each: _methods(evaluator).method("__getitem__", each, key), owner)


def store_item(evaluator: Evaluator, target: ast.Subscript, owner: Value, key: Value, value: Value) -> bool:
    """Trace `owner[key] = value` as a statement that calls `__setitem__`. Returns whether there is one to trace."""
    plan = _methods(evaluator).method("__setitem__", owner, key, value) if may_be_object(owner) else None
    if plan:
        call = trees.located(trees.call(*map(trees.given, (plan.function, *plan.arguments))), target)
        evaluator.frame.todo = [trees.located(ast.Expr(call), target), *evaluator.frame.todo[1:]]
        evaluator.value(call)
    return bool(plan)


def for_truth(evaluator: Evaluator, node: ast.expr, value: Value) -> Value:
    """The result of `__bool__` for a node of which only the truth is wanted; or else the node's value."""
    if not may_be_object(value) or isinstance(value, v.Choice):
        return value
    retrace_hint = Treatment.CALLBACK, evaluator.frame.site(node)._replace(kind="truth")
    if retrace_hint in evaluator.b.retrace_hints or not (plan := _methods(evaluator).builtin(bool, value)):
        return value
    with falling_back_to(retrace_hint):
        return evaluator.call(plan, (), {}, CallSite(evaluator.frame, node))


def is_same(evaluator: Evaluator, left: Value, right: Value) -> Value:
    """The value of `left is right`, for any operands."""
    if isinstance(left, Instance):
        return left.is_same(right)
    return right.is_same(left) if isinstance(right, Instance) else operators.is_same(evaluator.b, left, right)


def class_of(evaluator: Evaluator, value: Value) -> Any:
    """The value of `type(value)`."""
    kind = _methods(evaluator).class_of(value)
    return NotImplemented if kind is None else evaluator.inputs.exposed(kind)


def built(evaluator: Evaluator, node: ast.expr, instance: Value) -> Value:
    """An instance that the node has just made, as a Python object."""
    assert isinstance(instance, Instance)
    made, fields = instance.handed_over()
    if not method_names(instance.kind).isdisjoint(fields):  # The trace would follow the class's method.
        instance.make_real()
    hints: dict[object, Type] = {name: likely for name, each in fields.items() if (likely := likely_type_of(each))}
    return evaluator.python.certain(node, made, only(ObjectKind(instance.kind, hints)))


def function_call(evaluator: Evaluator, node: ast.Call, function: Value) -> Any:
    """The value of a call of a class, or of a function of Python's that looks at the user's instances."""
    if isinstance(function, v.Foreign) and isinstance(function.value, type) and not evaluator.frame.is_repeated:
        # What Python makes outside any loop starts a continuation, where its attributes are variables.
        if hint_for_real(CallSite(evaluator.frame, node)) in evaluator.b.retrace_hints:
            return evaluator.python.run(node)
    if isinstance(function, v.Foreign) and function.value is dataclasses.replace and len(node.args) == 1:
        return _replaced(evaluator, node, function)
    if function is hasattr and len(node.args) == 2 and not (node.keywords or trees.contains(node.args, ast.Starred)):
        owner, name = map(evaluator.operand, node.args)
        return owner.has_plain_attribute(name) if isinstance(owner, Instance) and type(name) is str else NotImplemented
    count = 2 if function is super else 1 if function is type or any(function is each for each in BUILTINS) else None
    if len(node.args) != count or node.keywords or trees.contains(node.args, ast.Starred, ast.GeneratorExp):
        return NotImplemented
    *after, operand = map(evaluator.operand, node.args)
    if not may_be_object(operand):
        return NotImplemented
    if function is type:
        return class_of(evaluator, operand)
    if function is not super:
        return _traced(evaluator, node, partial(_methods(evaluator).builtin, function), operand)
    kind = None if isinstance(operand, v.Foreign) else _methods(evaluator).class_of(operand)
    match after:
        case [v.Foreign(value=type() as base)] if kind and base in kind.__mro__:
            return Super(evaluator.inputs, base, operand)
    return NotImplemented


def _replaced(evaluator: Evaluator, node: ast.Call, function: v.Foreign) -> Any:
    """The value of `dataclasses.replace`, which calls the class with the changes and the other fields."""
    if trees.contains(node.args, ast.Starred, ast.GeneratorExp) or not all(each.arg for each in node.keywords):
        return NotImplemented
    original = evaluator.operand(node.args[0])
    kind: Any = _methods(evaluator).class_of(original)
    if not dataclasses.is_dataclass(kind) or isinstance(original, v.Opaque):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    given = {str(each.arg): evaluator.operand(each.value) for each in node.keywords}
    kept = [name for name in names if name not in given]
    is_plain = len(dataclasses.fields(kind)) == len(kind.__dataclass_fields__) and given.keys() <= set(names)
    if not is_plain or any(isinstance(getattr(kind, name, None), property) for name in kept):
        return NotImplemented
    if not all(evaluator.lowers_attribute(original, name) for name in kept):
        return NotImplemented
    evaluator.inputs.pin(function)
    given |= {name: evaluator.attribute(node, name, original) for name in kept}
    return evaluator.call(evaluator.inputs.exposed(kind), (), given, CallSite(evaluator.frame, node))
