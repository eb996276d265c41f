"""Traces `for` and `while` statements."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.compound import can_run_in_python
from sdfgjit.frontend.callbacks.delegation import Delegation
from sdfgjit.frontend.callbacks.overhead import callbacks_of_a_thin_loop, costly_callbacks
from sdfgjit.frontend.callbacks.resumption import last_of_trip
from sdfgjit.frontend.callbacks.runner import rest_of_iterator
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import RestOfBlock, Trip
from sdfgjit.frontend.core.natives import Cursor, NativeValue
from sdfgjit.frontend.core.retracing import NeedsConstant, Retrace, Treatment
from sdfgjit.frontend.core.types import EXHAUSTED, ITEM, Type
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter import stop_flags
from sdfgjit.frontend.interpreter.assignment import assign
from sdfgjit.frontend.interpreter.catching import BEFORE_HANDLER
from sdfgjit.frontend.interpreter.executor import Executor
from sdfgjit.frontend.interpreter.layout_versions import for_each_layout
from sdfgjit.frontend.python.iteration import (
    exceeds_budget,
    fixed_length,
    items_of,
    require_unchanged,
    rest_of,
    walks_many_arrays,
)
from sdfgjit.frontend.python.likely_types import likely_item_of, likely_item_type
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import own_nodes
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import negation
from sdfgjit.ir.index import ZERO, Index, as_index, product
from sdfgjit.ir.library import LibraryCall

# A loop that needs its counter as a constant, as an index into a tuple say, is unrolled up to this length.
_MOST_TRIPS_UNROLLED = 64
# For any other obstacle there is a callback, so the loop is unrolled only if it is this short whatever the arguments.
_MOST_TRIPS_OTHERWISE = 16
_MOST_CALLBACKS_OF_A_RELAY = 8
_PREFIX = "the loop around "


class Loops:
    """The tracing of one loop statement."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._evaluator, self._control = executor, executor.evaluator, executor.control
        self._b, self._frame = executor.b, executor.frame
        self._before: Draft = self._b.reserve()
        self._is_unrolled = self._takes_arrays = False
        self._counter: Index | None = None
        self._seen = len(self._b.objects.outside_reads)

    def run(self, node: ast.For | ast.While) -> None:
        """Trace the loop. If its callbacks cost more than compiling it saves, the next attempt leaves it to Python."""
        b, frame, start = self._b, self._frame, self._b.checkpoint()
        emitter, site = self._evaluator.emitter, frame.site(node)
        if b.has_hint(Treatment.CALLBACK, site):
            return self._executor.run_in_python(node, emitter.feedback.loop_names[site], compiles_parts=False)
        earlier = len(emitter.overheads)

        def whole(end: str) -> None:
            with frame.jumping(ast.Break, end):
                self._for(node) if isinstance(node, ast.For) else self._while(node)
            self._executor.run(node.orelse)

        self._control.block("loop", frame.liveness.after[node], whole)
        has_callbacks = len(emitter.overheads) > earlier and not _starts_with_exception(node)
        if has_callbacks and frame.is_resumable and can_run_in_python(frame, node):
            body = _without_handlers(start.emitted().finished())
            names = costly_callbacks(body, emitter.overheads) or self._callbacks_of_a_relay(body)
            names = names or self._statements_on_every_trip(node, body)
            # An inner loop may have too few trips to make up for the callback that it would become.
            if not names and emitter.feedback.may_hand_back and not frame.is_repeated:
                names = callbacks_of_a_thin_loop(body, emitter.overheads)
            if names:
                emitter.feedback.loop_names[site] = _PREFIX + ", ".join(name.removeprefix(_PREFIX) for name in names)
                raise Retrace((Treatment.CALLBACK, site))

    def _statements_on_every_trip(self, node: ast.For | ast.While, loop: nodes.Body) -> list[str]:
        """The names of the callbacks for whole statements, if each trip makes one and has only scalar work besides."""
        inside = list(walk(loop))
        if sum(isinstance(each, (nodes.Counted, nodes.While, nodes.NestedSDFG, LibraryCall)) for each in inside) > 1:
            return []
        delegation = Delegation(self._b, self._frame, self._evaluator.emitter.feedback.run_separately)
        if delegation.has_work(node.body):
            return []
        whole = (each for each in node.body if isinstance(each, (ast.Try, ast.With, ast.Match)))
        places = {(type(each).__name__.lower(), each.lineno) for each in whole}
        callbacks = (each for each in inside if isinstance(each, nodes.Callback))
        return sorted({each.name for each in callbacks if each.line and (each.name, each.line.number) in places})

    def _callbacks_of_a_relay(self, loop: nodes.Body) -> list[str]:
        """The names of the loop's callbacks, if it takes arrays from Python and hands Python most of what it computes.

        Nothing fuses across those callbacks, and nothing is known of the arrays' sizes, which are often tiny.
        """
        if not self._takes_arrays or sum(isinstance(node, (nodes.Loop, nodes.While)) for node in walk(loop)) > 1:
            return []
        names = [node.name for node in walk(loop) if isinstance(node, nodes.Callback)]
        return list(dict.fromkeys(filter(None, names))) if len(names) > _MOST_CALLBACKS_OF_A_RELAY else []

    def _trip(self, node: ast.For | ast.While, item: Value = None, rest: Callable[[], Value] | None = None) -> None:
        """Trace one trip. For a `for` loop, `item` is assigned first, and `rest` gives the items that are left."""
        frame = self._frame

        def body(end: str) -> None:
            with frame.jumping(ast.Continue, end):
                for_each_layout(self._control, node, partial(self._executor.run, node.body))

        with frame.inside(Trip(node, rest)):
            if isinstance(node, ast.For):
                with frame.inside(RestOfBlock(node.body[0], node.body)):
                    assign(self._evaluator, node.target, item)
                del item  # A deferred array that is still referred to would have to be stored.
            self._control.block("trip", frame.liveness.carried[node] | frame.liveness.on_exhaustion[node], body)
            if not self._is_unrolled:
                reads = self._b.objects.outside_reads[self._seen :]
                stop_flags.end_trip(self._evaluator.python, node, self._before, reads, self._counter)
        self._executor.locate(node)

    def _for(self, node: ast.For) -> None:
        """Trace a `for` loop as a counted loop, or unroll it if it needs that and is short."""
        b = self._b
        iterable = self._evaluator.value(node.iter)
        if v.is_opaque(iterable) or isinstance(iterable, v.Choice):
            return self._for_object(node, iterable, likely_item_of(iterable))
        if isinstance(iterable, NativeValue) and (cursor := iterable.cursor(b)):
            return self._for_cursor(node, cursor)
        items = items_of(b, iterable)
        b.deferred.forget()
        real_iterator = Treatment.OBJECT, self._frame.site(node)
        if b.has_hint(*real_iterator):
            return self._for_object(node, replace(items, region=b.region), likely_item_type(b, items))

        def trip(position: Index) -> None:
            self._locate_trip(node, position)
            self._trip(node, items.item(position), lambda: rest_of(items, position + 1, real_iterator))

        failure = None
        if not items.unroll and not (items.length.is_constant and items.length.offset <= 1):
            hint = getattr(node.target, "id", "k")
            loop = partial(self._control.counted_loop, node, hint, items.length, items.regroup, trip)
            if items.grid and items.grid.shape:
                loop = partial(self._nest, node, items, items.grid, ())
            failure = self._control.attempt(loop)
            if failure is None:
                return
        length = self._unrolled_length(items, failure)
        if length is None:
            self._stop_unrolling(node, items, failure)
            raise UnsupportedError("a long loop over a list or tuple", "use a NumPy array")
        if walks_many_arrays(items) and not (failure or self._frame.is_repeated or self._evaluator.inputs.homes):
            self._stop_unrolling(node, items, None)  # A callback for each costs no more than an argument for each.
        self._is_unrolled, mark = True, b.names.mark()
        for position in range(length):
            if position and exceeds_budget(b.names.mark() - mark, position, length):
                self._stop_unrolling(node, items, failure)
            trip(as_index(position))
        require_unchanged(items.walked)

    def _stop_unrolling(self, node: ast.For, items: v.Items, failure: UnsupportedError | None) -> None:
        """Ask for a callback at the obstacle, or else for Python's own iterator. Returns if there can be neither."""
        if failure:
            raise failure
        if items.rest and self._frame.is_resumable and self._evaluator.emitter.may_call_back(self._frame):
            raise Retrace((Treatment.OBJECT, self._frame.site(node)))

    def _locate_trip(self, node: ast.For, counter: Index | None = None) -> None:
        self._executor.locate(node)
        self._counter = counter
        self._frame.began = None  # Python would start the whole loop again.

    def _nest(self, node: ast.For, items: v.Items, grid: v.Grid, outer: tuple[Index, ...]) -> None:
        """Trace a loop for each axis of the grid that `outer` has no index for yet."""
        if len(outer) == len(grid.shape):
            flat = sum((index * product(grid.shape[axis:]) for axis, index in enumerate(outer, 1)), ZERO)
            self._locate_trip(node, outer[-1])
            return self._trip(node, grid.item(outer), lambda: rest_of(items, flat + 1))
        extent = grid.shape[len(outer)]
        self._control.counted_loop(node, "k", extent, False, lambda k: self._nest(node, items, grid, (*outer, k)))

    def _unrolled_length(self, items: v.Items, failure: UnsupportedError | None) -> int | None:
        """The number of trips to unroll, or None if there are too many for the reason that the loop has."""
        if failure is None:
            return fixed_length(self._b, items.length)
        if isinstance(failure, NeedsConstant):
            return fixed_length(self._b, items.length, _MOST_TRIPS_UNROLLED)
        is_constant = self._b.facts.canonical(items.length).is_constant
        return fixed_length(self._b, items.length, _MOST_TRIPS_OTHERWISE) if is_constant else None

    def _for_object(self, node: ast.For, iterable: Value, likely: Type | None = None) -> None:
        """Trace a `for` loop that asks a Python iterator for each item, which is expected to have the `likely` type."""
        python, liveness = self._evaluator.python, self._frame.liveness
        iterator, effects = python.iterator(node, iterable)
        if likely:
            iterator = replace(iterator, hints={ITEM: likely})

        def trip(leave: Callable[[], None]) -> None:
            self._locate_trip(node)
            item = python.next_item(node, iterator, effects)
            self._takes_arrays = any(isinstance(part, v.ArrayValue) for part in v.within(item))
            self._control.branch(v.condition_for(item, EXHAUSTED), (), leave, lambda: None)
            self._trip(node, v.without(item, EXHAUSTED), partial(rest_of_iterator, iterator))

        self._repeat(liveness.carried[node] | liveness.on_exhaustion[node], node, trip)

    def _for_cursor(self, node: ast.For, cursor: Cursor) -> None:
        """Trace a `for` loop over a native container whose length may change meanwhile."""
        liveness = self._frame.liveness

        def trip(leave: Callable[[], None]) -> None:
            self._locate_trip(node)
            self._control.branch(cursor.is_exhausted(), (), leave, lambda: None)
            item, rest = cursor.advance()
            self._trip(node, item, lambda: rest)

        self._repeat(liveness.carried[node] | liveness.on_exhaustion[node], node, trip)

    def _while(self, node: ast.While) -> None:
        """Trace a `while` loop, as an endless loop that starts with its test."""

        def trip(leave: Callable[[], None]) -> None:
            self._executor.locate(node)
            again = trees.changed(node, test=trees.rewritten(node.test))
            unrolled_once = ast.If(node.test, [last_of_trip(node.body, again)], node.orelse)
            self._frame.todo = [ast.copy_location(unrolled_once, node)]
            self._control.branch(negation(self._executor.test(node.test)), (), leave, lambda: None)
            self._trip(node)

        self._repeat(self._frame.liveness.carried[node], node, trip)

    def _repeat(self, carried: frozenset[str], node: ast.stmt, trip: Callable[[Callable[[], None]], None]) -> None:
        """Trace an endless loop. `trip` is given a function that leaves it for the `else` part."""

        def repeat(end: str) -> None:
            self._control.endless_loop(carried, lambda: trip(partial(self._control.jump, end)))

        self._control.block("exhausted", self._frame.liveness.on_exhaustion[node], repeat)


def _starts_with_exception(loop: ast.For | ast.While) -> bool:
    """Whether the loop is the rest of a trip that has raised. That says nothing of the trips after it."""
    return any(isinstance(part, ast.Try) and hasattr(part, "is_for_python") for part in own_nodes(*loop.body))


def _without_handlers(body: nodes.Body) -> nodes.Body:
    """The body without its `except` clauses, which are expected to be rare. Each follows a block that is named so."""
    kept = []
    for node in body:
        kept.append(node.with_bodies(_without_handlers) if node.contains(nodes.Block) else node)
        if isinstance(node, nodes.Block) and node.label.startswith(BEFORE_HANDLER):
            break
    return tuple(kept)
