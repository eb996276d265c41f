"""Conditional evaluation within an expression, and operations on values whose type depends on the path."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending, stored
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.graph import Edge, Unreachable
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.joins import join, usable
from sdfgjit.frontend.core.values import ArrayValue, Choice, Number, Value, alternatives, choice
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import TRUE, Expr, all_of, any_of, index_value, negation, select


def materialized(b: Builder, value: Value, hint: str = "value") -> Any:
    """The value in a form that can outlive the statement: arrays are stored, and numbers computed once."""
    if isinstance(value, ArrayValue):
        stored(b, value, hint)
        if value.identity and not value.identity.is_named:
            b.will_change(value.identity)
            value.identity.is_named = True
    elif type(value) is Number and value.wide is None:
        is_index = value.kind is int and b.is_fixed(value.expr)
        expr = index_value(b.index(value.expr, hint)) if is_index else b.materialize(value.expr, hint)
        return Number(value.kind, expr, origins=value.origins)
    elif isinstance(value, Choice):
        results: dict[Expr, Expr] = {}
        options = []
        for condition, member in value.alternatives:
            if type(member) is Number and member.wide is None:
                results[member.expr] = results.get(member.expr) or b.materialize(member.expr, hint)
                member = Number(member.kind, results[member.expr])
            options.append((condition, member))
        return value if tuple(options) == value.alternatives else Choice(tuple(options))
    elif isinstance(value, v.Method):
        materialized(b, value.owner)
    elif type(value) is tuple:
        return tuple(materialized(b, member, hint) for member in value)
    return value


def conditional(b: Builder, condition: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """The value of `then() if condition else otherwise()`. Each arm is traced only on its own path."""
    if (known := b.facts.decide_branch(condition)) is not None:
        return then() if known else otherwise()
    store_pending(b)
    mark = b.names.mark()
    drafts: list[Draft] = []
    edges: list[Edge] = []
    attributes, stores = b.objects.attributes, b.objects.variable_stores
    for fact, arm in ((condition, then), (negation(condition), otherwise)):
        b.objects.attributes = dict(attributes)
        with b.control_flow(fact) as draft, suppress(Unreachable):
            drafts.append(draft)
            value = arm()
            value = value if is_numeric(value) else materialized(b, value)
            edges.append(Edge(b.reserve(), {"value": value, **b.objects.attributes}))
    results = [edge.variables["value"] for edge in edges]
    if len(edges) == 2 and not any(map(Draft.finished, drafts)) and all(map(is_numeric, results)):
        if b.objects.variable_stores == stores and not any(map(is_wide, v.within(tuple(results)))):
            return either(condition, *results)
    b.emit(nodes.Branch(condition, ()), *drafts)
    if not edges:
        raise Unreachable
    b.objects.attributes = join(b, edges, ["value", *b.objects.initial_attributes], mark)
    return usable(b.objects.attributes.pop("value"), "a value that")


def is_numeric(value: Value) -> bool:
    """Whether the value is a number on every path."""
    return all(map(v.is_number, v.possibilities(value)))


def either(condition: Expr, chosen: Value, otherwise: Value) -> Value:
    """One of two numbers, without a branch. Alternatives of one type become a single `select`."""
    options = [(all_of(condition, when), x) for when, x in _with_default(chosen)] + _with_default(otherwise)
    by_kind: dict[type, tuple[Expr, Value]] = {}
    for position, (when, member) in reversed(list(enumerate(options))):
        is_taken = all_of(*(negation(earlier) for earlier, _ in options[:position]), when)
        kind = v.kind_of(member)
        if kind in by_kind:
            is_later_taken, other = by_kind.pop(kind)
            if member is not other:
                member = v.number(kind, select(when, v.expr_of(member), v.expr_of(other)))
            is_taken = any_of(is_taken, is_later_taken)
        by_kind[kind] = (is_taken, member)
    return choice(list(reversed(by_kind.values())))


def distribute(b: Builder, function: Callable[..., Value], *operands: Value) -> Any:
    """The result of a function of the operands, which is called once for each type that they may have."""
    found = _first_choice(operands)
    if found is None:
        return function(*operands)

    def attempt(options: Sequence[tuple[Expr, Value]]) -> Value:
        (condition, member), *rest = options

        def take() -> Value:
            return distribute(b, function, *_replaced(operands, found, member))

        return conditional(b, condition, take, lambda: attempt(rest)) if rest else take()

    return attempt(found.alternatives)


def _with_default(value: Value) -> list[tuple[Expr, Value]]:
    """The value's alternatives, with no condition for the last."""
    *options, (_, last) = alternatives(value)
    return [*options, (TRUE, last)]


def _first_choice(value: Value) -> Choice | None:
    """The first `Choice` that the value is, or that its tuples and slices hold."""
    if isinstance(value, Choice):
        return value
    if isinstance(value, (tuple, slice)):
        return next(filter(None, map(_first_choice, v.members(value))), None)
    return None


def _replaced(value: Value, old: Choice, new: Value) -> Any:
    """The value, with `new` wherever it has the choice `old`."""
    if value is old:
        return new
    if isinstance(value, Choice) or _first_choice(value) is None:
        return value
    parts = [_replaced(member, old, new) for member in v.members(value)]
    return tuple(parts) if type(value) is tuple else type(value)(*parts)
