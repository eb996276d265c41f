"""The target "fpga", as `sdfgjit.targets.Backend` describes it. A warm cache needs neither optimizer nor printer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Failed, Program, Returned
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key, stamp
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets import Runnable
from sdfgjit_fpga import devices
from sdfgjit_fpga.launches import Hardware
from sdfgjit_fpga.settings import Settings

S = TypeVar("S", bound=SDFG)


def configured(options: dict[str, Any]) -> _Backend:
    return _Backend(Settings.of(options))


@dataclass(frozen=True)
class _Backend:
    settings: Settings

    def availability(self) -> str:
        return devices.availability()

    def check(self) -> None:
        devices.check(self.settings)

    def register_expansions(self) -> None:
        """Library nodes expand to maps and products, and those become hardware like any others."""

    def optimize(self, sdfg: S, fastmath: bool) -> S:
        from sdfgjit_fpga.passes import pipeline

        return pipeline.optimize(sdfg, self.settings, fastmath)

    def generate_code(self, optimized: SDFG, fastmath: bool) -> dict[str, str]:
        from sdfgjit_fpga.code import program

        return devices.project_files(
            program.Program(optimized, self.settings, has_comments=True).hardware.design, self.settings
        )

    def describe(self, optimized: SDFG, symbols: Mapping[str, int]) -> str:
        from sdfgjit_fpga.report import describe

        return describe(optimized, self.settings, symbols)

    def program(self, sdfg: SDFG, fastmath: bool, cache: bool) -> Runnable:
        self.check()
        make = partial(self._compile, sdfg, fastmath, cache)
        key = partial(Key, sdfg, host(), fastmath, (repr(self.settings), stamp(Path(__file__).parent)))
        image, hardware = cached_image(key(), Store.default(), make) if cache else make()
        return partial(_run, Program(image), hardware)

    def _compile(self, sdfg: SDFG, fastmath: bool, cache: bool) -> tuple[Image, Hardware]:
        from sdfgjit.cpu.compilation import compile_image
        from sdfgjit_fpga.code import program
        from sdfgjit_fpga.passes.anonymity import anonymous

        made = program.Program(self.optimize(sdfg if sdfg.stage else anonymous(sdfg), fastmath), self.settings, cache)
        return compile_image(made.host(), fastmath), made.hardware


def _run(program: Program, hardware: Hardware, arguments: Sequence[Any], threads: int) -> Returned | Failed:
    if hardware.design.kernels:
        hardware.loaded()  # So that a build fails before anything has been stored.
    return program(arguments, threads)
