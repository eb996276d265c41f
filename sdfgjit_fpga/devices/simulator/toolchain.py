"""Builds the simulator's scheduler and kernels for the host."""

import ctypes
import hashlib
from collections.abc import Callable
from pathlib import Path

from sdfgjit.cxx.host.compiler import FIBERS, PROGRAM_OPTIONS, HostCompiler, load_library
from sdfgjit.errors import CompilerBug
from sdfgjit.plugin import Store
from sdfgjit_fpga.design import Design, Signature

_FOLDER = Path(__file__).parent
_TYPES = {"int64": "long long", "uint64": "unsigned long long", "float32": "float", "float64": "double"}


class Toolchain(HostCompiler):
    """The host's C++ compiler, with the simulator's headers."""

    def __init__(self) -> None:
        ingredients = [_FOLDER / name for name in ("toolchain.py", "abi.h", "hls_stream.h", "scheduler.cpp")]
        super().__init__("the FPGA simulator", ingredients, CompilerBug)

    def scheduler(self, cache: bool) -> ctypes.CDLL:
        text, options = '#include "scheduler.cpp"\n', ["-std=c++17", "-O2", f"-I{_FOLDER}", f"-I{FIBERS.parent}"]
        return self._library(text, cache, lambda: self.build("the simulator's scheduler", text, options))

    def kernel(self, design: Design, kernel: Signature, cache: bool) -> ctypes.CDLL:
        """Return the library of one kernel, which is built alone, as by Vitis.

        It exports `sj_entry`, whose arguments are all addresses.
        """
        arguments = ["sj_simulator::Port{{sj_arguments[{}]}}"] * len(kernel.ports)
        arguments += [f"*static_cast<{_TYPES[each.dtype.name]}*>(sj_arguments[{{}}])" for each in kernel.numbers]
        text = f"""#include <hls_stream.h>
#include "{kernel.name}.cpp"
extern "C" __attribute__((visibility("default")))
void sj_entry(const sj_simulator::Scheduler* sj_scheduler, void** sj_arguments) {{
    sj_simulator::scheduler = sj_scheduler;
    {kernel.name}({", ".join(each.format(position) for position, each in enumerate(arguments))});
}}
"""
        # Probing would commit the whole of every on-chip buffer.
        options = ["-std=c++14", *PROGRAM_OPTIONS, "-fno-stack-clash-protection", f"-I{_FOLDER}"]
        content = text, sorted(design.sources.items())
        return self._library(content, cache, lambda: self.build(f"{kernel.name}.cpp", text, options, design.sources))

    def _library(self, content: object, cache: bool, build: Callable[[], bytes]) -> ctypes.CDLL:
        key = hashlib.sha256(repr((self.identity, content)).encode()).hexdigest()
        return load_library(Store.default().get(key, build) if cache else build())
