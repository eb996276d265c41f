"""The options that a function is compiled and called with. `api.keywords` makes them of the decorator's keywords."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets.interface import Backend


@dataclass(frozen=True)
class NumbaOptions:
    """What `numba.njit` would be given."""

    keywords: Mapping[str, Any] = field(hash=False)
    signatures: Sequence[Any] = field(default=(), hash=False)


@dataclass(frozen=True)
class Options:
    """The options of one jitted function. `jit` describes the first six."""

    # None leaves the choice to the arguments: the target that their arrays belong to, or else the CPU.
    backend: Backend | None = None
    strict: bool = False
    fastmath: bool = False
    cache: bool = True
    threads: int | None = None
    transform: Callable[[SDFG], SDFG] | None = None
    # For a function that has Numba's meaning.
    numba: NumbaOptions | None = None
    # While a function is profiled: the clock of each program that has been compiled for it.
    clocks: list[Any] | None = None
    is_disabled: bool = field(default_factory=lambda: os.environ.get("SDFGJIT_DISABLE") == "1")


def require_thread_count(threads: int | None) -> None:
    if threads is not None and (type(threads) is not int or not 1 <= threads < 2**16):
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
