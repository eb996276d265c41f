"""What a dispatcher does when no specialization fits: trace the call, compile it, and remember how that went."""

from collections.abc import Container
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.compiling import compiling, with_compilers_stack
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.overloads import MOST_SPECIALIZATIONS, OverloadSet, OverloadTable
from sdfgjit.dispatch.specialization import Specialization, specialize
from sdfgjit.dispatch.stats import Stats, phase
from sdfgjit.errors import CompilerBug, SourceLine, UnsupportedError
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.core.retracing import Feedback, Treatment
from sdfgjit.frontend.tracer import Tracer
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.printer import format_condition

# Until an overload set has this many members, a broken guard is replaced by its opposite, which keeps code fast.
_SPECIALIZATIONS_BEFORE_GENERALIZING = 4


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
        tracer = self.tracer(arguments, general)
        try:
            with compiling(), self.stats.recording(self.function, self._reason(overloads, broken)):
                self.occasion = ""
                with phase("trace"):
                    try:
                        traced = tracer.run()
                        overloads.general = general
                    except UnsupportedError:
                        if not general:
                            raise
                        # Some code can be compiled only for known values.
                        tracer = self.tracer(arguments)
                        traced = tracer.run()
                member = specialize(traced, self.options)
        except CertainException:
            overloads.exceptions.append(tracer.assumptions)
            raise
        except (UnsupportedError, CompilerBug) as error:
            error.line = error.line or tracer.line
            if not self.options.strict:
                overloads.refusals.append(tracer.assumptions)
            raise
        self.table.set_object_positions(self._learn_object_positions(tracer), overloads, arguments)
        overloads.members.append(member)
        return member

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
