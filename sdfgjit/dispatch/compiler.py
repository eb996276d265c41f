"""From a call to a specialization: trace, optimize, compile.

The optimizer and the code generator are imported where they are used, since a warm cache needs neither.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Program
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.options import Options
from sdfgjit.errors import CompilerBug, DeviceUnavailable, ExtensionError, UnsupportedError
from sdfgjit.extension.purpose import expanding_for
from sdfgjit.frontend.builder import CertainException
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.library.extension import Extension
from sdfgjit.targets import CPU, CUDA, Runnable, backend
from sdfgjit.transforms.target import Target

S = TypeVar("S", bound=SDFG)

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_SILENT_SECONDS = 3.0
_compiling = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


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
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _RECURSION_HEADROOM)
        try:
            yield
        except (UnsupportedError, CertainException, CompilerBug, ExtensionError, DeviceUnavailable, MemoryError):
            raise
        except Exception as error:
            raise CompilerBug(f"{type(error).__name__}: {error}") from error
        finally:
            sys.setrecursionlimit(limit)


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


def optimized(sdfg: S, fastmath: bool) -> S:
    from sdfgjit.transforms.pipeline import optimize

    return optimize(expanded(sdfg), host_target(fastmath))


def compile_image(sdfg: SDFG, fastmath: bool) -> Image:
    from sdfgjit.cpu import compilation

    with _announced(sdfg.name):
        return compilation.compile_image(optimized(sdfg, fastmath), fastmath)


@contextmanager
def _announced(name: str) -> Iterator[None]:
    """On a terminal, a long compilation says what the wait is for."""
    text = f"sdfgjit is still compiling {name}"
    timer = threading.Timer(_SILENT_SECONDS, print, [text], {"file": sys.stderr, "flush": True})
    if sys.stderr and sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def image_of(sdfg: SDFG, options: Options) -> Image:
    if options.clocks is not None:
        from sdfgjit.cpu import compilation, profiling

        options.clocks.append(clock := profiling.Clock(sdfg := optimized(sdfg, options.fastmath)))
        return compilation.compile_image(sdfg, options.fastmath, clock)
    make = partial(compile_image, sdfg, options.fastmath)
    return cached_image(Key(sdfg, host(), options.fastmath), Store.default(), make) if options.cache else make()


def program_of(sdfg: SDFG, options: Options, target: str) -> Runnable:
    if target == CPU:
        return Program(image_of(sdfg, options))
    if options.clocks is not None:
        raise UnsupportedError(f"a profile for the target {target!r}", "profile it on the CPU")
    with _announced(sdfg.name):
        return backend(target).program(sdfg, options.fastmath, options.cache)


def specialize(traced: Trace, sdfg: SDFG, options: Options) -> Specialization:
    """`sdfg` is the traced one, as the user's own steps are to get it."""
    with expanding_for(target := target_of(traced, options)) as watches:
        sdfg = expanded(transformed(sdfg, options, target))
    watched = replace(traced, watches=[*traced.watches, *watches])
    return Specialization(watched, program_of(sdfg, options, target), format_signature(traced.sdfg))
