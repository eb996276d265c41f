"""Traces Python code into a body for an existing graph: a tasklet, a condition, the expansion of a library node.

There is no call to take values from, so nothing is guarded: what cannot be proved is checked where it happens.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sdfgjit.errors import Fault, SourceLine, UnsupportedError
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.values import ArrayValue, Source, Value
from sdfgjit.frontend.interpreter.calls import Caller
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.tracer import Trace, Tracer
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import Interval
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.runtime_calls import is_users_callback
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True)
class Setting:
    """What is known where a snippet stands in its graph. `names` has every name of the graph."""

    names: Names
    bounds: Mapping[str, Interval]
    facts: Sequence[Expr]
    line: SourceLine | None


def trace_snippet(function: Any, arguments: Callable[[Inputs], Iterable[Value]], setting: Setting) -> Trace:
    """The trace of a call of the function on the values that `arguments` makes.

    Its SDFG is only a body. Its guards are on the globals and attributes that were taken as constants.
    """
    try:
        traced = _SnippetTracer(function, arguments, setting).run()
    except UnsupportedError as error:
        raise Fault(f"cannot compile {error.reason}") from None
    for node in walk(traced.sdfg.body):
        if is_users_callback(node) or isinstance(node, nodes.NestedSDFG):
            needed = f"a callback into Python for {node.name}" if isinstance(node, nodes.Callback) else "recursion"
            raise Fault(f"it needs {needed}, which only a jitted function can have")
    if traced.sources:
        raise Fault(f"it reads `{min(traced.sources)}`, which is neither an operand nor a constant number")
    return traced


def array_at(memlet: Memlet, data: Data, is_writeable: bool = True) -> ArrayValue:
    """The traced array for a memlet of an existing container."""
    ranks = ranks_of(getattr(data, "order", None) or range(len(data.shape)), data.shape)
    whole = Memlet.whole(memlet.container, data.shape)
    array = ArrayValue(data.dtype, data.shape, ranks, whole, data, writeable=is_writeable)
    return array.view(memlet.subset, memlet.shape)


def _caller() -> None:
    """The function that stands for the graph, in the frame that calls a snippet."""


class _Constants(Inputs):
    """Inputs for which every number from outside is a constant, since the graph has no argument for it."""

    def _watch(self, path: str, source: Source, exact_numbers: bool, name: str | None) -> Value:
        return super()._watch(path, source, True, name)


class _SnippetTracer(Tracer):
    """A tracer that starts from a setting and from traced values, in place of real arguments."""

    def __init__(self, function: FunctionType, values: Callable[[Inputs], Iterable[Value]], setting: Setting) -> None:
        self._values, self._setting = values, setting
        super().__init__(function, {}, is_preview=True)

    def _begin(self) -> None:
        self._b = Builder((), self.retrace_hints, self._setting.names)
        self._b.line = self._setting.line
        for name, bounds in self._setting.bounds.items():
            self._b.facts.declare(name, bounds)
        self._inputs = _Constants(self._b, ())

    def _attempt(self) -> Trace:
        b, inputs, root = self._b, self._inputs, _caller
        assert isinstance(root, FunctionType)
        frame = Frame(definition_of(root), inputs.function(root))
        call = Caller(Emitter(inputs, self._feedback, frame, is_preview=True), frame)
        with b.control_flow(*self._setting.facts) as draft, suppress(Unreachable):
            call(inputs.function(self._function), list(self._values(inputs)), {})
        return Trace(SDFG("", {}, {}, (*b.prologue, *draft.finished())), inputs.sources, inputs.guards, ())
