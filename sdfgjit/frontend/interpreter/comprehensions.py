"""Comprehensions and generator expressions: unrolled if they are short, and otherwise loops.

A list whose members have one layout is filled by a plain loop; see `sequences/`. Any other becomes a function with
loops, which can have effects and callbacks.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks import callees
from sdfgjit.frontend.core import types
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_element, store_pending
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import CallSite, Closure, Frame, Trip
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.retracing import Refusal, Retrace, Treatment, falling_back_to
from sdfgjit.frontend.core.scalars import to_flag
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter.assignment import assign
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.introspection.classes import MOST_SEPARATE_NUMBERS
from sdfgjit.frontend.python.iteration import (
    MOST_UNROLLED,
    exceeds_budget,
    is_short,
    items_of,
    mapped,
    one_by_one,
    unrolled_length,
)
from sdfgjit.frontend.python.likely_types import likely_item_type
from sdfgjit.frontend.python.traced_builtins import COMPENSATES_SUMS, add_term, total_of
from sdfgjit.frontend.sequences.collecting import collected
from sdfgjit.frontend.sequences.fixed_lists import FixedList
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import Expr, at_most
from sdfgjit.ir.index import ONE, ZERO, Index, as_index

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# A length that the arguments determine becomes a constant up to this size.
_MOST_FIXED = 16
_NO_LOCALS = ast.Lambda(trees.parameters([]), ast.Constant(None))
_ITERABLE, _RESULT = "__iterable__", "__result__"  # Parameters, so they have to be identifiers.


def comprehension(evaluator: Evaluator, node: Comprehension, is_folded: bool = False) -> Value:
    """The list, dict or set that a comprehension makes. A generator that is about to be used up gives a list.

    If it `is_folded`, its consumer would take each member before the next is made, which must make no difference.
    """
    b, retrace_hint, start = evaluator.b, (Treatment.LOOP, evaluator.frame.site(node)), evaluator.b.now()
    if retrace_hint in b.retrace_hints or isinstance(node, ast.SetComp):
        return as_loop(evaluator, node, node, None)
    with falling_back_to(retrace_hint):
        members = _members(evaluator, node, is_folded)
        if is_folded and (b.changes.has_any_since(start) or v.holds_opaque(members)):
            raise UnsupportedError("a generator whose members have effects", "write a loop")
    return members


def prefers_loop(evaluator: Evaluator, node: ast.GeneratorExp, consumer: Any) -> bool:
    """Whether a generator that is folded is best written as a loop. Arrays fuse only if it is unrolled."""
    if consumer is any or consumer is all or (consumer is sum and is_simple(node)):
        return True
    return evaluator.b.has_hint(Treatment.LOOP, evaluator.frame.site(node))


def as_loop(evaluator: Evaluator, node: Comprehension, whole: ast.expr, consumer: Any) -> Value:
    """The value of `whole`, which is the node itself or the call of `consumer` on it, by a function with loops."""
    if trees.contains(ast.walk(node), ast.NamedExpr):
        raise Refusal("`:=` in a comprehension", "write it as a loop")
    first = node.generators[0].iter
    arguments = [evaluator.value(first), *map(evaluator.value, getattr(whole, "args", ())[1:])]
    function = Closure(_definition(node, consumer, len(arguments) > 1), evaluator.frame)
    if consumer is sum and COMPENSATES_SUMS:
        arguments += map(evaluator.inputs.constant, (add_term, total_of))
    elif consumer is max or consumer is min:
        arguments.append(consumer)
    return evaluator.call(function, arguments, {}, CallSite(evaluator.frame, whole))


@lru_cache(maxsize=512)
def _definition(node: Comprehension, consumer: Any, has_start: bool) -> ast.FunctionDef:
    """The function for `as_loop`. It takes the first iterable, perhaps a start, and what the consumer needs."""
    result: ast.expr = trees.load(_RESULT)
    parameters = [_ITERABLE, _RESULT][: 1 + has_start]
    before: list[ast.stmt] = []
    after: list[ast.stmt] = []
    start: ast.expr | None
    step: ast.stmt
    if isinstance(node, ast.DictComp):
        key = trees.located(trees.store(".key", node.key), node.key)  # It is evaluated before the value.
        store = ast.Assign([ast.Subscript(result, trees.load(".key"), ast.Store())], node.value)
        start, step = ast.Dict([], []), ast.If(ast.Constant(True), [key, store], [])
    elif consumer is sum and COMPENSATES_SUMS:
        parameters += ["__add_term__", "__total_of__"]
        start, before = ast.Constant(0), _statements("__error__ = 0.0", node)
        step = _step("__result__, __error__ = __add_term__(__result__, __error__, __member__)", node.elt)
        after = _statements("return __total_of__(__result__, __error__)", node)
    elif consumer is max or consumer is min:
        parameters.append("__consumer__")
        start, before = None, _statements("__is_empty__ = True", node)
        is_better = f"__is_empty__ or __member__ {'>' if consumer is max else '<'} __result__"
        step = _step(f"if {is_better}: __result__ = __member__\n__is_empty__ = False", node.elt)
        after = _statements("if __is_empty__: return __consumer__(())", node)
    elif consumer is sum:
        start, step = ast.Constant(0), trees.store(_RESULT, ast.BinOp(result, ast.Add(), node.elt))
    elif consumer is any or consumer is all:
        test = node.elt if consumer is any else ast.UnaryOp(ast.Not(), node.elt)
        start, step = ast.Constant(consumer is all), ast.If(test, [ast.Return(ast.Constant(consumer is any))], [])
    else:
        is_set = isinstance(node, ast.SetComp)
        start = ast.Set([]) if is_set else ast.List([], ast.Load())
        step = ast.Expr(trees.call(ast.Attribute(result, "add" if is_set else "append", ast.Load()), node.elt))
    if start and not has_start:
        before.append(trees.store(_RESULT, start))
    body = [*before, _loops(node.generators, step), *after, ast.Return(result)]
    return trees.function_definition("<comprehension>", parameters, body, node)


def _loops(clauses: Sequence[ast.comprehension], step: ast.stmt) -> ast.stmt:
    """The loops and conditions of the clauses around a statement. The first iterable is a parameter."""
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            step = ast.If(test, [step], [])
        iterable = trees.load(_ITERABLE) if clause is clauses[0] else clause.iter
        step = ast.copy_location(ast.For(clause.target, iterable, [step], []), clause.target)
    return step


def _statements(text: str, like: ast.AST) -> list[ast.stmt]:
    """The statements of a text, all at the place of `like`."""
    module = ast.parse(text)
    for part in ast.walk(module):
        ast.copy_location(part, like)
    return module.body


def _step(text: str, member: ast.expr) -> ast.stmt:
    """Statements that use the member, under the name `__member__`."""
    return ast.If(ast.Constant(True), [trees.store("__member__", member), *_statements(text, member)], [])


def _members(evaluator: Evaluator, node: Comprehension, is_folded: bool) -> Value:
    """The list or dict of a comprehension, unrolled if it can be, and else as a fixed list."""
    b, (first, *later) = evaluator.b, node.generators
    items = items_of(b, evaluator.value(first.iter))
    if _makes_lasting_groups(evaluator, node, items):
        groups = v.Construction(_empty_lists, (v.integer(items.length),))
        kind = types.ObjectKind(list, {types.ITEM: types.instances_of(list)})
        return evaluator.python.certain(node, groups, types.only(kind))
    if is_folded or later or items.unroll or isinstance(node, ast.DictComp):
        return _unrolled(evaluator, node, items)
    retrace_hint = Treatment.LOOP, (FixedList, evaluator.frame.site(node))
    if b.has_hint(*retrace_hint) or not is_short(b, items.length):
        return _fixed_list(evaluator, node, items)
    with falling_back_to(retrace_hint):
        return _unrolled(evaluator, node, items)


def _makes_lasting_groups(evaluator: Evaluator, node: Comprehension, items: v.Items) -> bool:
    """Whether this is a `[[] for _ in range(n)]` that has to consist of Python's lists, which saves finding that out.

    It has to if a loop keeps it from one trip to the next, or for afterwards.
    """
    match node:
        case ast.ListComp(ast.List([]), [ast.comprehension(ast.Name(), _, [])]) if not items.runs_code:
            return evaluator.emitter.may_call_back(evaluator.frame) and _outlives_trip(evaluator.frame, node)
    return False


def _outlives_trip(frame: Frame, node: ast.expr) -> bool:
    """Whether the node's value goes to a variable that is needed after this trip of a loop, here or in a caller."""
    match frame.todo[:1]:
        case [ast.Assign([ast.Name(name)], value)] if value is node:
            liveness = frame.liveness
            if loops := [step.loop for step in frame.path if isinstance(step, Trip)]:
                return any(name in liveness.carried[loop] | liveness.after[loop] for loop in loops)
            results = (part.value for part in ast.walk(frame.definition) if isinstance(part, ast.Return))
            if frame.caller and any(getattr(result, "id", None) == name for result in results):
                return _outlives_trip(*frame.caller)
    return False


