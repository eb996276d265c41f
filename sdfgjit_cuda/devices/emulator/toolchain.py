"""Builds the emulator's scheduler and kernels for the host."""

import re
from collections.abc import Sequence
from pathlib import Path

from sdfgjit.cxx.host.compiler import FIBERS, PROGRAM_OPTIONS, HostCompiler
from sdfgjit_cuda.devices.interface import BuildError

_FOLDER = Path(__file__).parent
_BOUNDS = re.compile(r"__launch_bounds__\(\s*(\d+)\s*(?:,[^()]*)?\)\s*(?:__global__\s+)?(?:void\s+)?(\w+)\s*\(")


class Toolchain(HostCompiler):
    """The host's C++ compiler, with the emulator's headers."""

    def __init__(self) -> None:
        super().__init__("the CUDA emulator", [Path(__file__), *sorted(_FOLDER.glob("include/*.h"))], BuildError)

    def scheduler(self) -> bytes:
        options = ["-std=c++17", "-O2", f"-I{_FOLDER}", f"-I{FIBERS.parent}"]
        return self.build("the emulator's scheduler", '#include "scheduler.cpp"\n', options)

    def program(self, source: str, kernels: Sequence[str]) -> bytes:
        """Return a shared library of the kernels.

        For each one it exports `emulated_<name>`, and `bound_<name>`: the most threads in a block, or 0.
        """
        bounds = {name: threads for threads, name in _BOUNDS.findall(source)}
        lines = ["#include <emulator_cuda.h>", '#line 1 "kernels.cu"', source, '#line 1 "exports"']
        for name in kernels:
            lines.append(f"EMULATOR_EXPORT({name})")
            lines.append(f'__attribute__((visibility("default"))) int bound_{name} = {bounds.get(name, 0)};')
        # Without the host's headers, as under NVRTC.
        options = ["-std=c++17", *PROGRAM_OPTIONS, "-nostdinc", f"-I{_FOLDER / 'include'}"]
        return self.build("the kernels", "\n".join(lines) + "\n", options)
