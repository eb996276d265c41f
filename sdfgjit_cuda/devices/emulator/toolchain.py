"""Builds and loads shared libraries with the host's C++ compiler."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_cuda.devices.interface import BuildError

_FOLDER = Path(__file__).parent
_OPTIONS = "-std=c++17 -shared -fPIC -pipe -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics"
# Without the host's headers, as under NVRTC.
_PROGRAM_OPTIONS = "-O1 -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -nostdinc"
# Reading libstdc++ is most of a small link. An undefined function should fail here, and not when it is loaded.
_LIBRARIES = "-nodefaultlibs -Wl,-z,defs -lm -lc -lgcc" if sys.platform == "linux" else ""
_BOUNDS = re.compile(r"__launch_bounds__\(\s*(\d+)\s*(?:,[^()]*)?\)\s*(?:__global__\s+)?(?:void\s+)?(\w+)\s*\(")


class Toolchain:
    def __init__(self) -> None:
        self._command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
        try:
            version = subprocess.run([*self._command, "--version"], capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise DeviceUnavailable(
                f"the CUDA emulator needs a C++ compiler, and `{shlex.join(self._command)}` does not run: {error}\n"
                "Remedy: install g++ or clang++, or name one in the environment variable CXX"
            ) from None
        ingredients = [Path(__file__), *sorted(_FOLDER.glob("include/*.h"))]
        digest = hashlib.sha256(repr((self._command, version, [path.read_bytes() for path in ingredients])).encode())
        self.identity = f"{platform.machine()}-{digest.hexdigest()[:16]}"

    def scheduler(self) -> bytes:
        return self._build("the emulator's scheduler", '#include "scheduler.cpp"\n', ["-O2", f"-I{_FOLDER}"])

    def program(self, source: str, kernels: Sequence[str]) -> bytes:
        """For each kernel it exports `emulated_<name>`, and `bound_<name>`: the most threads in a block, or 0."""
        bounds = {name: threads for threads, name in _BOUNDS.findall(source)}
        lines = ["#include <emulator_cuda.h>", '#line 1 "kernels.cu"', source, '#line 1 "exports"']
        for name in kernels:
            lines.append(f"EMULATOR_EXPORT({name})")
            lines.append(f'__attribute__((visibility("default"))) int bound_{name} = {bounds.get(name, 0)};')
        options = [*_PROGRAM_OPTIONS.split(), f"-I{_FOLDER / 'include'}"]
        return self._build("the kernels", "\n".join(lines) + "\n", options)

    def _build(self, what: str, text: str, options: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "input.cpp").write_text(text, encoding="utf-8")
            output, log = Path(folder, "output.so"), Path(folder, "log")
            command = [*self._command, *_OPTIONS.split(), *options, f"{folder}/input.cpp", "-o", str(output)]
            # Not a pipe, which a child that is forked meanwhile would hold open.
            with log.open("wb") as file:
                status = subprocess.call([*command, *_LIBRARIES.split()], stdout=file, stderr=file)
            if status:
                raise BuildError(f"{self._command[0]} cannot compile {what}:\n{log.read_text(errors='replace')}")
            return output.read_bytes()


def load_library(binary: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernels.so")).write_bytes(binary)
        return ctypes.CDLL(str(path))
