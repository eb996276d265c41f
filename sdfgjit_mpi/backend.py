"""The target "mpi". Importing mpi4py starts MPI, so whatever needs it is imported late."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from sdfgjit.errors import DeviceUnavailable
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.plugin import Backend, CpuBackend, Optimized, Request, Runnable, build
from sdfgjit_mpi.declaration import DISTRIBUTED

_MISSING = "the target 'mpi' needs mpi4py and an MPI library"


class MpiBackend(Backend):
    """Compiles one program for the CPU, which every rank runs on its share of the work.

    Its notes are the `Distribution`, or None for a program that is left as it is or was distributed before.
    """

    name = "mpi"
    array_place = "distributed"
    array_location = DISTRIBUTED
    may_spread = True

    def optimize(self, sdfg: SDFG, fastmath: bool) -> Optimized:
        self.check()
        from sdfgjit_mpi.passes import pipeline

        optimized, distribution = pipeline.optimize(sdfg, fastmath, self.may_spread)
        return Optimized(optimized, fastmath, distribution)

    def generate(self, optimized: Optimized) -> Any:
        from sdfgjit_mpi.passes.inputs import compared_arguments
        from sdfgjit_mpi.passes.pipeline import with_reservations
        from sdfgjit_mpi.program import RankImage, Spread

        sdfg, fastmath, distribution = optimized.sdfg, optimized.fastmath, optimized.notes
        if distribution is None:
            spread = Spread({}, compared_arguments(sdfg)) if sdfg.scheduled_for and self.may_spread else None
            return RankImage(CpuBackend().generate(optimized), spread)
        layouts, names = distribution.layouts, list(sdfg.arguments)
        axes = {names.index(name): layouts.axis(name) for name in layouts.plain if name in distribution.partitioned}
        image = CpuBackend().generate(Optimized(with_reservations(sdfg, distribution), fastmath))
        return RankImage(image, Spread(axes, compared_arguments(distribution.serial)))

    def load(self, code: Any, request: Request) -> Runnable:
        from sdfgjit_mpi.program import RankProgram

        return RankProgram(request.sdfg, code, partial(build, request._replace(backend=_UnspreadBackend())))

    def cache_key(self) -> str:
        from mpi4py import MPI

        from sdfgjit_mpi.runtime.memory import LARGEST_ALLOCATION

        return repr((int(MPI.IN_PLACE), LARGEST_ALLOCATION, self.may_spread))

    def source_files(self, optimized: Optimized) -> dict[str, str]:
        return CpuBackend().source_files(optimized)

    def describe(self, traced: SDFG, optimized: Optimized, symbols: Mapping[str, int]) -> str:
        from sdfgjit_mpi import report

        return report.describe(optimized.sdfg, optimized.runs, optimized.notes)

    def availability(self) -> str:
        if not find_spec("mpi4py"):
            return _MISSING
        from sdfgjit_mpi.runtime import versions

        return "through mpi4py" if versions.is_supported() else f"needs mpi4py {versions.OLDEST_MAJOR} or later"

    def check(self) -> None:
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
        self.activate()

    def activate(self) -> None:
        import sdfgjit_mpi.frontend  # noqa: F401  (It has mpi4py's calls compiled, and uncaught errors end the job.)

    def before_fallback(self, function_name: str) -> None:
        self.check()
        from sdfgjit_mpi.runtime.agreement import require_python_on_all

        require_python_on_all(function_name)

    def header(self, array: Any) -> NDArray[Any]:
        from sdfgjit_mpi.distributed import whole_of

        return whole_of(array)


class _UnspreadBackend(MpiBackend):
    """Compiles the whole of the work for each rank, for a call whose callbacks communicate by themselves."""

    may_spread = False
