"""The target "mpi", as `sdfgjit.targets.Backend` describes it. Importing mpi4py starts MPI, so that comes late."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from sdfgjit.errors import DeviceUnavailable
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets import Runnable, join_mpi

if TYPE_CHECKING:
    from sdfgjit_mpi.passes.distribution import Distribution

S = TypeVar("S", bound=SDFG)
_MISSING = "the target 'mpi' needs mpi4py and an MPI library"
_distributions: WeakKeyDictionary[SDFG, Distribution | None] = WeakKeyDictionary()


def availability() -> str:
    if not find_spec("mpi4py"):
        return _MISSING
    from sdfgjit_mpi.runtime import versions

    return "through mpi4py" if versions.is_supported() else f"needs mpi4py {versions.OLDEST_MAJOR} or later"


def check() -> None:
    try:
        import mpi4py.MPI
    except (ImportError, RuntimeError) as error:
        raise DeviceUnavailable(
            f"{_MISSING}: {error}\nInstall 'sdfgjit[mpi]', and `mpich` if there is no MPI."
        ) from None
    from sdfgjit_mpi.runtime import versions

    if not versions.is_supported():
        raise DeviceUnavailable(
            f"the target 'mpi' needs mpi4py {versions.OLDEST_MAJOR} or later, and this is {mpi4py.__version__}\n"
            "Run `pip install --upgrade mpi4py`."
        )
    join_mpi()


def register_expansions() -> None:
    """Those for the CPU serve."""


def optimize(sdfg: S, fastmath: bool) -> S:
    check()
    from sdfgjit_mpi.passes import pipeline

    optimized, distribution = pipeline.optimize(sdfg, fastmath)
    _distributions[optimized] = distribution
    return optimized


def generate_code(optimized: SDFG, fastmath: bool) -> dict[str, str]:
    from sdfgjit.cpu import compilation

    return compilation.generate_code(optimized, fastmath)


def describe(optimized: SDFG, symbols: Mapping[str, int]) -> str:
    from sdfgjit_mpi import report

    return report.describe(optimized, _distributions[optimized])


def program(sdfg: SDFG, fastmath: bool, cache: bool) -> Runnable:
    check()
    from sdfgjit_mpi.runtime.program import RankProgram

    return RankProgram(sdfg, fastmath, cache)


def leave_to_python(name: str) -> None:
    """The dispatcher calls this before it runs a function with this target uncompiled."""
    check()
    from sdfgjit_mpi.runtime.agreement import require_python_on_all

    require_python_on_all(name)


def header(array: Any) -> NDArray[Any]:
    from sdfgjit_mpi.distributed import whole_of

    return whole_of(array)
