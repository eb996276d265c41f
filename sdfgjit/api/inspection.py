"""What `to_sdfg`, `explain` and `profile` need besides the compiler."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sdfgjit.dispatch import compiler
from sdfgjit.dispatch.compiling import compiling, with_compilers_stack
from sdfgjit.dispatch.specializer import Specializer
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.boundary.fingerprint import SMALL_INTEGER
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import symbol
from sdfgjit.ir.nodes import SMALL_INTEGER_RANGE, Check
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.report.explain import Report, callbacks_of
from sdfgjit.report.profile import Profile
from sdfgjit.targets.arrays import with_header
from sdfgjit.targets.interface import Request


class Preview(NamedTuple):
    """A trace whose SDFG can be run without the dispatcher, and the values of its parameters in the traced call."""

    trace: Trace
    symbols: dict[str, int]


@with_compilers_stack
def preview(
    specializer: Specializer, args: tuple[Any, ...], kwargs: dict[str, Any], is_portable: bool = False
) -> Preview:
    """Trace a call without compiling or running it. If it `is_portable`, its SDFG may be saved or go to any target."""
    arguments = specializer.bind(args, kwargs)
    try:
        with compiling():
            tracer = specializer.tracer(arguments, is_preview=True)
            if not is_portable:
                tracer.retrace_hints.add((Treatment.NATIVE, None))
            traced = tracer.run()
    except CertainException:
        raise ValueError("with these arguments the function raises an exception; call it to see which") from None
    given = {name: with_header(source(arguments)) for name, source in traced.sources.items()}
    symbols = {name: parameter.value(given) for name, parameter in traced.sdfg.parameters.items()}
    return Preview(replace(traced, sdfg=_with_integer_guards(traced.sdfg, symbols)), symbols)


def _with_integer_guards(sdfg: SDFG, symbols: Mapping[str, int]) -> SDFG:
    """Return the SDFG with a guard that each small integer argument is small, which a dispatcher's key would ensure."""
    guards = []
    for name, parameter in sdfg.parameters.items():
        if parameter.source == "value" and abs(symbols[name]) < SMALL_INTEGER:
            is_small = all_of(at_most(1 - SMALL_INTEGER, symbol(name)), at_most(symbol(name), SMALL_INTEGER - 1))
            guards.append(Check(is_small, SMALL_INTEGER_RANGE))
    return replace(sdfg, prologue=(*guards, *sdfg.prologue))


def report(previewed: Preview, request: Request) -> Report:
    """Return the result of `explain()`. The request is optimized now, and described when the text is asked for."""
    from sdfgjit.passes.manager import recording

    with recording() as runs:
        optimized = compiler.optimize(request)._replace(runs=runs)

    @with_compilers_stack
    def text() -> str:
        with compiling():
            return request.backend.describe(previewed.trace.sdfg, optimized, previewed.symbols)

    return Report(True, callbacks_of(optimized.sdfg), text)


def profile(result: Any, clocks: Iterable[Any]) -> Profile:
    """Return the result of `profile()`, given the clock of each program that has run."""
    seconds: defaultdict[tuple[SourceLine, ...], float] = defaultdict(float)
    for clock in clocks:
        for lines, own in clock.seconds.items():
            seconds[tuple(sorted(lines))] += own
    longest_first = sorted(seconds, key=seconds.__getitem__, reverse=True)
    return Profile({lines: seconds[lines] for lines in longest_first if seconds[lines]}, result)