def _empty_lists(count: int) -> list[list[Any]]:
    return [[] for _ in range(count)]


def _fixed_list(evaluator: Evaluator, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, items: v.Items) -> Value:
    """The list of a comprehension with one loop, which fills columns. If Python is to keep it, it is boxed at once."""
    b, inner, (clause,), site = evaluator.b, _nested(evaluator), node.generators, evaluator.frame.site(node)

    def keeps(position: Index) -> Expr:
        assign(inner, clause.target, items.item(position))
        return inner.condition(ast.copy_location(ast.BoolOp(ast.And(), clause.ifs), node))

    def member(position: Index) -> Value:
        if not clause.ifs:
            assign(inner, clause.target, items.item(position))
        return inner.value(node.elt)

    hints = (Treatment.LOOP, site), (Treatment.OBJECT, site)
    made = collected(b, items.length, member, *hints, keeps=keeps if clause.ifs else None)
    if not b.has_hint(Treatment.OBJECT, site):
        return made
    if not made.can_be_an_object:
        raise Retrace(made.change_hint)
    likely = likely_item_type(b, replace(made.items(b), length=ONE))
    return replace(evaluator.python.as_object(node, made), hints={types.ITEM: likely})


def _unrolled(evaluator: Evaluator, node: Comprehension, items: v.Items) -> Value:
    """The list or dict of a comprehension whose loops and conditions are all decided while tracing."""
    b, inner, first = evaluator.b, _nested(evaluator), node.generators[0]
    length = unrolled_length(b, items.length, _MOST_FIXED)
    if length > MOST_SEPARATE_NUMBERS and not isinstance(node, ast.DictComp) and is_simple(node):
        if numbers := _computed_by_loop(inner, first.target, node.elt, items, length):
            return b.new_list(numbers)
    members: list[Any] = []
    mark, size = b.names.mark(), 0
    for _ in _scopes(inner, node.generators, items):
        count = len(members)
        is_costly = count and exceeds_budget(b.names.mark() - mark, count, max(count, length))
        if is_costly or max(count, size) >= MOST_UNROLLED:
            raise UnsupportedError("a long comprehension", "use a NumPy array")
        if isinstance(node, ast.DictComp):
            members += inner.pairs([node.key], [node.value])
        else:
            members.append(materialized(b, inner.value(node.elt)))
        size += sum(not v.is_known(part) and not v.members(part) for part in v.within(members[-1]))
    return b.new_dict(members) if isinstance(node, ast.DictComp) else b.new_list(members)


