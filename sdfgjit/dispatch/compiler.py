"""From a call to a specialization: trace, optimize, compile.

The optimizer and the code generator are imported where they are used, since a warm cache needs neither.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Program
from sdfgjit.cpu.runtime.stacks import with_stack
from sdfgjit.cpu.support import require_supported_python
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.signals import handlers_relayed, stop_if_interrupted
from sdfgjit.errors import CompilerBug, DeviceUnavailable, ExtensionError, UnsupportedError
from sdfgjit.extension.context import expanding_for
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.locks import fork_safe_lock
from sdfgjit.ops.extension import Extension
from sdfgjit.passes.target import Target
from sdfgjit.targets import CPU, CUDA, Runnable, backend

S = TypeVar("S", bound=SDFG)

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_SILENT_SECONDS = 3.0
_EXPECTED_ERRORS = UnsupportedError, CertainException, CompilerBug, ExtensionError, DeviceUnavailable, MemoryError
_compiling = fork_safe_lock()
# For the compiler's recursions. A main thread usually has this much, and then stays on its own stack.
with_compilers_stack = with_stack(4 << 20)


@dataclass(frozen=True)
class Specialization:
    trace: Trace
    program: Runnable
    signature: str

    @property
    def native(self) -> Program:
        """For a caller that enters the machine code itself."""
        assert isinstance(self.program, Program)
        return self.program

    @property
    def is_native(self) -> bool:
        return isinstance(self.program, Program)


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room to recurse; anything unexpected is our fault, and labelled so."""
    if sys.is_finalizing():  # Nothing can be imported any more, and a daemon thread may have died with the lock.
        raise CertainException
    with _compiling, handlers_relayed(), room_to_recurse():
        try:
            yield
        except Exception as error:
            stop_if_interrupted()  # Native code may have turned the interruption into this error.
            if isinstance(error, _EXPECTED_ERRORS):
                raise
            raise CompilerBug(f"{type(error).__name__}: {error}") from error


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raises Python's recursion limit. All threads share that, so they take turns."""
    with _compiling:
        sys.setrecursionlimit(raised := sys.getrecursionlimit() + _RECURSION_HEADROOM)
        try:
            yield
        finally:
            if sys.getrecursionlimit() == raised:  # Otherwise another thread has chosen its own meanwhile.
                sys.setrecursionlimit(raised - _RECURSION_HEADROOM)


def host_target(fastmath: bool) -> Target:
    machine = host()
    return Target(machine.vector_bits // 8, machine.l1_bytes, machine.l2_bytes, fastmath)


def target_of(traced: Trace, options: Options) -> str:
    target = options.target or next(iter(traced.homes.values()), CPU)
    for path, home in traced.homes.items():
        if home != target:
            place = "on a GPU" if home == CUDA else "distributed"
            remedy = "leave the target out, or copy the array to a NumPy array"
            raise UnsupportedError(f"`{path}`, which is {place}, for the target {target!r}", remedy)
    return target


@with_compilers_stack
def transformed(sdfg: S, options: Options, target: str) -> S:
    """After the user's own steps."""
    if options.transform is None:
        return sdfg
    name = getattr(options.transform, "__name__", options.transform)
    try:
        with expanding_for(target):
            result = options.transform(sdfg)
    except Exception as error:
        raise ExtensionError(f"the transform {name} has raised {type(error).__name__}: {error}") from error
    if not isinstance(result, type(sdfg)):
        raise ExtensionError(
            f"the transform {name} must return an SDFG, not {result!r:.60}; SDFGs never change in place"
        )
    if list(result.arguments) != list(sdfg.arguments) or result.parameters != sdfg.parameters:
        raise ExtensionError(f"the transform {name} must keep the arguments and symbols of `{sdfg.name}`")
    return result


@with_compilers_stack
def expanded(sdfg: S, prepare: bool = True) -> S:
    """The cache's key cannot see into a library node's Python, so this comes before it."""
    if not any(node.contains(Extension) for node in sdfg.bodies):
        return sdfg
    from sdfgjit.extension.expansion import expand_all

    library = (node.definition for node in walk(sdfg.body) if isinstance(node, Extension) and prepare)
    for transformation in dict.fromkeys(each for node in library for each in node._preparations):
        from sdfgjit.transformations.matching import apply_everywhere

        sdfg = apply_everywhere(sdfg, transformation, host_target(False))
    return expand_all(sdfg)


@with_compilers_stack
def optimized(sdfg: S, fastmath: bool) -> S:
    from sdfgjit.passes.pipeline import optimize

    return optimize(expanded(sdfg), host_target(fastmath))


def compile_image(sdfg: SDFG, fastmath: bool) -> Image:
    from sdfgjit.cpu import compilation

    with _announced(sdfg.name):
        sdfg = optimized(sdfg, fastmath)
        stop_if_interrupted()
        return compilation.compile_image(sdfg, fastmath)


@contextmanager
def _announced(name: str) -> Iterator[None]:
    """On a terminal, a long compilation says what the wait is for."""
    text = f"sdfgjit is still compiling {name}"
    timer = threading.Timer(_SILENT_SECONDS, print, [text], {"file": sys.stderr, "flush": True})
    timer.daemon = True
    # `sys.stderr` may be None, closed or an object that can only write, and there may be no thread to be had.
    with suppress(AttributeError, OSError, ValueError, RuntimeError):
        if sys.stderr.isatty():
            timer.start()
    try:
        yield
    finally:
        timer.cancel()


def image_of(sdfg: SDFG, options: Options) -> Image:
    if options.clocks is not None:
        from sdfgjit.cpu import compilation
        from sdfgjit.cpu.codegen import profiling

        options.clocks.append(clock := profiling.Clock(sdfg := optimized(sdfg, options.fastmath)))
        return compilation.compile_image(sdfg, options.fastmath, clock)
    make = partial(compile_image, sdfg, options.fastmath)
    return cached_image(Key(sdfg, host(), options.fastmath), Store.default(), make) if options.cache else make()


@with_compilers_stack
def program_of(sdfg: SDFG, options: Options, target: str) -> Runnable:
    require_supported_python(sdfg)
    stop_if_interrupted()
    if target == CPU:
        return Program(image_of(sdfg, options))
    if options.clocks is not None:
        raise UnsupportedError(f"a profile for the target {target!r}", "profile it on the CPU")
    with _announced(sdfg.name):
        return backend(target).program(sdfg, options.fastmath, options.cache)


def specialize(traced: Trace, sdfg: SDFG, options: Options) -> Specialization:
    """`sdfg` is the traced one, as the user's own steps are to get it."""
    with expanding_for(target := target_of(traced, options)) as guards:
        sdfg = expanded(transformed(sdfg, options, target))
    watched = replace(traced, guards=[*traced.guards, *guards])
    return Specialization(watched, program_of(sdfg, options, target), format_signature(traced.sdfg))
