"""The target "cuda". A warm cache needs neither the optimizer nor the printer, so they are imported late."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Invocation
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.plugin import Backend, CpuBackend, Optimized, Request, build
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.windows import has_dlpack_on_gpu
from sdfgjit_cuda.runtime.headers import foreign_header
from sdfgjit_cuda.runtime.program import DeviceImage, DeviceProgram


class CudaBackend(Backend):
    """Compiles a host program that launches kernels, for the device that is current at the time."""

    name = "cuda"
    takes_native_code = True
    array_place = "on a GPU"

    def optimize(self, sdfg: SDFG, fastmath: bool) -> Optimized:
        from sdfgjit_cuda.passes import pipeline

        return Optimized(pipeline.optimize(sdfg, fastmath), fastmath)

    def generate(self, optimized: Optimized) -> DeviceImage:
        from sdfgjit_cuda.code.host import host_program
        from sdfgjit_cuda.code.kernels import Source

        sdfg = optimized.sdfg
        source = Source(sdfg, optimized.fastmath)
        kernels = [(entry.name, entry.signature) for entry in source.entries.values()]
        binary = current_device().build(source.text, [name for name, _ in kernels]) if kernels else b""
        shares_results = any(isinstance(node, Invocation) and node.shared for node in walk(sdfg.bodies))
        image = CpuBackend().generate(Optimized(host_program(sdfg, source), optimized.fastmath))
        return DeviceImage(image, binary, kernels, source.failures, source.state_bytes, shares_results)

    def load(self, code: DeviceImage, request: Request) -> DeviceProgram:
        return DeviceProgram(code, partial(build, request))

    def cache_key(self) -> str:
        return current_device().architecture

    def register_expansions(self) -> None:
        import sdfgjit_cuda.library  # noqa: F401  (It registers them.)

    def source_files(self, optimized: Optimized) -> dict[str, str]:
        from sdfgjit_cuda.code.host import host_program
        from sdfgjit_cuda.code.kernels import Source

        source = Source(optimized.sdfg, optimized.fastmath)
        host = CpuBackend().source_files(Optimized(host_program(optimized.sdfg, source), fastmath=False))
        return {"kernels.cu": source.text, "host.ll": host["program.ll"]}

    def describe(self, traced: SDFG, optimized: Optimized, symbols: Mapping[str, int]) -> str:
        from sdfgjit_cuda import report

        return report.describe(optimized.sdfg, optimized.runs, symbols)

    def availability(self) -> str:
        return current_device().architecture

    def check(self) -> None:
        current_device()

    def recognizes(self, value: Any) -> bool:
        if hasattr(type(value), "__cuda_array_interface__"):
            return hasattr(value, "__cuda_array_interface__")  # The property raises for a tensor on the CPU.
        return has_dlpack_on_gpu(value)

    def header(self, array: Any) -> NDArray[Any]:
        return foreign_header(current_device(), array)