def _computed_by_loop(
    inner: Evaluator, target: ast.expr, element: ast.expr, items: v.Items, length: int
) -> list[Value] | None:
    """The members, as the elements of a vector that one loop fills; or None, with nothing emitted.

    They have to be numbers of one type. Constants cost nothing to unroll, and are worth more as they are.
    """
    if items.unroll or items.runs_code:
        return None
    b, extent = inner.b, as_index(length)
    store_pending(b)
    attributes = dict(b.objects.attributes)

    def traced(position: Index, *facts: Expr) -> tuple[v.Number, Draft] | None:
        start = b.checkpoint()
        with suppress(UnsupportedError, Unreachable), b.control_flow(*facts, is_loop=True) as draft:
            assign(inner, target, items.item(position))
            member = inner.value(element)
            now = b.objects.attributes  # No join carries them round this loop.
            if type(member) is v.Number and all(attributes.get(name) is value for name, value in now.items()):
                return member, draft
        b.roll_back(start)
        b.objects.attributes = dict(attributes)
        return None

    counter = b.counter("k", ZERO, extent)
    if not (traced(ZERO) and (found := traced(counter, at_most(0, counter), at_most(counter + 1, extent)))):
        return None
    member, body = found
    vector = b.allocate(member.expr.dtype, [extent], hint="members")
    with b.into(body):
        store_element(b, vector, [counter], member.expr)
    b.emit(nodes.Loop(str(counter), ZERO, extent, ()), body)
    return [v.Number(member.kind, vector.reader()([as_index(k)])) for k in range(length)]


