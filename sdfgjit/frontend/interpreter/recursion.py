"""Traces a recursive function once, to a fixed point of the types of its parameters and its result.

The parameters are a join of all its calls, the `head`, and the result is a join of its returns, the `tail`.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.frames import RESULT, CallSite, Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.joins import Join, Variables, usable
from sdfgjit.frontend.core.moves import WALKED, movables_in
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter.lifting import Subroutine
from sdfgjit.frontend.interpreter.loop_guesses import Passes
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data, Object, Scalar
from sdfgjit.ir.expr import BOOL, FALSE, INT64, TRUE, Expr, Read, compare, constant
from sdfgjit.ir.memlet import Memlet

_DEPTH = ".depth"
_MOST_PASSES = 12


class _Call(NamedTuple):
    """A call whose node is emitted in `place` once the function's parameters are final."""

    place: Draft
    line: SourceLine | None
    given: Variables
    results: tuple[tuple[str, Data], ...]


@dataclass
class _Active:
    """A function whose body is being traced."""

    frame: Frame
    depth: Value = 0
    # How its arguments are passed.
    head: Join | None = None
    # How its result comes back, once a path has been seen to give one.
    tail: Join | None = None
    calls: list[_Call] = field(default_factory=list)
    # Whether it may leave compiled code. Then two more results say if it has, and hold the resumption.
    unwinds: bool = False
    # For each place where it does so, the resumption's container.
    exits: list[tuple[Draft, str]] = field(default_factory=list)

    def is_called_by(self, frame: Frame) -> bool:
        """Whether the frame is one of this very function."""
        own = self.frame
        is_same_code = own.definition is frame.definition and own.parent is frame.parent
        return is_same_code and own.function.value is frame.function.value


