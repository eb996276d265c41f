"""Loops that only another thread or a signal handler can end, by setting a global, an attribute or an item.

To the trace, such a flag is a constant. So a loop that one may end asks Python, now and then, whether anything has
changed. That keeps the loop in order, so only these do it:

- any loop with a test for leaving it that reads something from outside, and that nothing in the program can change;
- an outermost loop that has some exit, and that reads a bool from outside;
- an outermost `while` loop with a test for leaving it that reads a limit from outside. A global that no function
  of its file assigns is taken for a constant, and so is a library's number;
- any `while` loop whose own test reads a limit from outside that it could never reach.

Any other loop ends by itself, just as it would in Python if the change had come after it.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from enum import Enum

import numpy as np

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.frontend.boundary.watched_state import WatchedState
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.callbacks.write_back import DeferringLoop
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import Frame, TestInputs
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.types import instances_of
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import assigned, own_nodes
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import INT64, Expr, Read, compare, constant, evaluate, operation
from sdfgjit.ir.index import Index
from sdfgjit.ir.library import LibraryCall

_EXITS = ast.Break, ast.Return, ast.Raise
_POLL = Effects(Use.CONSUMED, is_confined=True)
# A loop with only scalar work makes this many trips before its first poll, so that a short call pays for none.
_SCALAR_TRIPS_BEFORE_POLL = 4096
_ENDLESS_COUNT = 10**12


class OutsideRead(Enum):
    """What was read from a global, an attribute or an outside container."""

    VALUE = "a number, text, member of an enumeration, container or None"
    CONSTANT = "a number that nothing seems to change"
    ENDLESS = "an infinity, or an integer that no loop counts up to"
    BOOL = "a bool"
    RAISE = "a bool that decides whether to raise"


def note_read(b: Builder, value: Value, seems_constant: bool = False) -> None:
    """Record a read of a global, an attribute, or a container that is not the function's own."""
    if v.kind_of(value) in (bool, np.bool_):
        b.objects.outside_reads.append(OutsideRead.BOOL)
    elif _is_endless(b, value):
        b.objects.outside_reads.append(OutsideRead.ENDLESS)
    elif seems_constant and v.is_number(value):
        b.objects.outside_reads.append(OutsideRead.CONSTANT)
    elif value is None or v.is_number(value) or isinstance(value, (str, Enum, list, dict)):
        b.objects.outside_reads.append(OutsideRead.VALUE)


def _is_endless(b: Builder, value: Value) -> bool:
    """Whether the value, in the call being traced, is a limit that stands for none."""
    if type(value) is v.Number and b.is_fixed(value.expr):
        value = evaluate(value.expr, b.facts.parameters, lambda memlet: b.fixed_scalars[memlet.container])
    if isinstance(value, (float, np.floating)):
        return math.isinf(value)
    return isinstance(value, (int, np.integer)) and abs(int(value)) >= _ENDLESS_COUNT


def note_test(b: Builder, frame: Frame, test: ast.expr, condition: Expr, seen: int) -> None:
    """Record what a test depends on. `seen` is the number of outside reads before it."""
    frame.tests[test] = TestInputs(b.is_fixed(condition), b.objects.outside_reads[seen:])


def note_branch(b: Builder, branch: ast.If, seen: int) -> None:
    """Record if a bool from outside decides whether to raise. `seen` is the number of outside reads before it."""
    if OutsideRead.BOOL in b.objects.outside_reads[seen:] and trees.contains(branch.body + branch.orelse, ast.Raise):
        b.objects.outside_reads.append(OutsideRead.RAISE)


def end_trip(
    python: PythonRunner,
    loop: ast.For | ast.While,
    before_loop: Draft,
    reads: list[object],
    counter: Index | None,
) -> None:
    """End a trip: emit a poll if a retrace hint asks for one, or else leave that hint if the loop needs it."""
    b, frame, emitter = python.inputs.b, python.frame, python.emitter
    if emitter.is_preview or not (frame.is_resumable and emitter.may_call_back(frame)):
        return
    retrace_hint = Treatment.POLL, frame.site(loop)
    if retrace_hint in b.retrace_hints:
        _poll(python, loop, before_loop if frame.is_in_recursion else b.entry)
    elif reads and _may_wait_for_flag(b, frame, loop, reads) and not _is_one_pass(counter, b.draft):
        b.reserve().retrace_hint = retrace_hint
    deferring = b.objects.deferring
    if isinstance(deferring, DeferringLoop) and deferring.node is loop and deferring.dirty:
        if not _is_one_pass(counter, b.draft):
            deferring.end_trip(python, _SCALAR_TRIPS_BEFORE_POLL if _is_scalar_work(b.draft.finished()) else 1)


