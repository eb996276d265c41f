"""From a trace to a specialization: choose the target, apply the user's transform, and compile."""

from dataclasses import replace
from typing import NamedTuple

from sdfgjit.cpu.backend import CpuBackend
from sdfgjit.cpu.program import Program
from sdfgjit.dispatch.compiler import build
from sdfgjit.dispatch.compiling import with_compilers_stack
from sdfgjit.dispatch.options import Options
from sdfgjit.errors import UnsupportedError
from sdfgjit.extension.context import expanding_for
from sdfgjit.frontend.tracer import Trace
from sdfgjit.targets.interface import CPU, Backend, Request, Runnable


class Specialization(NamedTuple):
    """One compiled form of a function. The trace has its guards, and says how to pass arguments and make results."""

    trace: Trace
    program: Runnable

    @property
    def is_native(self) -> bool:
        """Whether the program is machine code alone, which a dispatch stub can enter without Python."""
        return isinstance(self.program, Program)

    @property
    def native(self) -> Program:
        """The program of a specialization that `is_native`."""
        assert isinstance(self.program, Program)
        return self.program


def specialize(traced: Trace, options: Options) -> Specialization:
    """Compile a trace."""
    # An expansion of a library node may read globals too, so the guards on those join the trace's own.
    # This outer block only collects them. The inner ones name the real target.
    with expanding_for(CPU) as guards:
        program = build(request_for(traced, options))
    return Specialization(replace(traced, guards=[*traced.guards, *guards]), program)


@with_compilers_stack
def request_for(traced: Trace, options: Options) -> Request:
    """Return what is to be compiled for a trace. A call and `explain()` both start here."""
    backend = _backend_of(traced, options)
    if options.clocks is not None:
        backend = backend.profiling(options.clocks)
    with expanding_for(backend.name):
        sdfg = options.transform(traced.sdfg) if options.transform else traced.sdfg
    # A program does without `fastmath` if some of Numba's code in it does.
    return Request(sdfg, backend, options.fastmath and traced.allows_fastmath, options.cache)


def _backend_of(traced: Trace, options: Options) -> Backend:
    """Return the user's target, or else the one that the arrays belong to, or else the CPU."""
    backend = options.backend or next(iter(traced.homes.values()), CpuBackend())
    for path, home in traced.homes.items():
        if home.name != backend.name:
            remedy = "leave the target out, or copy the array to a NumPy array"
            raise UnsupportedError(f"`{path}`, which is {home.array_place}, for the target {backend.name!r}", remedy)
    return backend
