"""The targets besides the CPU. Each is a plug-in, which the entry points of the group `sdfgjit.targets` name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from sdfgjit.ir.sdfg import SDFG

CPU, CUDA, FPGA, MPI = "cpu", "cuda", "fpga", "mpi"
S = TypeVar("S", bound="SDFG")
# Takes the SDFG's arguments and a thread count, and gives what `cpu.program.Program` gives.
Runnable = Callable[[Sequence[Any], int], Any]


class Backend(Protocol):
    def availability(self) -> str:
        """What it would run on, or what is missing."""
        ...

    def check(self) -> None:
        """Raises if nothing can be run."""
        ...

    def register_expansions(self) -> None:
        """Those that it has for library nodes. It is asked only when a program has such nodes."""
        ...

    def optimize(self, sdfg: S, fastmath: bool) -> S:
        """With the target's schedules, storage and copies. Library nodes of the public API are already expanded."""
        ...

    def generate_code(self, optimized: SDFG, fastmath: bool) -> dict[str, str]: ...

    def describe(self, optimized: SDFG, symbols: Mapping[str, int]) -> str:
        """The text of `explain()`."""
        ...

    def program(self, sdfg: SDFG, fastmath: bool, cache: bool) -> Runnable:
        """Optimize, compile and load."""
        ...

    def header(self, array: Any) -> NDArray[Any]:
        """For an array of the target's: one with its address and layout, whose elements must not be touched."""
        ...


def plug_ins() -> dict[str, str]:
    """The module of each. A checkout that is not installed has no entry points, so ours are also found by name."""
    from importlib.metadata import entry_points

    own = {name: f"sdfgjit_{name}.backend" for name in (CUDA, FPGA, MPI) if find_spec(f"sdfgjit_{name}")}
    return own | {each.name: each.value for each in entry_points(group="sdfgjit.targets")}


class _Configured(str):
    """A target's name, with the user's options for it."""

    options: Mapping[str, Any]


def with_options(target: str, options: Mapping[str, Any] | None) -> str:
    """A plug-in that has options gives the back end for them from its function `configured`."""
    if not options:
        return target
    if target == CPU or not hasattr(_plug_in(target), "configured"):
        raise TypeError(f"the target {target!r} has no options, and is given {', '.join(options)}")
    configured = _Configured(target)
    configured.options = dict(options)
    backend(configured)
    return configured


def backend(target: str) -> Backend:
    """A plug-in's module is its back end."""
    module = _plug_in(str(target))
    found: Backend = module.configured(getattr(target, "options", {})) if hasattr(module, "configured") else module
    return found


@cache
def _plug_in(target: str) -> Any:
    if target not in (known := plug_ins()):
        raise ValueError(f"the target {target!r} is not available; the targets are {[CPU, *known]}")
    return import_module(known[target])


def leave_to_python(target: str | None, name: str) -> None:
    """Tells a target that has to know, as MPI does, that a call of this function is about to run uncompiled."""
    if target not in (None, CPU) and (notice := getattr(backend(target), "leave_to_python", None)):
        notice(name)


def join_mpi() -> None:
    """In a program that uses mpi4py, lets the plug-in compile its calls and end the job on an uncaught error."""
    if "mpi4py.MPI" in sys.modules:
        import_module(f"sdfgjit_{MPI}.frontend")
