"""The target "fpga". A warm cache needs neither the optimizer nor the printer, so they are imported late."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from sdfgjit.ir.sdfg import SDFG
from sdfgjit.plugin import Backend, CpuBackend, Failed, Image, Optimized, Program, Request, Returned, Runnable
from sdfgjit_fpga import devices
from sdfgjit_fpga.launches import Hardware
from sdfgjit_fpga.settings import Settings


class FpgaBackend(Backend):
    """Compiles a host program, and a design that is built or simulated when the program first runs."""

    name = "fpga"
    option_names = tuple(each.name for each in fields(Settings))

    def __post_init__(self) -> None:
        super().__post_init__()
        Settings(**self.options)  # It checks their values.

    @property
    def settings(self) -> Settings:
        """The options, with the defaults that the environment has now."""
        return Settings(**self.options)

    def before_build(self, sdfg: SDFG) -> SDFG:
        """Return the SDFG without the user's names, so that renaming a variable costs no new bitstream."""
        from sdfgjit_fpga.passes.anonymity import anonymous

        return sdfg if sdfg.stage else anonymous(sdfg)

    def optimize(self, sdfg: SDFG, fastmath: bool) -> Optimized:
        from sdfgjit_fpga.passes import pipeline

        return Optimized(pipeline.optimize(sdfg, self.settings, fastmath), fastmath)

    def generate(self, optimized: Optimized) -> tuple[Image, Hardware]:
        from sdfgjit_fpga.code import program

        printed = program.Program(optimized.sdfg, self.settings)
        return CpuBackend().generate(Optimized(printed.host(), optimized.fastmath)), printed.hardware

    def load(self, code: tuple[Image, Hardware], request: Request) -> Runnable:
        image, hardware = code
        hardware.cache = request.cache
        host = Program(image)

        def run(arguments: Sequence[Any], threads: int) -> Returned | Failed:
            if hardware.design.kernels:
                hardware.loaded()  # So that a build fails before anything has been stored.
            return host(arguments, threads)

        return run

    def cache_key(self) -> str:
        return repr(self.settings)

    def source_files(self, optimized: Optimized) -> dict[str, str]:
        from sdfgjit_fpga.code import program

        printed = program.Program(optimized.sdfg, self.settings, has_comments=True)
        return devices.project_files(printed.hardware.design, self.settings)

    def describe(self, traced: SDFG, optimized: Optimized, symbols: Mapping[str, int]) -> str:
        from sdfgjit_fpga.report import describe

        return describe(optimized.sdfg, optimized.runs, self.settings, symbols)

    def availability(self) -> str:
        return devices.availability()

    def check(self) -> None:
        devices.checked_mode(self.settings)
