"""A recursive function is traced once, to a fixed point of the types of its parameters and its result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Draft, Unreachable
from sdfgjit.frontend.frames import RESULT, Frame
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.lifting import Subroutine
from sdfgjit.frontend.merge import Meeting, Variables, usable
from sdfgjit.frontend.values import Value
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.expr import compare

_DEPTH = ".depth"
_MOST_PASSES = 12


class _Call(NamedTuple):
    place: Draft
    line: SourceLine | None
    given: Variables
    results: tuple[tuple[str, Data], ...]


@dataclass
class _Active:
    """A function whose body is being traced."""

    frame: Frame
    depth: Value = 0
    # How its result comes back, once a path has been seen to give one.
    tail: Meeting | None = None
    calls: list[_Call] = field(default_factory=list)

    def is_called_by(self, frame: Frame) -> bool:
        own = self.frame
        return (own.definition, own.parent, own.function.value) == (
            frame.definition,
            frame.parent,
            frame.function.value,
        )


class Recursion:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._b = inputs, inputs.b
        self._active: list[_Active] = []
        self.subroutines: dict[str, Subroutine] = {}

    def call(self, frame: Frame, run: Callable[[Frame], Value]) -> Value:
        """The frame has its parameters, and `run` traces the body of one."""
        depth = v.integer(self._b.index(v.expr_of(self._active[-1].depth)) + 1) if self._active else 1
        given = {**frame.variables, **self._b.attributes, _DEPTH: depth}
        if active := next((each for each in self._active if each.is_called_by(frame)), None):
            return self._call(active, given)
        if len(self._active) > _MOST_PASSES:
            raise UnsupportedError("recursion through functions that are made anew each time", "write a loop")
        self._active.append(active := _Active(frame))
        try:
            name, head = self._trace(active, given, run)
        finally:
            self._active.pop()
        result = self._call(active, given)
        for place, line, variables, results in active.calls:
            shared = frozenset(result for result, data in results if not isinstance(data, Scalar))
            place.append(nodes.NestedSDFG(head.contents(variables), results, shared, name, line=line))
        return result

    def _trace(self, active: _Active, first: Variables, run: Callable[[Frame], Value]) -> tuple[str, Meeting]:
        b, mark, line = self._b, self._b.names.mark(), self._b.line
        limit, parameters = self._inputs.recursion_limit(), [*active.frame.variables, _DEPTH]
        entries: list[Variables] = [first]
        exits: list[Variables] = []
        head = Meeting(b, [*parameters, *b.initial_attributes], entries, mark)
        for _ in range(_MOST_PASSES):
            active.calls, end = [], None
            with b.control_flow() as draft:
                variables = head.load()
                active.depth = variables.pop(_DEPTH)
                b.attributes = {name: variables.pop(name) for name in b.initial_attributes if name in variables}
                with suppress(Unreachable):
                    is_shallow = compare("less", v.expr_of(active.depth), v.expr_of(limit))
                    if isinstance(active.depth, v.Number):
                        b.check(is_shallow, RecursionError, "maximum recursion depth exceeded")
                    # Without a caller, nothing inside can leave compiled code in mid-call.
                    result = run(replace(active.frame, variables=variables, caller=None))
                    end = {RESULT: result, **b.attributes}
            b.line = line
            entries, exits = [*entries, *(call.given for call in active.calls)], [*exits, *filter(None, [end])]
            wider = Meeting(b, [*parameters, *b.initial_attributes], entries, mark)
            tail = Meeting(b, [RESULT, *b.initial_attributes], exits, mark) if exits else None
            if end and tail and active.tail and (wider.forms, tail.forms) == (head.forms, active.tail.forms):
                draft.append(nodes.Return(0, tail.contents(end), line=line))
                name = b.names.fresh(getattr(active.frame.definition, "name", "lambda"))
                self.subroutines[name] = Subroutine(head.containers, head.loaded_references, draft)
                return name, head
            head, active.tail = wider, tail
        raise UnsupportedError("recursion that never ends, or whose types change at every level", "write a loop")

    def _call(self, active: _Active, given: Variables) -> Value:
        b, tail = self._b, active.tail
        if tail:
            tail.rename()
        active.calls.append(_Call(b.reserve(), b.line, given, tail.containers if tail else ()))
        if tail is None:
            raise Unreachable
        b.epoch += 1
        b.attributes = tail.load()
        lent = [part.stored[0].container for part in v.within(tuple(given.values())) if isinstance(part, v.ArrayValue)]
        for reference in tail.loaded_references.values():
            b.link(reference, {name for each in (*lent, *b.partners[reference]) for name in b.sharing(each)})
        return usable(b.attributes.pop(RESULT), "the result of this call")