def _may_wait_for_flag(b: Builder, frame: Frame, loop: ast.For | ast.While, reads: list[object]) -> bool:
    """Whether the loop is of one of the kinds above. `reads` are the outside reads of one trip."""
    if b.open_loops == 1 and OutsideRead.BOOL in reads:
        if OutsideRead.RAISE in reads or isinstance(loop, ast.While) or trees.contains(own_nodes(loop), *_EXITS):
            return True
    tests = {node: frame.tests[node] for node in _exit_tests(loop) if node in frame.tests}
    if isinstance(loop, ast.While):
        if any(OutsideRead.ENDLESS in tests[part].reads for part in _parts(loop.test) if part in tests):
            return True
    if b.open_loops == 1 and isinstance(loop, ast.While):
        if any({OutsideRead.VALUE, OutsideRead.ENDLESS}.intersection(test.reads) for test in tests.values()):
            return True
    # A flag may also come through a variable, as in `state = job.state`.
    return any(test.reads or trees.mentioned(node) & assigned(loop) for node, test in tests.items() if test.is_steady)


def _is_one_pass(counter: Index | None, trip: Draft) -> bool:
    """Whether the loop only walks along an array, with scalar work. It is soon over, and has to be fast."""
    body = trip.finished()
    if counter is None or not _is_scalar_work(body):
        return False
    return any(counter.symbols & access.memlet.symbols for access in accesses_in(body))


def _is_scalar_work(body: nodes.Body) -> bool:
    """Whether the body has no loop, call or library operation."""
    return not nodes.State(body).contains(nodes.Counted, nodes.While, nodes.Invocation, LibraryCall)


def _poll(python: PythonRunner, loop: ast.For | ast.While, start: Draft) -> None:
    """Emit a countdown of trips, which is set in `start`. At zero, Python says whether to go on, and for how long."""
    b, frame, emitter = python.inputs.b, python.frame, python.emitter
    first_trips = _SCALAR_TRIPS_BEFORE_POLL if _is_scalar_work(b.draft.finished()) else 1
    with b.into(start):
        countdown = b.variable(constant(first_trips, INT64), "trips")
    left = Read(INT64, countdown)
    b.emit(nodes.Tasklet(countdown, operation("subtract", INT64, left, constant(1, INT64))))
    with b.when(compare("equal", left, 0)):
        # A flag is usually set once, so the function stays as it is. Its continuation must not be stopped for ever.
        arguments = python.inputs.watched_state(), countdown.container, not emitter.is_entry
        trips = python.certain(loop, v.Construction(WatchedState.poll, arguments), instances_of(int), _POLL)
        b.emit(nodes.Tasklet(countdown, trips.expr))
        frame.todo, frame.operands = [trees.located(ast.Pass(), loop)], {}
        with b.when(compare("equal", trips.expr, 0)):
            emitter.resume(frame, loop, None)


def _exit_tests(loop: ast.For | ast.While) -> Iterator[ast.expr]:
    """The tests for leaving the loop, split at `and`, `or` and `not`."""
    if isinstance(loop, ast.While):
        yield from _parts(loop.test)
    for branch in _branches(loop.body):
        if trees.contains(branch.body + branch.orelse, *_EXITS):
            yield from _parts(branch.test)


def _branches(body: Sequence[ast.stmt]) -> Iterator[ast.If]:
    """The `if` statements of a block, outside its inner loops."""
    for statement in body:
        if isinstance(statement, ast.If):
            yield statement
            yield from _branches([*statement.body, *statement.orelse])
        elif isinstance(statement, (ast.With, ast.Try)):
            yield from _branches(statement.body)


def _parts(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _parts(test.operand)
    elif isinstance(test, ast.BoolOp):
        yield from (part for operand in test.values for part in _parts(operand))
    else:
        yield test