class Recursion:
    """The recursive functions of one attempt. `subroutines` has the finished ones, by name."""

    def __init__(self, emitter: Emitter, passes: Passes) -> None:
        self._passes = passes
        self._inputs, self._b, self._emitter = emitter.inputs, emitter.inputs.b, emitter
        self._active: list[_Active] = []
        self.subroutines: dict[str, Subroutine] = {}

    def call(self, frame: Frame, run: Callable[[Frame], Value]) -> Value:
        """The result of a call. The frame has its parameters, and `run` traces the body of a frame."""
        depth = v.integer(self._b.index(v.expr_of(self._active[-1].depth)) + 1) if self._active else 1
        given = {**frame.variables, **self._b.objects.attributes, _DEPTH: depth}
        if active := next((each for each in self._active if each.is_called_by(frame)), None):
            return self._call(active, given, frame.caller)
        if len(self._active) > _MOST_PASSES:
            raise UnsupportedError("recursion through functions that are made anew each time", "write a loop")
        self._b.recursions.append(self._b.names.mark())
        try:
            return self._define_and_call(_Active(frame), given, run)
        finally:
            self._b.recursions.pop()

    def _define_and_call(self, active: _Active, given: Variables, run: Callable[[Frame], Value]) -> Value:
        """The result of the outermost call of a function, which is traced first."""
        self._active.append(active)
        try:
            with self._passes.inside(None):
                name, head = self._trace(active, given, run)
        finally:
            self._active.pop()
        try:
            return self._call(active, given, active.frame.caller)
        finally:
            for place, line, variables, results in active.calls:
                shared = frozenset(result for result, data in results if not isinstance(data, Scalar))
                shared = shared.difference(self._b.changing_state)
                place.add(nodes.NestedSDFG(head.contents(variables), results, shared, name, line=line))

    def _trace(self, active: _Active, first: Variables, run: Callable[[Frame], Value]) -> tuple[str, Join]:
        """The name of the new subroutine, and the join of its parameters."""
        b, mark, line = self._b, self._b.names.mark(), self._b.line
        limit, parameters = self._inputs.recursion_limit(), [*active.frame.variables, _DEPTH]
        entries: list[Variables] = [first]
        exits: list[Variables] = []
        head = Join(b, [*parameters, *b.objects.initial_attributes], entries, mark)
        for _ in range(_MOST_PASSES):
            active.head, active.calls, active.exits, end = head, [], [], None
            with b.control_flow(is_loop=True) as draft, ExitStack() as watching:
                for container in head.moved_from(first):
                    watching.enter_context(container.unused())
                variables = self._loaded(head)
                active.depth = variables.pop(_DEPTH)
                attributes = [name for name in b.objects.initial_attributes if name in variables]
                b.objects.attributes = {name: variables.pop(name) for name in attributes}
                with suppress(Unreachable):
                    is_shallow = compare("less", v.expr_of(active.depth), v.expr_of(limit))
                    if isinstance(active.depth, v.Number):
                        b.check(is_shallow, RecursionError, "maximum recursion depth exceeded")
                    unwind = partial(self._unwind, active)
                    result = run(replace(active.frame, variables=variables, caller=None, unwind=unwind))
                    end = {RESULT: result, **b.objects.attributes}
                    self._hand_over(active.tail, end)
            b.line = line
            entries, exits = [*entries, *(call.given for call in active.calls)], [*exits, *filter(None, [end])]
            wider = Join(b, [*parameters, *b.objects.initial_attributes], entries, mark)
            if moved := set(wider.moved_from(first)):  # The body knows these only as its own parameters from now on.
                exits = [each for each in exits if moved.isdisjoint(movables_in(each[RESULT]))]
            tail = Join(b, [RESULT, *b.objects.initial_attributes], exits, mark) if exits else None
            is_stable = wider.forms == head.forms and (tail and tail.forms) == (active.tail and active.tail.forms)
            if is_stable and (end or active.exits) and (active.unwinds or not active.exits):
                self._add_returns(active, draft, end)
                name = b.names.fresh(getattr(active.frame.definition, "name", "lambda"))
                self.subroutines[name] = Subroutine(head.containers, head.loaded_references, draft, mark)
                return name, head
            head, active.tail, active.unwinds = wider, tail, active.unwinds or bool(active.exits)
        raise UnsupportedError("recursion that never ends, or whose types change at every level", "write a loop")

    def _hand_over(self, join: Join | None, variables: Variables) -> None:
        """Record that the containers which a call or a return moves are gone from here."""
        for container in join.moved_from(variables) if join else ():
            container.note_taken(self._b)

    def _loaded(self, join: Join) -> dict[str, Value]:
        """The parameters or the result. What carries the buffer of a native container counts as part of that."""
        variables, state = join.load(), self._b.changing_state
        state.update({name: state[own] for name, own in join.loaded_references.items() if own in state})
        return variables

    def _unwind(self, active: _Active, container: str) -> None:
        """Keep a place for returning the resumption in this container."""
        active.exits.append((self._b.reserve(), container))

    def _add_returns(self, active: _Active, draft: Draft, end: Variables | None) -> None:
        """Emit the return at the body's end, and those that pass a resumption on."""
        tail, line, nothing = active.tail, self._b.line, constant(0, INT64)
        if tail and end:
            has_not_left = (FALSE, nothing) if active.unwinds else ()
            draft.add(nodes.Return(0, (*tail.contents(end), *has_not_left), line=line))
        results = tail.containers if tail else ()
        blanks: list[Expr] = [constant(0, data.dtype) if isinstance(data, Scalar) else nothing for _, data in results]
        for place, container in active.exits:
            place.add(nodes.Return(0, (*blanks, TRUE, Memlet.element(container)), line=line))

    def _leave_too(self, site: CallSite | None, has_left: Expr, inner: v.Opaque) -> None:
        """Where the callee has left compiled code, add the caller's frames to its resumption, and leave as well."""
        if site is None:
            raise v.unsupported("a recursion that a library calls, and that may need Python")
        frame, node = site
        with self._b.when(has_left):
            self._emitter.resume(frame, node, inner, after_arbitrary=True)

    def _call(self, active: _Active, given: Variables, site: CallSite | None) -> Value:
        """Keep a place for a call, and give its result. The path ends if no result has been seen yet."""
        b, tail = self._b, active.tail
        for container in b.recall(WALKED) or ():
            container.note_recursion()
        self._hand_over(active.head, given)
        if tail:
            tail.rename()
        results = tail.containers if tail else ()
        if active.unwinds:
            flag, inner = b.names.fresh("has_left"), b.names.fresh("resumption")
            results += (flag, Scalar(BOOL)), (inner, Object())
        active.calls.append(_Call(b.reserve(), b.line, given, results))
        b.changes.record(nodes.PYTHON)
        if active.unwinds:
            self._leave_too(site, Read(BOOL, Memlet.element(flag)) if tail else TRUE, v.Opaque(inner))
        if tail is None:
            raise Unreachable
        b.deferred.invalidate()
        b.objects.attributes = self._loaded(tail)
        passed = [part.container for part in v.within(tuple(given.values())) if isinstance(part, v.ArrayValue)]
        for reference in tail.loaded_references.values():
            sources = (*passed, *b.aliases.partners[reference])
            b.aliases.link(reference, {name for each in sources for name in b.aliases.sharing(each)})
        return usable(b.objects.attributes.pop(RESULT), "the result of this call")
