"""The target "cpu". The other targets use it for their host programs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Program
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.machine import MachineModel
from sdfgjit.targets.interface import CPU, Backend, Optimized, Request


def host_model() -> MachineModel:
    """Return the optimizer's model of the processor that this process runs on."""
    machine = host()
    return MachineModel(machine.vector_bits // 8, machine.l1_bytes, machine.l2_bytes)


class CpuBackend(Backend):
    """Compiles through LLVM."""

    name = CPU

    def optimize(self, sdfg: SDFG, fastmath: bool) -> Optimized:
        from sdfgjit.passes import pipeline

        return Optimized(pipeline.optimize(sdfg, host_model(), fastmath), fastmath)

    def generate(self, optimized: Optimized) -> Image:
        from sdfgjit.cpu.compilation import compile_image

        return compile_image(optimized.sdfg, optimized.fastmath)

    def load(self, code: Image, request: Request) -> Program:
        return Program(code)

    def source_files(self, optimized: Optimized) -> dict[str, str]:
        from sdfgjit.cpu.compilation import generate_code

        return generate_code(optimized.sdfg, optimized.fastmath)

    def describe(self, traced: SDFG, optimized: Optimized, symbols: Mapping[str, int]) -> str:
        from sdfgjit.cpu.vector_report import vector_lanes
        from sdfgjit.report.explanation import describe

        lanes = vector_lanes(optimized.sdfg, optimized.fastmath)
        return describe(traced, optimized.sdfg, optimized.runs, lanes, symbols)

    def profiling(self, clocks: list[Any]) -> Backend:
        return _ProfilingBackend(clocks=clocks)

    def availability(self) -> str:
        machine = host()
        caches = " / ".join(str(size >> 10) for size in (machine.l1_bytes, machine.l2_bytes, machine.l3_bytes))
        return f"{machine.cpu}, {machine.vector_bits}-bit vectors, caches of {caches} KiB"


@dataclass(frozen=True)
class _ProfilingBackend(CpuBackend):
    """Generates code that reads the clock. That code refers to its own counters, so it must not be cached."""

    clocks: list[Any] = field(default_factory=list)

    def generate(self, optimized: Optimized) -> Image:
        from sdfgjit.cpu.codegen.profiling import Clock
        from sdfgjit.cpu.compilation import compile_image

        clock = Clock(optimized.sdfg)
        self.clocks.append(clock)
        return compile_image(optimized.sdfg, optimized.fastmath, clock)
