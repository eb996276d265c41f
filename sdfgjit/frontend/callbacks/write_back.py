"""Stores to the attributes of outside objects, to globals and to closure cells.

The trace follows their values as variables. A store is a callback, except in a loop that has no other effect but by
callbacks. There it only marks the variable *dirty*, and one callback writes all dirty ones back: before any other
callback, exit or exception, when the loop ends, and about fifty times a second. So what a thread, a signal handler or
Ctrl-C finds is a state that the loop has really been in, a moment ago.
"""

from __future__ import annotations

import ast
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import starmap
from operator import call
from typing import Any, NamedTuple, NoReturn

from sdfgjit.frontend.boundary.watched_state import WatchedState, paced
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.overhead import QUICK, Cost
from sdfgjit.frontend.callbacks.runner import PythonRunner
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Retrace, Treatment
from sdfgjit.frontend.core.types import NOTHING, TupleKind, instances_of, only
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.python.members import UNREAD
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import (
    BOOL,
    FALSE,
    FLOAT64,
    INT64,
    TRUE,
    Expr,
    Read,
    all_of,
    any_of,
    compare,
    constant,
    negation,
    operation,
)
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects.shortcuts import ObjectOperation

STORE = Effects(Use.KEPT, is_visible=True)
_PACE = Effects(Use.CONSUMED, is_confined=True)
_TRIPS_AND_TIME = only(TupleKind(tuple, (instances_of(int), instances_of(float))))
# Each costs the code of a callback.
_MOST_WRITE_BACKS = 48


class Storage(NamedTuple):
    """Where Python keeps a value, which `write(owner, name, value)` assigns."""

    write: Callable[[Any, str, Any], None]
    owner: Value
    name: str


class _Point(NamedTuple):
    """A place for a write-back, which is needed where the condition holds; and the variables there."""

    place: Draft
    condition: Expr
    variables: Mapping[str, Value]


def is_data(value: Value) -> bool:
    """Whether the value is made of numbers, arrays, None and constant texts, none of which does anything as it dies."""
    return all(part is None or type(part) in (str, tuple, ArrayValue) or v.is_number(part) for part in v.within(value))


def store(
    python: PythonRunner, like: ast.AST, variable: str, storage: Storage, value: Value, may_raise: bool = False
) -> None:
    """Have Python's storage get a value. The trace may follow it by this variable."""
    inputs, objects = python.inputs, python.inputs.b.objects
    if isinstance(objects.deferring, DeferringLoop) and variable in objects.initial_attributes and not may_raise:
        if python.emitter.may_call_back(python.frame) and objects.deferring.defers(variable, storage, value):
            return
    if inputs.is_watching:
        made = v.Construction(WatchedState.store, (inputs.watched_state(), *storage, value))
    else:
        made = v.Construction(storage.write, (storage.owner, storage.name, value))
    python.certain(like, made, NOTHING, STORE)


@contextmanager
def deferring_stores(emitter: Emitter, frame: Frame, node: ast.For | ast.While) -> Iterator[None]:
    """A context for tracing a loop, whose stores are deferred unless it is unfit for that or a loop around it has."""
    b = emitter.inputs.b
    is_on_cpu = emitter.feedback.may_outline and not (emitter.is_preview or emitter.inputs.homes)
    is_guarded = any(isinstance(step, ast.Try) for each in frame.callers for step in each.path)
    is_possible = is_on_cpu and emitter.may_call_back(frame) and not (b.objects.deferring or b.recursions or is_guarded)
    if not is_possible or b.has_hint(Treatment.WRITE_THROUGH, frame.site(node)):
        yield
        return
    before, start = b.reserve(), b.checkpoint()
    loop = b.objects.deferring = DeferringLoop(emitter, frame, node)
    b.before_emitting, ends = loop.note, True
    try:
        yield
    except Unreachable:
        ends = False
    finally:
        b.objects.deferring = b.before_emitting = None
    if loop.dirty:
        exits = [_Point(edge.place, TRUE, edge.variables) for edge in b.open_jumps[len(start.open_jumps) :]]
        exits += [_Point(b.reserve(), TRUE, b.objects.attributes)] if ends else []
        loop.finish(before, start.emitted().finished(), exits)
    if not ends:
        raise Unreachable


