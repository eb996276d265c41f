"""Finds the packages, the driver and the GPU that the target needs, or says which one is missing."""

import importlib
import os
from typing import Any

from sdfgjit.errors import DeviceUnavailable

INSTALL = "run `pip install 'sdfgjit[cuda]'`"
# Values of cudaError_t.
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100


def unavailable(problem: str, remedy: str) -> DeviceUnavailable:
    """Return the error for something that is missing, with the emulator as a further remedy."""
    return DeviceUnavailable(
        f"{problem}\nRemedy: {remedy}, or set SDFGJIT_CUDA_EMULATE=1 to run the kernels slowly on the CPU"
    )


def from_cupy(module: str) -> Any:
    """Import a module of CuPy's. Raises DeviceUnavailable."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if error.name == "cupy":
            raise unavailable("the CUDA target needs CuPy, which is not installed", INSTALL) from None
        raise unavailable(f"the CUDA target needs {module}, which cannot be imported: {error}", INSTALL) from error


def cupy_with_gpu() -> Any:
    """Return the module `cupy`, once it is known to have a GPU. Raises DeviceUnavailable."""
    cupy = from_cupy("cupy")
    runtime = cupy.cuda.runtime
    try:
        if runtime.getDeviceCount():
            return cupy
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            raise _driver_error(runtime.driverGetVersion()) from None
        if error.status != _NO_DEVICE:
            raise unavailable(f"CUDA cannot start: {error}", "see whether `nvidia-smi` lists a GPU") from error
    problem = "the CUDA target needs an NVIDIA GPU, and the driver finds none"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        raise unavailable(f"{problem} with CUDA_VISIBLE_DEVICES={visible!r}", "unset that variable")
    raise unavailable(problem, "use a machine that has one")


def _driver_error(version: int) -> DeviceUnavailable:
    """Return the error for an insufficient driver. `version` is the newest CUDA that it supports, or 0."""
    if not version:
        problem = "the CUDA target needs an NVIDIA GPU and its driver, and no driver is installed"
        return unavailable(problem, "install NVIDIA's driver on a machine with a GPU")
    supported = f"{version // 1000}.{version % 1000 // 10}"
    problem = f"the NVIDIA driver supports CUDA {supported}, which is too old for the installed CuPy"
    return unavailable(problem, "update the driver")
