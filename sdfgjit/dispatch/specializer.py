"""What a dispatcher does when no specialization fits: trace the call, compile it, and remember how that went."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.cache.answers import saved_answers
from sdfgjit.dispatch.compiling import compiling, with_compilers_stack
from sdfgjit.dispatch.generality import Generality
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.overloads import MOST_SPECIALIZATIONS, OverloadSet, OverloadTable
from sdfgjit.dispatch.specialization import Specialization, specialize
from sdfgjit.dispatch.stats import Stats, phase
from sdfgjit.errors import CompilerBug, SourceLine, UnsupportedError
from sdfgjit.frontend.boundary.variants import GeneralArgument, Variant
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.core.retracing import Feedback, Treatment
from sdfgjit.frontend.tracer import Trace, Tracer
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.printer import format_condition

# Until an overload set has this many members, a broken guard is replaced by its opposite, which keeps code fast.
_SPECIALIZATIONS_BEFORE_GENERALIZING = 4


class _Attempt(NamedTuple):
    """A trace to be made for an overload set, with the guards and the variants that it does without."""

    overloads: OverloadSet
    tracer: Tracer
    guards: set[object]
    variants: list[Variant]


@dataclass
class Specializer:
    """Fills the table of one function. It `is_entry` if the user calls it, unlike a helper or continuation."""

    function: FunctionType
    bind: Binder
    table: OverloadTable
    options: Options
    feedback: Feedback
    is_entry: bool
    stats: Stats
    # The reason for the next compilation, if that is neither a guard nor the types of the arguments.
    occasion: str = "first call"

    def __post_init__(self) -> None:
        self.table.names = self.bind.names

    def tracer(self, arguments: tuple[Any, ...], general: Container[object] = (), is_preview: bool = False) -> Tracer:
        """Return a tracer for a call. `general` holds the guards to do without."""
        named = dict(zip(self.bind.names, arguments, strict=True))
        return Tracer(self.function, named, general, self.feedback, is_preview, self.is_entry)

    @with_compilers_stack
    def extend(self, overloads: OverloadSet, arguments: tuple[Any, ...], broken: list[object]) -> Specialization:
        """Add a member for these arguments, which have `broken` some guards of the other members, and return it."""
        if self.table.is_full():
            raise self._too_many_specializations()
        if self.options.backend:
            self.options.backend.check()
        is_crowded = len(overloads.members) >= _SPECIALIZATIONS_BEFORE_GENERALIZING
        # A guard that goes by a name was only ever provisional.
        general = overloads.general | {guard for guard in broken if is_crowded or isinstance(guard, str)}
        attempt = self._attempt(overloads, arguments, general)
        try:
            with compiling(), self.stats.recording(self.function, self._reason(overloads, broken)):
                self.occasion = ""
                with phase("trace"), saved_answers(self.function, self.options.cache):
                    while isinstance(traced := self._trace(attempt, arguments), _Attempt):
                        attempt = traced
                member = specialize(traced, self.options)
        except CertainException:
            attempt.overloads.exceptions.append(attempt.tracer.assumptions)
            raise
        except (UnsupportedError, CompilerBug) as error:
            error.line = error.line or attempt.tracer.line
            if not self.options.strict:
                attempt.overloads.refusals.append(attempt.tracer.assumptions)
            raise
        self.table.set_object_positions(self._learn_object_positions(attempt.tracer), attempt.overloads, arguments)
        attempt.overloads.members.append(member)
        return member

    def _attempt(self, overloads: OverloadSet, arguments: tuple[Any, ...], guards: set[object]) -> _Attempt:
        """Return an attempt for this set that does without these guards, and without the general variants."""
        names = {GeneralArgument(self.bind.names[position]) for position in overloads.general_arguments}
        general = Generality(guards | names, self.table.variants, list(overloads.general_arguments.values()))
        return _Attempt(overloads, self.tracer(arguments, general), guards, general.met)

    def _trace(self, attempt: _Attempt, arguments: tuple[Any, ...]) -> Trace | _Attempt:
        """Return the trace, or a more specific attempt if this one has been too general."""
        table, (overloads, tracer, guards, variants) = self.table, attempt
        try:
            traced = tracer.run()
        except UnsupportedError:
            if not (guards or variants):
                raise
            # Some code can be compiled only for known values.
            specific = table.get_or_add(arguments, False) if overloads.general_arguments else overloads
            return _Attempt(specific, self.tracer(arguments), set(), [])
        on_trial = list(filter(table.variants.is_on_trial, variants))
        earlier = (each.trace for each in table.specializations())
        if on_trial and not _lines_with_callbacks([traced]) <= _lines_with_callbacks(earlier):
            table.variants.note_inspected(on_trial)
            return self._attempt(table.get_or_add(arguments), arguments, guards)
        overloads.general |= guards
        return traced

    def _reason(self, overloads: OverloadSet, broken: list[object]) -> str:
        """Return why no specialization fits, in words."""
        if self.occasion:
            return self.occasion
        if broken:
            guards = (format_condition(each) if isinstance(each, Expr) else str(each) for each in broken)
            return f"failed guard: {', '.join(dict.fromkeys(guards))}"
        # The guard against overlap is the only one without a name or a condition.
        return "arguments that overlap" if overloads.members else "new argument types"

    def _learn_object_positions(self, tracer: Tracer) -> tuple[int, ...]:
        """Return the positions of the parameters that the trace has kept as objects, as all later ones now will."""
        hints = [(Treatment.OBJECT, name) for name in self.bind.names]
        self.feedback.retrace_hints |= tracer.retrace_hints.intersection(hints)
        return tuple(position for position, hint in enumerate(hints) if hint in tracer.retrace_hints)

    def _too_many_specializations(self) -> UnsupportedError:
        code = self.function.__code__
        return UnsupportedError(
            f"more than {MOST_SPECIALIZATIONS} specializations",
            "call it with fewer combinations of types, strings and flags",
            SourceLine(code.co_filename, code.co_firstlineno),
        )


def _lines_with_callbacks(traces: Iterable[Trace]) -> set[SourceLine | None]:
    """Return the lines on which these traces call Python."""
    bodies = (part.body for traced in traces for part in (traced.sdfg, *traced.sdfg.functions.values()))
    return {node.line for body in bodies for node in walk(body) if isinstance(node, nodes.Callback)}