@dataclass(eq=False)
class DeferringLoop:
    """A loop that is being traced with its stores deferred. The write-backs are added once all of those are known."""

    emitter: Emitter
    frame: Frame
    node: ast.For | ast.While
    # For each variable that the loop assigns: its storage, and the flag that is set while that is out of date.
    dirty: dict[str, tuple[Storage, Memlet]] = field(default_factory=dict)
    _stored_at_once: set[str] = field(default_factory=set)
    # The variable and the region of each deferred store.
    _stores: list[tuple[str, object]] = field(default_factory=list)
    # The scalars that have to be set before the loop.
    _scalars: list[tuple[Memlet, Expr]] = field(default_factory=list)
    # By its `id`, each node that lets Python look, with the point in front of it.
    _points: dict[int, tuple[nodes.Node, _Point]] = field(default_factory=dict)

    def defers(self, variable: str, storage: Storage, value: Value) -> bool:
        """Mark a variable dirty, if its new value can wait. Returns whether it can."""
        b = self.emitter.inputs.b
        if not is_data(value):
            self._stored_at_once.add(variable)
            return False
        if variable not in self.dirty:
            self.dirty[variable] = storage, self._scalar("is_dirty", FALSE)
        for array in _arrays_in(value):
            b.will_change(array)
            array.region = None
        b.emit(nodes.Tasklet(self.dirty[variable][1], TRUE))
        self._stores.append((variable, b.region))
        b.changes.record(0)
        b.has_had_effect = True
        b.objects.variable_stores += 1
        return True

    def note(self, node: nodes.Node) -> None:
        """Keep a place for a write-back in front of a node that is about to be emitted, if it needs one."""
        b = self.emitter.inputs.b
        if _lets_python_look(node) and not b.open_nests:
            condition = negation(node.condition) if isinstance(node, nodes.Check) else TRUE
            self._points[id(node)] = node, _Point(b.reserve(), condition, dict(b.objects.attributes))

    def end_trip(self, python: PythonRunner, first_trips: int) -> None:
        """Emit a countdown of trips. At zero a callback sets it again, which brings a write-back with it."""
        b = python.inputs.b
        first = constant(first_trips, INT64)
        left, trips = self._scalar("trips_left", first), self._scalar("trips", first)
        then = self._scalar("written_at", constant(0.0, FLOAT64))
        b.emit(nodes.Tasklet(left, operation("subtract", INT64, Read(INT64, left), constant(1, INT64))))
        with b.when(compare("equal", Read(INT64, left), 0)):
            given = v.Number(int, Read(INT64, trips)), v.Number(float, Read(FLOAT64, then))
            count, now = python.certain(self.node, v.Construction(_next_pace, given), _TRIPS_AND_TIME, _PACE)
            for scalar, value in (left, count), (trips, count), (then, now):
                b.emit(nodes.Tasklet(scalar, value.expr))

    def finish(self, before: Draft, body: nodes.Body, exits: Sequence[_Point]) -> None:
        """Add the write-backs, and the scalars in `before`. `exits` are the ends of the loop."""
        lookers = [node for node in walk(body) if _lets_python_look(node)]
        if any(id(node) not in self._points for node in lookers) or len(lookers) > _MOST_WRITE_BACKS:
            self._write_through()
        if any(isinstance(node, ObjectOperation) for node in lookers):  # A store in place costs as little as they do.
            self._write_through()
        points = [*(self._points[id(node)][1] for node in lookers), *exits]
        values = [[self._value(point, variable) for variable in self.dirty] for point in points]
        handed_over = {array.container for array in _arrays_in(values)}
        if not self._stored_at_once.isdisjoint(self.dirty) or self._has_other_effects(body, handed_over):
            self._write_through()
        if not self._adds_attributes_in_order():
            self._write_through()
        for scalar, first in self._scalars:
            before.add(nodes.Tasklet(scalar, first, line=self.emitter.inputs.b.line))
        for point, present in zip(points, values, strict=True):
            self._write_back(point, present)

    def _adds_attributes_in_order(self) -> bool:
        """Whether the attributes that may be new are always assigned together, in the order of their write-back."""
        initial = self.emitter.inputs.b.objects.initial_attributes
        new = [x for x in self.dirty if initial[x] is MISSING or initial[x] is UNREAD]
        if len(new) < 2:
            return True
        stores = [pair for pair in self._stores if pair[0] in new]
        runs = (stores[k : k + len(new)] for k in range(0, len(stores), len(new)))
        return all(run == [(variable, run[0][1]) for variable in new] for run in runs)

    def _write_through(self) -> NoReturn:
        raise Retrace((Treatment.WRITE_THROUGH, self.frame.site(self.node)))

    def _scalar(self, hint: str, initial: Expr) -> Memlet:
        self._scalars.append((Memlet.element(self.emitter.inputs.b.names.fresh(hint)), initial))
        return self._scalars[-1][0]

    def _value(self, point: _Point, variable: str) -> Value:
        """What a variable holds at a point, if it is dirty there."""
        b = self.emitter.inputs.b
        value = point.variables.get(variable, b.objects.initial_attributes[variable])
        if any(isinstance(part, v.Unmergeable) for part in v.within(value)):
            self._write_through()
        if any(array.identity for array in _arrays_in(value)):  # A view is boxed in the order of the program.
            self._write_through()
        return v.choice([(when, each if is_data(each) else None) for when, each in v.alternatives(value)])

    def _has_other_effects(self, body: nodes.Body, handed_over: set[str]) -> bool:
        """Whether the loop changes or reads, without a callback, anything that Python could see out of step."""
        aliases = self.emitter.inputs.b.aliases
        steps = [node for node in walk(body) if not (node.bodies or isinstance(node, (nodes.Callback, nodes.Return)))]
        made = {node.container for node in steps if isinstance(node, nodes.Alloc)}
        for node in steps:
            if isinstance(node, nodes.Invocation) or (node.raises and not isinstance(node, (nodes.Check, nodes.Raise))):
                return True
            if any(memlet.container.startswith("#") for memlet in (*node.inputs, *node.outputs)):
                return True
            written = set() if isinstance(node, (nodes.Alloc, nodes.Bind)) else {x.container for x in node.outputs}
            sharing = {each for name in written - made for each in (name, *aliases.partners.get(name, ()))}
            if any(map(aliases.is_visible, sharing)) or not handed_over.isdisjoint(sharing):
                return True
        return False

    def _write_back(self, point: _Point, values: Sequence[Value]) -> None:
        """Add the callback at one point."""
        inputs, line = self.emitter.inputs, self.emitter.inputs.b.line
        boxer, flags = Boxer(inputs, Use.KEPT), [Read(BOOL, flag) for _, flag in self.dirty.values()]
        rows = [
            boxer.box((v.Number(bool, flag), *storage, value))
            for flag, (storage, _), value in zip(flags, self.dirty.values(), values, strict=True)
        ]
        watch = boxer.box(inputs.watched_state() if inputs.is_watching else None)
        # It runs none of the user's code, so it need not keep the frame's objects alive.
        bare = Frame(self.frame.definition, self.frame.function)
        function = boxer.rare_function(bare, [ast.Expr(boxer.call(_write_dirty, watch, *rows))], self.node)
        self.emitter.overheads[function] = Cost(QUICK)
        writing = Draft([nodes.Callback(tuple(boxer.operands), (), frozenset(), "", function, line=line)])
        writing.extend(tuple(nodes.Tasklet(flag, FALSE, line=line) for _, flag in self.dirty.values()))
        point.place.add(nodes.Branch(all_of(point.condition, any_of(*flags)), (), line=line), writing, Draft())


def _lets_python_look(node: nodes.Node) -> bool:
    """Whether Python may run at the node, and go on from the present state."""
    if isinstance(node, (nodes.Check, nodes.Raise)):
        return node.failure.outcome is not nodes.Outcome.RERUN
    return isinstance(node, (nodes.Callback, nodes.Return))


def _arrays_in(value: Value) -> Iterator[ArrayValue]:
    return (part for part in v.within(value) if isinstance(part, ArrayValue))


def _write_dirty(watch: WatchedState | None, *rows: tuple[Any, ...]) -> None:
    """At run time: make the stores whose rows start with True."""
    due = [row[1:] for row in rows if row[0]]
    list(starmap(call, due))  # No bytecode runs between them, and so no signal handler and no other thread.
    for _, owner, name, value in due if watch else ():
        watch.note_store(owner, name, value)  # type: ignore[union-attr]


def _next_pace(trips: int, then: float) -> tuple[int, float]:
    """At run time: the trips until the next write-back, and the time."""
    now = time.monotonic()
    return paced(trips, now - then if then else 0.0), now
