"""Traces one call of a function into an SDFG.

Tracing is optimistic. When something cannot be lowered, it is traced again with a retrace hint that treats it in a more
general way; see `core/retracing.py`. Mostly the attempt rewinds for that (`interpreter/rewinding.py`). If the hint
concerns the arguments, or is found only at the end, a new attempt starts.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend import records, text  # noqa: F401  (They register lowerings.)
from sdfgjit.frontend.boundary.guards import Assumptions, Guard
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.boundary.stand_ins import TRANSLATORS, is_numba_function, is_numba_ufunc
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.leaving import leave_unless, lines_that_must_leave
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.retracing import Feedback, Retrace, RetraceHint, Treatment, hints_from
from sdfgjit.frontend.core.values import Source
from sdfgjit.frontend.interpreter.calls import Caller
from sdfgjit.frontend.interpreter.catching import CatchingBuilder
from sdfgjit.frontend.interpreter.lifting import Subroutine, with_functions
from sdfgjit.frontend.numpy import late_modules
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets.interface import Backend
from sdfgjit.targets.registry import activate_plug_ins

# These hints hold for the function's later traces too.
_LASTING = (Treatment.SUBROUTINE, Treatment.SEPARATE)


@dataclass(frozen=True)
class Trace:
    """A traced function: its SDFG, and what is needed to call that from Python."""

    sdfg: SDFG
    sources: Mapping[str, Source]  # Where each argument of the SDFG comes from.
    guards: Sequence[Guard]
    # For each `Return.exit`, the function that makes the result, or a `Resumption`, of its values.
    result_builders: Sequence[Callable[..., Any]]
    # The target of each array that belongs to one, as the user's code names it.
    homes: Mapping[str, Backend] = field(default_factory=dict)
    # The revision of the function's feedback that it was traced with.
    revision: int = 0
    allows_fastmath: bool = True


def trace(function: FunctionType, arguments: Mapping[str, Any], general: Container[object] = ()) -> Trace:
    """The trace of one call. `arguments` has a value for every parameter."""
    return Tracer(function, arguments, general).run()


class Tracer:
    """The attempts at tracing one call, and the retrace hints that they have collected."""

    def __init__(
        self,
        function: FunctionType,
        arguments: Mapping[str, Any],
        general: Container[object] = (),
        feedback: Feedback | None = None,
        is_preview: bool = False,
        is_entry: bool = True,
    ) -> None:
        """Prepare the first attempt.

        `arguments` has a value for every parameter, and `general` holds the guards that earlier calls have broken. A
        preview is only shown, never run. The function `is_entry` if the user calls it.
        """
        activate_plug_ins()
        late_modules.register_imported()
        self._is_entry = is_entry
        self._function, self._arguments, self._general = function, arguments, general
        self._feedback, self._is_preview = feedback or Feedback(), is_preview
        self._revision = self._feedback.revision
        self.retrace_hints: set[RetraceHint] = set(self._feedback.retrace_hints)
        self._begin()

    @property
    def line(self) -> SourceLine | None:
        """The user's line that tracing has got to."""
        return self._b.line

    @property
    def assumptions(self) -> Assumptions:
        """What the latest attempt took for granted about the call."""
        inputs = self._inputs
        return Assumptions(inputs.guards, inputs.sources, inputs.parameters, self._b.prologue)

    def run(self) -> Trace:
        """The trace from the first attempt that succeeds. Raises `UnsupportedError` if no hint is left to try."""
        abandoned = 0
        while True:
            try:
                self._b.abandon(abandoned)
                return self._attempt()
            except (Retrace, UnsupportedError) as lesson:
                retrace_hints = hints_from(lesson, self.retrace_hints)
                if not retrace_hints:
                    assert isinstance(lesson, UnsupportedError), f"learning {lesson.retrace_hints} changed nothing"
                    raise UnsupportedError(lesson.reason, lesson.remedy, lesson.line or self.line) from None
                self.retrace_hints |= retrace_hints
            finally:
                self._inputs.release()
                self._b.journal.clear()
                self._feedback.retrace_hints.update(hint for hint in self.retrace_hints if hint[0] in _LASTING)
            abandoned = self._b.abandoned + self._b.size
            self._begin()

    def _begin(self) -> None:
        """Start an attempt from a clean state."""
        code = self._function.__code__
        self._b = CatchingBuilder(self._general, self.retrace_hints)
        self._b.line = SourceLine(code.co_filename, code.co_firstlineno)
        self._inputs = Inputs(self._b, tuple(self._arguments.values()), self._feedback)

    def _attempt(self) -> Trace:
        """The trace of the whole function, under the present retrace hints."""
        inputs = self._inputs
        frame = Frame(definition_of(self._function), inputs.function(self._function), is_outermost=True)
        frame.variables = {name: inputs.argument(position, name) for position, name in enumerate(self._arguments)}
        for name, default in _defaults(self._function).items():
            if type(default) is int and self._arguments[name] is default:
                frame.variables[name] = inputs.fixed_at_first(frame.variables[name], default)
        emitter = Emitter(inputs, self._feedback, frame, self._is_preview, self._is_entry)
        caller = Caller(emitter, frame)
        if not self._is_preview:  # An SDFG that is run by itself has no function to go on with.
            self._b.leave_unless = partial(leave_unless, emitter, caller.stack)
        with suppress(Unreachable):
            caller.executor(frame).function_body()
        inputs.watch_identities()
        sdfg = self._assemble(caller.recursion.subroutines)
        if not self._is_preview:
            drafts = [self._b.draft, *(each.draft for each in caller.recursion.subroutines.values())]
            retrace_hints = [hint for draft in drafts for hint in draft.retrace_hints()]
            retrace_hints += [(Treatment.LEAVE, line) for line in lines_that_must_leave(sdfg)]
            if retrace_hints:
                raise Retrace(*retrace_hints)
        builders, allows_fastmath = emitter.result_builders, self._b.allows_fastmath
        return Trace(sdfg, inputs.sources, inputs.guards, builders, inputs.homes, self._revision, allows_fastmath)

    def _assemble(self, subroutines: Mapping[str, Subroutine]) -> SDFG:
        """The SDFG of the finished drafts."""
        b, inputs, name = self._b, self._inputs, self._function.__name__
        if b.late_fixups and not subroutines:
            read = nodes.State(b.draft.finished()).reads
            for fix_up in b.late_fixups:
                fix_up(read)
        body = substitute(b.draft.finished(), b.facts.equalities)
        data = {argument: descriptor.substitute(b.facts.equalities) for argument, descriptor in inputs.data.items()}
        sdfg = SDFG(name, data, inputs.parameters, body, tuple(b.prologue), tuple(inputs.overlapping), b.names)
        sdfg = with_functions(b, sdfg, subroutines) if subroutines else sdfg
        written = inputs.self_overlapping and inputs.self_overlapping & Aliases(sdfg).written_arguments(sdfg.body)
        if written:
            reason = f"writing to `{min(written)}`, whose elements overlap each other"
            raise UnsupportedError(reason, "pass a copy of it")
        return sdfg


def _defaults(function: FunctionType) -> dict[str, Any]:
    """The default value of each parameter that has one."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    from_last = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(from_last) | (function.__kwdefaults__ or {})


def _numba_entry(dispatcher: Any) -> FunctionType | None:
    """The plain function that means what one of Numba's does. The translator needs Numba, which is slow to import."""
    from sdfgjit.frontend.numba.functions import helper_for

    return helper_for(dispatcher).entry if dispatcher.targetoptions.get("nopython") else None


def _ufunc_entry(ufunc: Any) -> FunctionType:
    """The plain function that means what one of Numba's ufuncs does."""
    from sdfgjit.frontend.numba.ufunc_calls import ufunc_for

    return ufunc_for(ufunc).entry


TRANSLATORS.extend([(is_numba_function, _numba_entry), (is_numba_ufunc, _ufunc_entry)])
