"""Traces one call of a function into an SDFG."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.builder import Builder, Unreachable, finished
from sdfgjit.frontend.calls import Caller
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.frames import Frame
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.premises import Premises, Watch
from sdfgjit.frontend.results import Recipe, Result
from sdfgjit.frontend.source import definition_of
from sdfgjit.frontend.statements import Executor
from sdfgjit.frontend.values import Source, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True)
class Trace:
    sdfg: SDFG
    sources: Mapping[str, Source]  # Where each argument of the SDFG comes from.
    watches: Sequence[Watch]
    recipes: Sequence[Recipe]  # One for each `Return.exit`.


def trace(function: FunctionType, arguments: Mapping[str, Any], general: Collection[object] = ()) -> Trace:
    return Tracer(function, arguments, general).run()


class Tracer:
    def __init__(self, function: FunctionType, arguments: Mapping[str, Any], general: Collection[object] = ()) -> None:
        """`arguments` has a value for every parameter. `general` holds the guards that earlier calls have broken."""
        self._function, self._names = function, list(arguments)
        self._b = Builder(general)
        self._b.line = SourceLine(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._inputs = Inputs(self._b, tuple(arguments.values()))
        self._recipes: list[Recipe] = []

    @property
    def line(self) -> SourceLine | None:
        """Where tracing has got to."""
        return self._b.line

    @property
    def premises(self) -> Premises:
        inputs = self._inputs
        return Premises(inputs.watches, inputs.sources, inputs.parameters, self._b.prologue)

    def run(self) -> Trace:
        b, inputs = self._b, self._inputs
        try:
            frame = Frame(definition_of(self._function), inputs.function(self._function))
            frame.variables = {name: inputs.argument(position, name) for position, name in enumerate(self._names)}
            with suppress(Unreachable):
                Executor(Evaluator(b, inputs, frame, Caller(b, inputs)), self._finish).function_body()
            return Trace(self._assemble(), inputs.sources, inputs.watches, self._recipes)
        except UnsupportedError as error:
            raise UnsupportedError(error.reason, error.remedy, error.line or b.line) from None

    def _finish(self, value: Value) -> NoReturn:
        result = Result(self._b, value)
        self._b.emit(nodes.Return(len(self._recipes), tuple(result.values)))
        self._recipes.append(result.recipe)
        raise Unreachable

    def _assemble(self) -> SDFG:
        b, inputs, name = self._b, self._inputs, self._function.__name__
        body = nodes.substitute(finished(b.draft), b.facts.equalities)
        data = {argument: descriptor.substitute(b.facts.equalities) for argument, descriptor in inputs.data.items()}
        sdfg = SDFG(name, data, inputs.parameters, body, tuple(b.prologue), tuple(inputs.overlapping), b.names)
        if inputs.tangled and (tangled := inputs.tangled & Aliases(sdfg).written_arguments(body)):
            raise UnsupportedError(
                f"writing to `{min(tangled)}`, whose elements overlap each other", "pass a copy of it"
            )
        return sdfg
