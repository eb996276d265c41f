"""Assigns values to targets: names, items, attributes, and tuples of them."""

import ast
from collections.abc import Sequence
from functools import partial
from typing import Any

from sdfgjit.frontend.callbacks import write_back
from sdfgjit.frontend.callbacks.fragments import unstarred
from sdfgjit.frontend.callbacks.lifetimes import may_finalize, objects_in
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute, is_numeric, materialized
from sdfgjit.frontend.core.values import ArrayValue, Choice, Value
from sdfgjit.frontend.instances import lookup
from sdfgjit.frontend.instances.instance import Instance
from sdfgjit.frontend.instances.unpacking import listed_fields
from sdfgjit.frontend.interpreter import finalizers, list_operands, objects
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.introspection.classes import is_immutable_class
from sdfgjit.frontend.python import members, operators
from sdfgjit.frontend.python.iteration import unpacked, unrolled
from sdfgjit.frontend.syntax import trees


def assign(evaluator: Evaluator, target: ast.expr, value: Value, later: Sequence[ast.stmt] = ()) -> None:
    """Assign a value to one target. `later` are the assignments that the statement makes after this one."""
    if isinstance(target, ast.Name):
        evaluator.variables.bind(target.id, materialized(evaluator.b, value, target.id), target)
    elif isinstance(target, (ast.Tuple, ast.List)):
        parts = _unpack(evaluator, target, value, later)
        assign_all(evaluator, list(map(unstarred, target.elts)), parts, later)
    else:
        assert isinstance(target, (ast.Subscript, ast.Attribute))
        step = _step(target, value)
        evaluator.frame.todo = [step, *later]
        store: Any = _store_item if isinstance(target, ast.Subscript) else _store_attribute
        evaluator.lowered(step, partial(store, evaluator, step, target, value))


def assign_all(
    evaluator: Evaluator, targets: Sequence[ast.expr], values: Sequence[Value], later: Sequence[ast.stmt] = ()
) -> None:
    """Assign each value to its target, from left to right."""
    steps = list(map(_step, targets, values))
    for position, (target, value) in enumerate(zip(targets, values, strict=True), 1):
        assign(evaluator, target, value, [*steps[position:], *later])


def _step(target: ast.expr, value: Value) -> ast.Assign:
    """The statement that Python would run for one assignment whose value the tracer has."""
    return ast.copy_location(ast.Assign([target], ast.copy_location(trees.given(value), target)), target)


def _store_item(evaluator: Evaluator, step: ast.Assign, target: ast.Subscript, value: Value) -> None:
    """Assign an item. Python does that if the owner, the key or the value is one of its objects."""
    b, owner, key = evaluator.b, evaluator.operand(target.value), evaluator.operand(target.slice)
    if objects.store_item(evaluator, target, owner, key, value):
        return
    if isinstance(owner, ArrayValue):
        key, value = list_operands.converted(evaluator.emitter, (key, value))
    is_traced_container = isinstance(owner, (list, dict))
    if v.is_opaque(owner) or v.holds_opaque(key) or (v.holds_opaque(value) and not is_traced_container):
        evaluator.python.run(step)
    elif isinstance(value, Choice) and isinstance(owner, (ArrayValue, Choice)) and not is_numeric(value):
        distribute(b, partial(members.set_item, b), owner, key, value)
    else:
        distribute(b, partial(members.set_item, b, value=value), owner, key)


def _store_attribute(evaluator: Evaluator, step: ast.Assign, target: ast.Attribute, value: Value) -> None:
    """Assign an attribute. After a store to an outside object, later reads use the traced value."""
    b, owner, name = evaluator.b, evaluator.operand(target.value), target.attr
    if isinstance(owner, Instance):
        _store_field(evaluator, owner, name, value)
    elif setter := members.setter(evaluator.inputs, owner, name):
        evaluator.call(setter, [value], {})
    elif isinstance(owner, v.Foreign) and members.is_plain_storage(owner, name):
        step.value.given = value = materialized(b, value, name)  # type: ignore[attr-defined]
        if not members.is_unread_data(evaluator.inputs, owner, name):  # Then no object dies.
            finalizers.note_replacement(evaluator.inputs, owner, name)
        members.track_attribute(b, evaluator.inputs, owner, name, value)
        evaluator.inputs.note_store(owner)
        variable = evaluator.inputs.attribute_variable(owner, name)
        is_followed = variable in b.objects.initial_attributes
        if evaluator.inputs.is_watching or (is_followed and b.objects.deferring):
            kind, storage = owner.python_class, write_back.Storage(setattr, owner, name)
            may_raise = not lookup.is_field_name(kind, name) or (is_immutable_class(kind) and not kind.__dictoffset__)
            write_back.store(evaluator.python, step, variable, storage, value, may_raise)
        else:
            evaluator.python.run(step, "", write_back.STORE)
    elif v.is_opaque(owner):
        evaluator.python.run(step)
    else:
        members.set_attribute(evaluator.inputs, owner, name, value)


