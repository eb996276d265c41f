"""Compiles CUDA C++ to a cubin with NVRTC, which needs no GPU.

CuPy's own compile functions need a driver, and flush denormals to zero whatever they are told.
"""

import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sdfgjit_cuda.devices.interface import BuildError
from sdfgjit_cuda.devices.requirements import INSTALL, from_cupy, unavailable

OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Usage(NamedTuple):
    """The resources of one kernel. Shared memory is per block, and the rest per thread.

    `spilled_bytes` counts the stores of spilled registers.
    """

    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


class Compiled(NamedTuple):
    """A binary, and the resources of each of its kernels."""

    cubin: bytes
    usage: dict[str, Usage]


def compile_cubin(source: str, architecture: str = "sm_90") -> Compiled:
    """Compile CUDA C++ for an architecture. Raises BuildError with the compiler's log."""
    nvrtc = _bindings()
    options = [f"--gpu-architecture={architecture}", *OPTIONS, "--ptxas-options=-v"]
    options += [f"--include-path={folder}" for folder in include_folders()]
    if version() >= (12, 9):
        options.append("--no-cache")  # A hit in the driver's cache has no report of registers.
    program = nvrtc.createProgram(source, "kernels.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)
            raise BuildError(f"NVRTC cannot compile the kernels for {architecture}: {error}\n{log}") from None
        return Compiled(nvrtc.getCUBIN(program), _usage(nvrtc.getProgramLog(program)))
    finally:
        nvrtc.destroyProgram(program)


@cache
def version() -> tuple[int, int]:
    """Return NVRTC's version. Raises DeviceUnavailable if CuPy or NVRTC is missing."""
    major, minor = _bindings().getVersion()
    return major, minor


def architectures() -> list[str]:
    return [f"sm_{number}" for number in _bindings().getSupportedArchs()]


@cache
def include_folders() -> tuple[Path, ...]:
    """Return the header folders of NVIDIA's wheels, which match NVRTC's, and then those of an installed toolkit."""
    roots = [Path(entry, "nvidia", f"cu{version()[0]}") for entry in sys.path if entry]
    roots += [Path(os.environ[name]) for name in ("CUDA_PATH", "CUDA_HOME") if os.environ.get(name)]
    roots += [*Path(sys.prefix).glob("targets/*-linux"), Path("/usr/local/cuda")]
    folders = (root / part for root in roots for part in ("include", "include/cccl"))
    return tuple(dict.fromkeys(folder for folder in folders if folder.is_dir()))


@cache
def _bindings() -> Any:
    from_cupy("cupy")
    try:
        nvrtc = from_cupy("cupy_backends.cuda.libs.nvrtc")
        nvrtc.getVersion()  # The library is loaded by the first call.
    except (RuntimeError, OSError) as error:
        raise unavailable(f"the CUDA target needs NVRTC, which cannot be loaded: {error}", INSTALL) from error
    return nvrtc


def _usage(log: str) -> dict[str, Usage]:
    """Return each kernel's resources from the log of ptxas. They include those of the functions that it calls."""
    parts = re.split(r"Compiling entry function '(\w+)'", log)[1:]

    def numbers(pattern: str, text: str) -> list[int]:
        return [int(number) for number in re.findall(pattern, text)] or [0]

    return {
        name: Usage(
            registers=numbers(r"Used (\d+) registers", text)[0],
            spilled_bytes=sum(numbers(r"(\d+) bytes spill stores", text)),
            stack_bytes=max(numbers(r"(\d+) bytes (?:stack frame|cumulative stack size)", text)),
            shared_bytes=numbers(r"(\d+) bytes smem", text)[0],
        )
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
