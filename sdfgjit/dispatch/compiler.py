"""From a call to a specialization: trace, optimize, compile.

The optimizer and the code generator are imported where they are used, since a warm cache needs neither.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Program
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.options import Options
from sdfgjit.errors import CompilerBug, UnsupportedError
from sdfgjit.frontend.builder import CertainException
from sdfgjit.frontend.tracer import Trace
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.transforms.target import Target

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_SILENT_SECONDS = 3.0
_compiling = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


@dataclass(frozen=True)
class Specialization:
    trace: Trace
    program: Program
    signature: str


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room to recurse; anything unexpected is our fault, and labelled so."""
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _RECURSION_HEADROOM)
        try:
            yield
        except (UnsupportedError, CertainException, CompilerBug, MemoryError):
            raise
        except Exception as error:
            raise CompilerBug(f"{type(error).__name__}: {error}") from error
        finally:
            sys.setrecursionlimit(limit)


def host_target(fastmath: bool) -> Target:
    machine = host()
    return Target(machine.vector_bits // 8, machine.l1_bytes, machine.l2_bytes, fastmath)


def optimized(sdfg: SDFG, fastmath: bool) -> SDFG:
    from sdfgjit.transforms.pipeline import optimize

    return optimize(sdfg, host_target(fastmath))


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


def specialize(traced: Trace, options: Options) -> Specialization:
    make = partial(compile_image, traced.sdfg, options.fastmath)
    image = cached_image(Key(traced.sdfg, host(), options.fastmath), Store.default(), make) if options.cache else make()
    return Specialization(traced, Program(image), format_signature(traced.sdfg))
