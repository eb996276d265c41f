"""Loops that only another thread or a signal handler can end, by setting a global, an attribute or an item.

To the trace, such a flag is a constant. So a loop that has an exit which nothing in the program can trigger, and whose
test reads something from outside, now and then asks Python whether anything has changed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import TYPE_CHECKING

from sdfgjit.frontend import syntax
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Draft, Scope
from sdfgjit.frontend.callbacks.boxing import Use
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.result_types import NumberKind, only
from sdfgjit.frontend.callbacks.resumption import resumption
from sdfgjit.frontend.callbacks.surroundings import Surroundings
from sdfgjit.frontend.lessons import Lesson, Way
from sdfgjit.frontend.liveness import own_nodes
from sdfgjit.frontend.values import Value
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import INT64, Read, compare, constant, operation

if TYPE_CHECKING:
    from sdfgjit.frontend.expressions import Evaluator

_POLL = Effects(Use.CONSUMED, is_confined=True)


class _Wanted(list[object]):
    """An empty draft that marks a loop as needing a poll. One in a pass that is thrown away does not count."""

    lesson: Lesson


def may_be_flag(value: Value) -> bool:
    """Whether a value from outside is of a kind that a loop could be told to stop by."""
    return value is None or v.is_number(value) or isinstance(value, (str, Enum, list, dict))


def end_trip(evaluator: Evaluator, loop: ast.For | ast.While, before_loop: Draft, has_read_outside: bool) -> None:
    """At the end of a trip: poll if the loop is known to need it, or else mark it if it does."""
    b, frame = evaluator.b, evaluator.frame
    if evaluator.emitter.is_preview or not (frame.is_resumable and evaluator.call.may_call_back(frame)):
        return
    lesson = Way.POLL, frame.site(loop)
    if lesson in b.lessons:
        return _poll(evaluator, loop, before_loop if frame.is_in_recursion else b.entry)
    for test in _exit_tests(loop):
        # A flag may also come through a variable, as in `stop = job.stop`.
        if test in frame.steady_tests and (frame.steady_tests[test] or (has_read_outside and _is_set_in(test, loop))):
            b.draft.append(mark := _Wanted())
            mark.lesson = lesson


def wanted_polls(draft: Draft) -> Iterator[Lesson]:
    """The lessons that give a poll to each marked loop."""
    for entry in draft:
        if isinstance(entry, _Wanted):
            yield entry.lesson
        elif isinstance(entry, (list, Scope)):
            yield from wanted_polls(entry if isinstance(entry, list) else list(entry.drafts))


def _poll(evaluator: Evaluator, loop: ast.For | ast.While, start: Draft) -> None:
    b, frame, emitter = evaluator.b, evaluator.frame, evaluator.emitter
    with b.into(start):
        countdown = b.variable(constant(1, INT64), "trips")
    left = Read(INT64, countdown)
    b.emit(nodes.Tasklet(countdown, operation("subtract", INT64, left, constant(1, INT64))))
    with b.when(compare("equal", left, 0)):
        # A flag is usually set once, so the function stays as it is. Its continuation must not be stopped for ever.
        arguments = evaluator.inputs.surroundings(), countdown.container, emitter.is_part
        trips = evaluator.python.certain(
            loop, v.Construction(Surroundings.poll, arguments), only(NumberKind(int)), _POLL
        )
        b.emit(nodes.Tasklet(countdown, trips.expr))
        frame.todo, frame.operands = [syntax.located(ast.Pass(), loop)], {}
        with b.when(compare("equal", trips.expr, 0)):
            emitter.leave(frame, loop, lambda boxer: resumption(boxer, frame, None, ast.Constant(None)))


def _exit_tests(loop: ast.For | ast.While) -> Iterator[ast.expr]:
    """The tests, and the parts of tests, that can end the loop by themselves."""
    if isinstance(loop, ast.While):
        yield from _deciding_parts(loop.test, False)
    for branch in _branches(loop.body):
        for arm, outcome in (branch.body, True), (branch.orelse, False):
            if any(isinstance(statement, (ast.Break, ast.Return, ast.Raise)) for statement in arm):
                yield from _deciding_parts(branch.test, outcome)


def _branches(body: Sequence[ast.stmt]) -> Iterator[ast.If]:
    for statement in body:
        if isinstance(statement, ast.If):
            yield statement
            yield from _branches([*statement.body, *statement.orelse])
        elif isinstance(statement, ast.With):
            yield from _branches(statement.body)


def _deciding_parts(test: ast.expr, outcome: bool) -> Iterator[ast.expr]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _deciding_parts(test.operand, not outcome)
    elif not isinstance(test, ast.BoolOp):
        yield test
    elif isinstance(test.op, ast.Or) == outcome:
        yield from (part for operand in test.values for part in _deciding_parts(operand, outcome))


def _is_set_in(test: ast.expr, loop: ast.stmt) -> bool:
    stored = (node.id for node in own_nodes(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return not syntax.mentioned(test).isdisjoint(stored)
