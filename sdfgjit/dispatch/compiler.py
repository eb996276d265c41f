"""From a call to a specialization: trace, optimize, compile."""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Program
from sdfgjit.errors import CompilerBug, UnsupportedError
from sdfgjit.frontend.builder import CertainException
from sdfgjit.frontend.tracer import Trace, trace
from sdfgjit.ir.printer import format_signature
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.transforms.pipeline import optimize
from sdfgjit.transforms.target import Target

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_compiling = threading.RLock()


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
            raise CompilerBug(f"a bug in sdfgjit, not in your program: {type(error).__name__}: {error}") from error
        finally:
            sys.setrecursionlimit(limit)


def host_target(fastmath: bool) -> Target:
    machine = host()
    return Target(machine.vector_bits // 8, machine.l1_bytes, machine.l2_bytes, fastmath)


def optimized(sdfg: SDFG, fastmath: bool) -> SDFG:
    return optimize(sdfg, host_target(fastmath))


def specialize(
    function: FunctionType, arguments: Mapping[str, Any], general: Collection[object], fastmath: bool
) -> Specialization:
    traced = trace(function, arguments, general)
    return Specialization(traced, Program(optimized(traced.sdfg, fastmath), fastmath), format_signature(traced.sdfg))
