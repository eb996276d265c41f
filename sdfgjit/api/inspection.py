"""What a jitted function tells about itself: its SDFG, the report on it, and where its time goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sdfgjit.api.sdfg import SDFG
from sdfgjit.dispatch import compiler
from sdfgjit.dispatch.options import Options
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.boundary.device_arrays import with_header
from sdfgjit.frontend.boundary.fingerprint import SMALL_INTEGER
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir import sdfg as ir
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import symbol
from sdfgjit.ir.nodes import SMALL_INTEGER_RANGE, Check
from sdfgjit.report.explain import Report, callbacks_of
from sdfgjit.report.profile import Profile
from sdfgjit.targets import CPU, backend


def standalone(traced: Trace, arguments: tuple[Any, ...]) -> Trace:
    """With guards for the integers whose size the dispatcher would have checked."""
    sdfg, values = traced.sdfg, _parameter_values(traced, arguments)
    small = (
        symbol(name)
        for name, each in sdfg.parameters.items()
        if each.source == "value" and abs(values[name]) < SMALL_INTEGER
    )
    guards = (
        Check(all_of(at_most(1 - SMALL_INTEGER, x), at_most(x, SMALL_INTEGER - 1)), SMALL_INTEGER_RANGE) for x in small
    )
    return replace(traced, sdfg=replace(sdfg, prologue=(*guards, *sdfg.prologue)))


def _parameter_values(traced: Trace, arguments: tuple[Any, ...]) -> dict[str, int]:
    given = {name: with_header(source(arguments)) for name, source in traced.sources.items()}
    return {name: parameter.value(given) for name, parameter in traced.sdfg.parameters.items()}


def starting_point(trace: Trace, options: Options) -> tuple[SDFG, str]:
    """What the optimizer is given, and for which target."""
    target = compiler.target_of(trace, options)
    return compiler.transformed(SDFG.of(trace.sdfg), options, target), target


def report(trace: Trace, arguments: tuple[Any, ...], options: Options) -> Report:
    traced, values = SDFG.of(trace.sdfg), _parameter_values(trace, arguments)
    start, target = starting_point(trace, options)
    final = start.optimize(fastmath=options.fastmath, target=target)
    if target != CPU:
        return Report(True, callbacks_of(final), lambda: backend(target).describe(final, values))

    @compiler.with_compilers_stack
    def text() -> str:
        from sdfgjit.cpu.codegen.vector_report import vector_lanes
        from sdfgjit.passes.pipeline import preparation
        from sdfgjit.report.findings import Stages, describe

        with compiler.compiling():
            fused: ir.SDFG = compiler.expanded(start._successor())
            for step in () if start.stage else preparation(compiler.host_target(options.fastmath)):
                fused = step(fused)
            return describe(Stages(traced, fused, final), vector_lanes(final, options.fastmath), values)

    return Report(True, callbacks_of(final), text)


def profile(result: Any, clocks: Iterable[Any]) -> Profile:
    seconds: defaultdict[tuple[SourceLine, ...], float] = defaultdict(float)
    for clock in clocks:
        for lines, own in clock.seconds.items():
            seconds[tuple(sorted(lines))] += own
    return Profile({lines: own for lines, own in sorted(seconds.items(), key=lambda pair: -pair[1]) if own}, result)
