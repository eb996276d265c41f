"""Emits a callback for a piece of the user's code, with a way out for when its result is not the expected one."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.callbacks.boxing import Boxer
from sdfgjit.frontend.callbacks.demand import is_before_loop
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.callbacks.inplace.plans import Plan
from sdfgjit.frontend.callbacks.inplace.shortcuts import Made, ShortcutMaker
from sdfgjit.frontend.callbacks.inplace.sites import Program
from sdfgjit.frontend.callbacks.lifetimes import log_finalizable, may_finalize, objects_in
from sdfgjit.frontend.callbacks.overhead import ARBITRARY, CHECKED, QUICK, Cost
from sdfgjit.frontend.callbacks.result_checks import ResultCheck, any_site
from sdfgjit.frontend.callbacks.result_slots import ResultSlots
from sdfgjit.frontend.callbacks.resumption import resumption
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Feedback
from sdfgjit.frontend.core.types import ANYTHING, NOTHING, Type
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.trees import Code
from sdfgjit.frontend.syntax.walking import walk
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Object
from sdfgjit.ir.expr import BOOL, all_of, negation
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Nesting, ObjectOperation

_HOLDER, _STARTED = ".holder", ".started"
# Writes an expression of a boxing function.
Writer = Callable[[Boxer], ast.expr]


class Request(NamedTuple):
    """A callback to emit. `code` writes the expression or statement to run, and `node` is what that stands for."""

    name: str
    node: Code
    code: Callable[[Boxer], Code]
    effects: Effects
    # Without a certain type, the result is expected to be what it was before for the same `signature`.
    certain: Type | None = None
    likely: Callable[[], Type | None] = lambda: None
    # A loose type that the code after it can do with, if nothing better is known.
    sufficient: Callable[[], Type | None] = lambda: None
    signature: Hashable = ()
    possible: Type | None = None
    # The value of the node, given the result.
    awaited: Callable[[Value], Value] = lambda result: result
    is_unseen: bool = False
    temporaries: Collection[int] = ()
    # For a whole statement, the number of operations that are written in it.
    operations: int = 0
    # How compiled code may do it without Python.
    plan: Callable[[], Plan | None] = lambda: None


class Emitter:
    """Emits the callbacks and the exits of one attempt at tracing."""

    def __init__(
        self, inputs: Inputs, feedback: Feedback, root: Frame, is_preview: bool, is_entry: bool = True
    ) -> None:
        """Start with no exits. A preview is never run, so it goes on past a result whose type has not been seen.

        The root `is_entry` unless it is a continuation, or a helper that is compiled by itself.
        """
        self.inputs, self._b, self.feedback = inputs, inputs.b, feedback
        self.is_preview, self.is_entry = is_preview, is_entry
        self._package = _package(root)
        # For each `Return.exit`, the function that makes the result of its values.
        self.result_builders: list[Callable[..., Any]] = []
        # What each emitted callback costs beyond its own work; see `overhead.py`.
        self.overheads: dict[Callable[..., Any], Cost] = {}
        # For the container of each list or dict of Python's, the types of what the program has put in it.
        self.stored_types: dict[str, dict[object, Type]] = {}
        # By its container, what each iterator that goes over Python's own containers is made of.
        self.plain_iterators: dict[str, Nesting] = {}
        self.program = Program(feedback, inputs.homes)

    def may_call_back(self, frame: Frame) -> bool:
        """Whether the frame's code may have callbacks. An installed library's is lowered whole or called whole."""
        is_installed = "-packages" in frame.file and _package(frame) != self._package
        return frame.is_user_code and not is_installed

    def leave(
        self,
        frame: Frame,
        like: ast.AST,
        result: Writer,
        after_arbitrary: bool = False,
        is_for_python: bool = False,
        is_rare: bool = False,
    ) -> None:
        """End the call with this result; or in a recursive function, return this resumption to the caller."""
        b, boxer = self._b, Boxer(self.inputs, Use.FINAL, after_arbitrary=after_arbitrary)
        value = result(boxer)
        if unwind := next(filter(None, (each.unwind for each in frame.callers)), None):
            function = boxer.function(frame, [ast.Return(trees.tuple_of(value))], like)
            self.overheads[function], name = Cost(QUICK), b.names.fresh("resumption")
            b.emit(nodes.Callback(tuple(boxer.operands), ((name, Object()),), frozenset(), "", function, False))
            return unwind(name)
        make = boxer.rare_function if is_rare else boxer.function
        self.result_builders.append(make(frame, [ast.Return(value)], like))
        b.emit(nodes.Return(len(self.result_builders) - 1, tuple(boxer.operands), is_for_python))

    def resume(
        self,
        frame: Frame,
        node: Code,
        value: Value,
        after_arbitrary: bool = False,
        is_planned: bool = False,
        cause: Callable[[], str] | None = None,
    ) -> None:
        """Leave compiled code for a continuation, which goes on as if the node had just given this value.

        For a statement, it goes on after the present step. At run time, `cause` says why the exit is taken.
        """
        hole = node if isinstance(node, ast.expr) else None

        def result(boxer: Boxer) -> ast.expr:
            why = boxer.call(cause) if cause else ast.Constant(f"an exit at {SourceLine(frame.file, node.lineno)}")
            return resumption(boxer, frame, hole, boxer.box(value), why, is_planned)

        self.leave(frame, node, result, after_arbitrary, is_rare=not is_planned)

    def emit(self, frame: Frame, request: Request) -> Value:
        """Emit a callback, and give the traced value of its result.

        Unless the result's type is certain and the effects are known, an exit follows. It is taken if the result has
        another type than expected, or if the callback has changed something that the trace relies on.
        """
        b, effects, site = self._b, request.effects, frame.site(request.node)
        unnamed = [id(array) for array in b.deferred.pending() if array.memlet is None]
        store_pending(b)
        boxer = Boxer(self.inputs, effects.use, {*request.temporaries, *unnamed})
        code = request.code(boxer)
        expected, is_loose = (request.certain, False) if request.certain else self._expected(frame, request)
        is_unseen = self.is_preview and (expected is None or (request.is_unseen and not request.certain))
        is_checked = (effects.is_arbitrary or not request.certain) and not self.is_preview
        expected = ANYTHING if is_unseen else expected
        check = ResultCheck(
            self.feedback, site, request.signature, expected, not request.certain, is_loose, request.name
        )

        place = b.reserve()
        b.deferred.invalidate()
        guesses_shapes, finalizes = site not in self.feedback.unforeseen_shapes, site in self.feedback.finalizing
        slots = ResultSlots(self.inputs, effects.gives_own, guesses_shapes, finalizes)
        if is_checked:
            is_expected, whole = slots.scalar(BOOL), slots.object(None, {})
        result = expected.receive(slots) if expected else None
        objects = list(objects_in(result))
        check.seeks_finalizer = bool(objects) and not all(map(may_finalize, objects))
        plan, made = request.plan() if self._may_take_shortcuts(frame) else None, None
        if plan and not self.is_preview:
            maker = ShortcutMaker(self.inputs, boxer, plan, self.program, effects.is_arbitrary)
            made = maker.make(code, check, is_checked)
        self.program.runs_unknown_code |= effects.is_arbitrary and not made and expected is not None
        body = self._body(boxer, code, check, effects.is_arbitrary, is_checked, bool(slots.shared), made)
        function = boxer.function(frame, body, request.node)
        is_quick = request.certain or v.is_number(result)
        overhead = ARBITRARY if effects.is_arbitrary else QUICK if is_quick else CHECKED
        gives_arrays = any(isinstance(part, v.ArrayValue) for part in v.within(result))
        self.overheads[function] = Cost(overhead, request.operations if gives_arrays else 0)
        results, shared = tuple(slots.results), frozenset(slots.shared)
        with b.into(place):
            flags = effects.is_visible, effects.is_confined
            callback = nodes.Callback(tuple(boxer.operands), results, shared, request.name, function, *flags)
            if made or (plan and self.is_preview):
                vars(function).update(address=made and made.site.finish())
                shortcut = made.shortcut if made else None
                callback = ObjectOperation(callback.arguments, results, shared, "", function, *flags, shortcut=shortcut)
            b.emit(replace(callback, is_library=effects.is_library))
        log_finalizable(b, result)
        starts_continuation = _is_better_as_argument(frame, request.node, result)
        if not is_checked:
            if isinstance(result, v.Opaque) and (is_unseen or starts_continuation):
                return replace(result, is_unseen=True)
            return result

        unexpected = request.awaited(v.Construction(check.unexpected, (v.Number(bool, is_expected), whole)))
        if expected is None:
            self.resume(frame, request.node, unexpected, effects.is_arbitrary, cause=check.cause)
            raise Unreachable
        with b.when(negation(all_of(is_expected, *slots.shape_checks))):
            self.resume(frame, request.node, unexpected, effects.is_arbitrary, cause=check.cause)
        if starts_continuation:
            self.resume(frame, request.node, request.awaited(result), is_planned=True, cause=check.planned_cause)
            raise Unreachable
        return result

    def _may_take_shortcuts(self, frame: Frame) -> bool:
        """Whether shortcuts pay for their code here, and the program is meant for the CPU."""
        b, is_for_cpu = self._b, self.feedback.may_outline and not self.inputs.homes
        # What a loop goes over counts as a part of it.
        is_in_loop = b.open_loops > 0 or frame.is_repeated or any(isinstance(x, ast.For) for x in frame.todo[:1])
        return is_for_cpu and is_in_loop and not b.objects.errstate and layout.is_known()

    def _expected(self, frame: Frame, request: Request) -> tuple[Type | None, bool]:
        """The type to expect of a result, or None if it has to be seen first; and whether that is only a loose type."""
        seen = self.feedback.results.get(frame.site(request.node), {})
        found: Type | None = seen.get(request.signature)
        if not found:
            found, elsewhere = request.likely(), self._seen_elsewhere(frame, request)
            # If the two are equal, the one that was seen also has the types of an object's members.
            found = elsewhere if elsewhere and found in (None, elsewhere) else found
        # What other operands have given is too weak a guess to compile a loop on.
        if not found and seen and (self.is_preview or not is_before_loop(frame)):
            found = next(iter(seen.values()))
        loose = None if found or seen or self.is_preview else request.sufficient()
        found = found or loose
        return found.join(request.possible) if found and request.possible else found, loose is not None

    def _seen_elsewhere(self, frame: Frame, request: Request) -> Type | None:
        """The one type that the same call has given in other places. It is too weak a guess to compile a loop on."""
        if not (request.name and isinstance(request.node, ast.Call)) or request.operations or frame.is_repeated:
            return None
        found = self.feedback.results.get(any_site(frame.site(request.node), request.name), {}).get(request.signature)
        return found if found and len(found.kinds) == 1 and found != ANYTHING and not is_before_loop(frame) else None

    def _body(
        self,
        boxer: Boxer,
        code: Code,
        check: ResultCheck,
        is_arbitrary: bool,
        is_checked: bool,
        shares_arrays: bool,
        made: Made | None,
    ) -> Sequence[ast.stmt]:
        """The statements of the callback's function: the user's code, and then the checks and outputs of its result."""
        holder: ast.expr = trees.load(_HOLDER)
        code = made.code if made else code
        is_ignored = isinstance(code, ast.stmt) or (check.expected is NOTHING and not (is_checked and check.is_guessed))
        if is_ignored:
            body = [code if isinstance(code, ast.stmt) else ast.Expr(code)]
            holder = ast.List([ast.Constant(None)], ast.Load())
        else:
            assert isinstance(code, ast.expr)
            body = [trees.store(_HOLDER, ast.List([code], ast.Load()))]
        if made:
            body = [*made.opening, *body]
        if self._b.objects.errstate:
            state = ast.withitem(boxer.call(partial(np.errstate, **self._b.objects.errstate)))
            body = [ast.With([state], body)]
        if shares_arrays and is_checked:  # Python still has them, and may change their headers later.
            arrived = trees.item(holder, 0)
            escapes = boxer.box(self.inputs.escapes())
            body.append(ast.Expr(boxer.call(Escapes.watch_result, escapes, ast.Constant(str(check.site)), arrived)))
        start, started = trees.store(_STARTED, boxer.call(perf_counter)), trees.load(_STARTED)
        if is_arbitrary and is_checked:
            around, escapes = boxer.box(self.inputs.watched_state()), boxer.box(self.inputs.escapes())
            before = boxer.call(Escapes.record_headers, escapes, ast.Attribute(around, "arrays", ast.Load()))
            has_changed: ast.expr = trees.call(ast.Attribute(around, "have_changed", ast.Load()), escapes)
            if made:
                has_changed = ast.BinOp(has_changed, ast.BitOr(), boxer.call(made.site.must_stop))
            return [ast.Expr(before), start, *body, ast.Return(boxer.call(check.checked, holder, started, has_changed))]
        if is_checked and (quick := check.quick_check()):
            return [*body, ast.Return(boxer.call(quick, holder))]
        if is_checked:
            return [start, *body, ast.Return(boxer.call(check.checked, holder, started))]
        return body if is_ignored else [*body, ast.Return(boxer.call(check.unchecked, holder))]


def _package(frame: Frame) -> str:
    return str(frame.function.value.__module__ or "").partition(".")[0]


def _is_better_as_argument(frame: Frame, node: Code, result: Value) -> bool:
    """Whether the result is a new object of the user's, outside any loop.

    It then starts a continuation, where it is an argument whose attributes need no callback. That does not pay for
    one that only has a plain attribute read.
    """
    if not isinstance(node, ast.Call) or frame.is_repeated:
        return False
    if not isinstance(result, v.Opaque) or result.kind is None or is_library(result.kind):
        return False
    reads = (part.attr for part in walk(*frame.todo) if isinstance(part, ast.Attribute) and part.value is node)
    return not any(name in result.hints for name in reads)
