"""Comprehensions and generator expressions: unrolled if they are short, and otherwise functions with loops."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import syntax
from sdfgjit.frontend import values as v
from sdfgjit.frontend.assignment import assign
from sdfgjit.frontend.branching import settled
from sdfgjit.frontend.frames import CallSite, Closure, Frame
from sdfgjit.frontend.iteration import MOST_UNROLLED, items_of, one_by_one
from sdfgjit.frontend.lessons import Refusal, Way, avoidable
from sdfgjit.frontend.scalars import to_flag
from sdfgjit.frontend.values import Value
from sdfgjit.ir.index import Index

if TYPE_CHECKING:
    from sdfgjit.frontend.expressions import Evaluator

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# A length that the arguments determine becomes a constant up to this size.
_MOST_FIXED = 16
_NO_LOCALS = ast.Lambda(syntax.parameters([]), ast.Constant(None))
_ITERABLE, _RESULT = "__iterable__", "__result__"  # Parameters, so they have to be identifiers.


def comprehension(evaluator: Evaluator, node: Comprehension) -> Value:
    """The list, dict or set. A generator that is about to be used up gives a list."""
    lesson = Way.LOOP, evaluator.frame.site(node)
    if lesson in evaluator.b.lessons or isinstance(node, ast.SetComp):
        return as_loop(evaluator, node, node, None)
    try:
        return _unrolled(evaluator, node)
    except UnsupportedError as error:
        raise avoidable(error, [lesson]) from None


def prefers_loop(evaluator: Evaluator, node: ast.GeneratorExp) -> bool:
    """Whether a generator that is summed or searched is best written as a loop. Arrays fuse only if it is unrolled."""
    return is_simple(node) or (Way.LOOP, evaluator.frame.site(node)) in evaluator.b.lessons


def as_loop(evaluator: Evaluator, node: Comprehension, whole: ast.expr, consumer: Any) -> Value:
    """The value of `whole`, which is the node itself or the call of `consumer` on it."""
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        raise Refusal("`:=` in a comprehension", "write it as a loop")
    first = node.generators[0].iter
    arguments = [evaluator.value(first), *map(evaluator.value, getattr(whole, "args", ())[1:])]
    function = Closure(_definition(node, consumer, len(arguments) > 1), evaluator.frame, {}, 0)
    return evaluator.call(function, arguments, {}, CallSite(evaluator.frame, whole))


@lru_cache(maxsize=512)
def _definition(node: Comprehension, consumer: Any, has_start: bool) -> ast.FunctionDef:
    result = syntax.load(_RESULT)
    start: ast.expr
    step: ast.stmt
    if isinstance(node, ast.DictComp):
        key = syntax.located(syntax.store(".key", node.key), node.key)  # It is evaluated before the value.
        start, step = (
            ast.Dict([], []),
            ast.Assign([ast.Subscript(result, syntax.load(".key"), ast.Store())], node.value),
        )
        step = ast.If(ast.Constant(True), [key, step], [])
    elif consumer is sum:
        start, step = ast.Constant(0), syntax.store(_RESULT, ast.BinOp(result, ast.Add(), node.elt))
    elif consumer is any or consumer is all:
        test = node.elt if consumer is any else ast.UnaryOp(ast.Not(), node.elt)
        start, step = ast.Constant(consumer is all), ast.If(test, [ast.Return(ast.Constant(consumer is any))], [])
    else:
        is_set = isinstance(node, ast.SetComp)
        start = ast.Set([]) if is_set else ast.List([], ast.Load())
        step = ast.Expr(syntax.call(ast.Attribute(result, "add" if is_set else "append", ast.Load()), node.elt))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            step = ast.If(test, [step], [])
        iterable = syntax.load(_ITERABLE) if clause is node.generators[0] else clause.iter
        step = ast.copy_location(ast.For(clause.target, iterable, [step], []), clause.target)
    body = [*[syntax.store(_RESULT, start)] * (not has_start), step, ast.Return(result)]
    return syntax.function_definition("<comprehension>", [_ITERABLE, _RESULT][: 1 + has_start], body, node)


def _unrolled(evaluator: Evaluator, node: Comprehension) -> Value:
    b = evaluator.b
    members: list[Value] = []
    for inner in _scopes(evaluator, node.generators, _nested(evaluator)):
        if len(members) == MOST_UNROLLED:
            raise UnsupportedError("a long comprehension", "use a NumPy array")
        if isinstance(node, ast.DictComp):
            members += inner.pairs([node.key], [node.value])
        else:
            members.append(settled(b, inner.value(node.elt)))
    return b.new_dict(members) if isinstance(node, ast.DictComp) else b.new_list(members)


def _nested(evaluator: Evaluator) -> Evaluator:
    return evaluator.within(Frame(_NO_LOCALS, evaluator.frame.function, evaluator.frame))


def _scopes(outer: Evaluator, clauses: Sequence[ast.comprehension], inner: Evaluator) -> Iterator[Evaluator]:
    """The scope of a comprehension, once with each value of its variables."""
    first, *rest = clauses
    for member in one_by_one(outer.b, outer.value(first.iter), _MOST_FIXED):
        assign(inner, first.target, member)
        if all(to_flag(outer.b, inner.value(test), "a comprehension's condition") for test in first.ifs):
            yield from _scopes(inner, rest, inner) if rest else [inner]


def generator(evaluator: Evaluator, node: ast.GeneratorExp) -> Value:
    """Each element is evaluated when it is asked for, so a long generator becomes a loop."""
    if not is_simple(node):
        raise UnsupportedError("a generator with a condition or several loops", "write it as a list, or as a loop")
    b, (clause,), inner = evaluator.b, node.generators, _nested(evaluator)
    items = items_of(b, evaluator.value(clause.iter))

    def item(position: Index) -> Value:
        try:
            assign(inner, clause.target, items.item(position))
            return settled(b, inner.value(node.elt))
        except UnsupportedError as error:
            raise avoidable(error, [(Way.CALLBACK, evaluator.frame.site(node))]) from None

    return v.Items(items.length, item, None, items.unroll, False, b.region, (Way.CALLBACK, evaluator.frame.site(node)))


def is_simple(node: ast.GeneratorExp) -> bool:
    return len(node.generators) == 1 and not node.generators[0].ifs
