"""Traces one call of a function into an SDFG."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.builder import Builder, Unreachable, finished
from sdfgjit.frontend.calls import Caller
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.frames import Frame
from sdfgjit.frontend.inputs import Inputs, Watch
from sdfgjit.frontend.results import Recipe, Result
from sdfgjit.frontend.source import definition_of
from sdfgjit.frontend.statements import Executor
from sdfgjit.frontend.values import Foreign, Source, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True)
class Trace:
    sdfg: SDFG
    sources: Mapping[str, Source]  # Where each argument of the SDFG comes from.
    watches: Sequence[Watch]
    recipes: Sequence[Recipe]  # One for each `Return.exit`.


def trace(function: FunctionType, arguments: Mapping[str, Any], general: Collection[object] = ()) -> Trace:
    """`arguments` has a value for every parameter. `general` holds the guards that earlier calls have broken."""
    b = Builder(general)
    b.line = SourceLine(function.__code__.co_filename, function.__code__.co_firstlineno)
    inputs = Inputs(b, tuple(arguments.values()))
    recipes: list[Recipe] = []

    def finish(value: Value) -> None:
        result = Result(b, value)
        b.emit(nodes.Return(len(recipes), tuple(result.values)))
        recipes.append(result.recipe)
        raise Unreachable

    try:
        frame = Frame(definition_of(function), Foreign(function, lambda _: function, function.__name__))
        frame.variables = {name: inputs.argument(position, name) for position, name in enumerate(arguments)}
        with suppress(Unreachable):
            Executor(Evaluator(b, inputs, frame, Caller(b, inputs)), finish).function_body()
        sdfg = _assemble(function.__name__, b, inputs)
    except UnsupportedError as error:
        raise UnsupportedError(error.reason, error.remedy, error.line or b.line) from None
    return Trace(sdfg, inputs.sources, inputs.watches, recipes)


def _assemble(name: str, b: Builder, inputs: Inputs) -> SDFG:
    equalities = b.facts.equalities
    body = nodes.substitute(finished(b.draft), equalities)
    data = {argument: descriptor.substitute(equalities) for argument, descriptor in inputs.data.items()}
    sdfg = SDFG(name, data, inputs.parameters, body, tuple(b.prologue), tuple(inputs.overlapping), b.names)
    if inputs.tangled and (tangled := inputs.tangled & Aliases(sdfg).written_arguments(body)):
        raise UnsupportedError(f"writing to `{min(tangled)}`, whose elements overlap each other", "pass a copy of it")
    return sdfg
