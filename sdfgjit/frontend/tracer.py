"""Traces one call of a function into an SDFG."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.builder import Builder, Unreachable, finished
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.leaving import leave_unless, lines_that_must_leave
from sdfgjit.frontend.calls import Caller
from sdfgjit.frontend.definitions import definition_of
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.frames import Frame
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.lessons import Experience, Lesson, Refusal, Retrace, Way, ways_out
from sdfgjit.frontend.lifting import Subroutine, with_functions
from sdfgjit.frontend.premises import Premises, Watch
from sdfgjit.frontend.statements import Executor
from sdfgjit.frontend.stop_flags import wanted_polls
from sdfgjit.frontend.values import Source, supported
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets import join_mpi

_MOST_ATTEMPTS = 256


@dataclass(frozen=True)
class Trace:
    sdfg: SDFG
    sources: Mapping[str, Source]  # Where each argument of the SDFG comes from.
    watches: Sequence[Watch]
    # For each `Return.exit`, what makes the result, or a `Resumption`, of its values.
    recipes: Sequence[Callable[..., Any]]
    # The target of each array that belongs to one, as the user's code names it.
    homes: Mapping[str, str] = field(default_factory=dict)
    # The revision of the function's experience that it was traced with.
    revision: int = 0
    allows_fastmath: bool = True


def trace(function: FunctionType, arguments: Mapping[str, Any], general: Collection[object] = ()) -> Trace:
    return Tracer(function, arguments, general).run()


class Tracer:
    def __init__(
        self,
        function: FunctionType,
        arguments: Mapping[str, Any],
        general: Collection[object] = (),
        experience: Experience | None = None,
        is_preview: bool = False,
        is_entry: bool = True,
    ) -> None:
        """`arguments` has a value for every parameter. `general` holds the guards that earlier calls have broken.

        The function `is_entry` if the user calls it, and so wants to know if its arrays cannot be compiled for.
        """
        join_mpi()
        self._is_entry = is_entry
        self._function, self._arguments, self._general = function, arguments, general
        self._experience, self._is_preview = experience or Experience(), is_preview
        self._revision = self._experience.revision
        self.lessons: set[Lesson] = set(self._experience.lessons)
        self._begin()

    @property
    def line(self) -> SourceLine | None:
        """Where tracing has got to."""
        return self._b.line

    @property
    def premises(self) -> Premises:
        inputs = self._inputs
        return Premises(inputs.watches, inputs.sources, inputs.parameters, self._b.prologue)

    def run(self) -> Trace:
        """Whatever stops an attempt is treated in a more general way by the next."""
        for _ in range(_MOST_ATTEMPTS):
            try:
                return self._attempt()
            except Retrace as retrace:
                lessons = retrace.lessons
                assert not lessons <= self.lessons, f"learning {lessons} changed nothing"
            except UnsupportedError as error:
                untried = [way for way in ways_out(error) if way not in self.lessons]
                if not untried or isinstance(error, Refusal):
                    raise UnsupportedError(error.reason, error.remedy, error.line or self.line) from None
                lessons = {untried[0]}
            finally:
                self._inputs.let_go()
            self.lessons |= lessons
            self._experience.lessons |= {each for each in lessons if each[0] in (Way.SUBROUTINE, Way.APART)}
            self._begin()
        raise UnsupportedError(f"over {_MOST_ATTEMPTS} operations that need Python", "compile its parts", self.line)

    def _begin(self) -> None:
        code = self._function.__code__
        self._b = Builder(self._general, self.lessons)
        self._b.line = SourceLine(code.co_filename, code.co_firstlineno)
        self._inputs = Inputs(self._b, tuple(self._arguments.values()), self._experience)

    def _attempt(self) -> Trace:
        inputs = self._inputs
        frame = Frame(definition_of(self._function), inputs.function(self._function), is_outermost=True)
        for name, value in self._arguments.items():
            if self._is_entry and issubclass(type(value), np.ndarray):
                _require_plain(name, value)
        frame.variables = {name: inputs.argument(position, name) for position, name in enumerate(self._arguments)}
        for name, default in _defaults(self._function).items():
            if type(default) is int and self._arguments[name] is default:
                frame.variables[name] = inputs.fixed_at_first(frame.variables[name], default)
        emitter = Emitter(inputs, self._experience, self._is_preview, is_part=not self._is_entry)
        caller = Caller(inputs, emitter, frame)
        if not self._is_preview:  # An SDFG that is run by itself has no function to go on with.
            self._b.leave_unless = partial(leave_unless, self._b, emitter, caller.stack)
        with suppress(Unreachable):
            Executor(Evaluator(caller, frame)).function_body()
        inputs.watch_identities()
        sdfg = self._assemble(caller.recursion.subroutines)
        if not self._is_preview:
            drafts = [self._b.draft, *(each.draft for each in caller.recursion.subroutines.values())]
            if lessons := [*wanted_polls(drafts), *((Way.LEAVE, line) for line in lines_that_must_leave(sdfg))]:
                raise Retrace(*lessons)
        return Trace(
            sdfg, inputs.sources, inputs.watches, emitter.recipes, inputs.homes, self._revision, self._b.allows_fastmath
        )

    def _assemble(self, subroutines: Mapping[str, Subroutine]) -> SDFG:
        b, inputs, name = self._b, self._inputs, self._function.__name__
        if b.second_thoughts and not subroutines:
            read = nodes.State(finished(b.draft)).reads
            for reconsider in b.second_thoughts:
                reconsider(read)
        body = substitute(finished(b.draft), b.facts.equalities)
        data = {argument: descriptor.substitute(b.facts.equalities) for argument, descriptor in inputs.data.items()}
        sdfg = SDFG(name, data, inputs.parameters, body, tuple(b.prologue), tuple(inputs.overlapping), b.names)
        sdfg = with_functions(b, sdfg, subroutines) if subroutines else sdfg
        if inputs.tangled and (tangled := inputs.tangled & Aliases(sdfg).written_arguments(sdfg.body)):
            raise UnsupportedError(
                f"writing to `{min(tangled)}`, whose elements overlap each other", "pass a copy of it"
            )
        return sdfg


def _defaults(function: FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)) | (
        function.__kwdefaults__ or {}
    )


def _require_plain(name: str, array: Any) -> None:
    """Every operation on such an array would be a callback. The fields of a structured one are plain again."""
    if type(array) not in (np.ndarray, np.memmap, np.recarray):
        raise UnsupportedError(f"`{name}` is a {type(array).__name__}, not a plain array", "convert it with np.asarray")
    if not array.dtype.names:
        supported(array.dtype)