def _nested(evaluator: Evaluator) -> Evaluator:
    """An evaluator for the comprehension's own scope."""
    return evaluator.within(Frame(_NO_LOCALS, evaluator.frame.function, evaluator.frame))


def _scopes(inner: Evaluator, clauses: Sequence[ast.comprehension], items: v.Items) -> Iterator[None]:
    """Give the comprehension's variables each of their values in turn. `items` are those of the first clause."""
    b, (first, *rest) = inner.b, clauses
    for member in one_by_one(b, items, _MOST_FIXED):
        assign(inner, first.target, member)
        if all(to_flag(b, inner.value(test), "a comprehension's condition") for test in first.ifs):
            yield from _scopes(inner, rest, items_of(b, inner.value(rest[0].iter))) if rest else [None]


def generator(evaluator: Evaluator, node: ast.GeneratorExp) -> Value:
    """An iterator whose elements are traced when they are asked for, so that a long generator becomes a loop."""
    if not is_simple(node):
        raise UnsupportedError("a generator with a condition or several loops", "write it as a list, or as a loop")
    b, (clause,), inner = evaluator.b, node.generators, _nested(evaluator)
    items = items_of(b, evaluator.value(clause.iter))

    def element(item: Value) -> Value:
        assign(inner, clause.target, item)
        return inner.value(node.elt)

    return mapped(b, items, element, evaluator.frame.site(node))


def has_plain_options(node: ast.Call) -> bool:
    """Whether it makes no difference if the call's keywords are evaluated after its generator has been used up."""
    return all(isinstance(keyword.value, (ast.Constant, ast.Lambda, ast.Name)) for keyword in node.keywords)


def has_options(node: ast.Call, function: Value) -> bool:
    """Whether this is a call of `max` or `min` with a key or a default, in a form that `extreme` takes."""
    if not ((function is max or function is min) and node.keywords) or trees.contains(node.args, ast.Starred):
        return False
    allowed = {"key", "default"} if len(node.args) == 1 else {"key"}
    is_walrus = trees.contains(ast.walk(node), ast.NamedExpr)
    return bool(node.args) and {keyword.arg for keyword in node.keywords} <= allowed and not is_walrus


def extreme(evaluator: Evaluator, node: ast.Call, function: Any) -> Value:
    """The value of a call that `has_options`, by a function with loops if its key can be traced."""
    b, first = evaluator.b, node.args[0]
    generator = first if isinstance(first, ast.GeneratorExp) and len(node.args) == 1 else None
    given = tuple(map(evaluator.operand, [generator.generators[0].iter] if generator else node.args))
    options = {str(keyword.arg): evaluator.operand(keyword.value) for keyword in node.keywords}
    if options.get("key") is None:
        options.pop("key", None)
    elif not generator and not callees.is_lowered(b, options["key"]):
        return evaluator.python.run(node)
    definition = _extreme_definition(node, generator, function, tuple(options))
    arguments = [given[0] if len(given) == 1 else given, function, *options.values()]
    return evaluator.call(Closure(definition, evaluator.frame), arguments, {}, CallSite(evaluator.frame, node))


@lru_cache(maxsize=512)
def _extreme_definition(
    node: ast.Call, generator: ast.GeneratorExp | None, function: Any, options: tuple[str, ...]
) -> ast.FunctionDef:
    """The function for `extreme`. It takes the first iterable, `max` or `min`, and the options."""
    lines = [
        "__rank__ = __key__(__member__)" if "key" in options else "__rank__ = __member__",
        f"if __is_empty__ or __rank__ {'>' if function is max else '<'} __best__:",
        "    __result__, __best__ = __member__, __rank__",
        "__is_empty__ = False",
    ]
    target = ast.copy_location(ast.Name("__item__", ast.Store()), node)
    clauses = generator.generators if generator else [ast.comprehension(target, node, [], 0)]
    step = _step("\n".join(lines), generator.elt if generator else trees.located(trees.load(target.id), node))
    otherwise = "__default__" if "default" in options else "__consumer__(())"
    before, after = _statements("__is_empty__ = True", node), f"if __is_empty__: return {otherwise}\nreturn __result__"
    parameters = [_ITERABLE, "__consumer__", *(f"__{name}__" for name in options)]
    body = [*before, _loops(clauses, step), *_statements(after, node)]
    return trees.function_definition("<comprehension>", parameters, body, node)


def is_simple(node: Comprehension) -> bool:
    """Whether the comprehension has one loop and no condition."""
    return len(node.generators) == 1 and not node.generators[0].ifs