def _store_field(evaluator: Evaluator, owner: Instance, name: str, value: Value) -> None:
    """Assign an attribute of an instance that is taken apart."""
    is_frozen = lookup.is_generated(lookup.inherited(owner.kind, "__setattr__"))
    if not is_frozen and (setter := lookup.bound_setter(evaluator.inputs, owner, owner.kind, name)):
        evaluator.call(setter, [value], {})
    else:
        if any(map(may_finalize, objects_in(value))):  # Only a real object would let go of it at the right time.
            owner.make_real()
        members.set_attribute(evaluator.inputs, owner, name, value)


def _unpack(
    evaluator: Evaluator, target: ast.Tuple | ast.List, value: Value, later: Sequence[ast.stmt]
) -> Sequence[Value]:
    """The value for each member of a tuple or list of targets."""
    b, count = evaluator.b, len(target.elts)
    star = next((k for k, each in enumerate(target.elts) if isinstance(each, ast.Starred)), None)
    if isinstance(value, Instance):
        value = listed_fields(evaluator.inputs, value)
    if v.is_opaque(value):
        return tuple(evaluator.python.unpacked(target, value, count, star, later))
    if star is None:
        if not (isinstance(value, tuple) and len(value) == count):
            value = distribute(b, lambda whole: tuple(unpacked(b, whole, count)), value)
        parts: tuple[Value, ...] = materialized(b, tuple(v.members(value)))
        return parts
    parts = materialized(b, tuple(unrolled(b, value)))
    if len(parts) < count - 1:
        b.fail(ValueError, f"not enough values to unpack (expected at least {count - 1}, got {len(parts)})")
    end = star + len(parts) - count + 1
    mark = b.names.mark()
    rest = evaluator.identified(target.elts[star], b.new_list(parts[star:end]), mark)
    return [*parts[:star], rest, *parts[end:]]


def augment(evaluator: Evaluator, node: ast.AugAssign) -> None:
    """Trace an augmented assignment as `target = operator(target, value)`, with the target's parts evaluated once."""
    b, target, owner = evaluator.b, node.target, None
    if not isinstance(target, ast.Name):
        owner = evaluator.value(target.value)
        target = trees.changed(target, value=trees.located(trees.given(owner), target))
    if isinstance(target, ast.Subscript):
        key = evaluator.value(target.slice)
        if isinstance(key, tuple) or (isinstance(key, ArrayValue) and key.dtype.kind != "b"):
            key = materialized(b, key)
        target.slice = trees.located(trees.given(key), target)
    current, op = trees.changed(target, ctx=ast.Load()), operators.OPERATORS[type(node.op)]
    update = ast.copy_location(trees.call(trees.located(trees.given(op.in_place), node), current, node.value), node)
    evaluator.frame.todo = [ast.copy_location(ast.Assign([target], update), node)]
    old = evaluator.value(current)

    def updated() -> Value:
        value = evaluator.value(node.value)
        if (result := objects.operate(evaluator, update, node.op, old, value, is_in_place=True)) is not NotImplemented:
            return result
        if isinstance(old, ArrayValue):
            value = list_operands.converted(evaluator.emitter, value)
        if v.is_opaque(old) or (v.is_opaque(value) if isinstance(old, list) else v.holds_opaque(value)):
            evaluator.operand(update.func)
            return evaluator.python.run(update, ast.unparse(node))
        return operators.update(b, op, old, value)

    new = evaluator.lowered(update, updated)
    if new is not old or not _holds_already(evaluator, current, owner, new):
        assign(evaluator, target, new)


def _holds_already(evaluator: Evaluator, target: ast.expr, owner: Value, array: Value) -> bool:
    """Whether an array that was updated in place need not be stored back. The right side may have rebound its place."""
    if not isinstance(array, ArrayValue) or array.memlet is None or isinstance(target, ast.Name):
        return False
    if isinstance(owner, ArrayValue):  # An index array gives a copy, and the rest give views.
        if isinstance(target, ast.Attribute):
            return members.is_plain_storage(owner, target.attr)
        return owner.memlet is not None and owner.memlet.container == array.memlet.container
    if isinstance(target, ast.Attribute):
        if not (members.is_instance_storage(owner, target.attr) and evaluator.lowers_attribute(owner, target.attr)):
            return False
    elif not isinstance(owner, (list, dict)):
        return False
    is_same = evaluator.value(target) is array
    evaluator.frame.began = None  # The update must not be done again.
    return is_same
