"""Finds the optional packages that a GPU needs, or says which one is missing."""

import importlib
from typing import Any

from sdfgjit.errors import DeviceUnavailable

INSTALL = "run `pip install 'sdfgjit[cuda]'`"


def unavailable(problem: str, remedy: str) -> DeviceUnavailable:
    return DeviceUnavailable(
        f"{problem}\nRemedy: {remedy}, or set SDFGJIT_CUDA_EMULATE=1 to run the kernels slowly on the CPU"
    )


def from_cupy(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if error.name == "cupy":
            raise unavailable("the CUDA target needs CuPy, which is not installed", INSTALL) from None
        raise unavailable(f"the CUDA target needs {module}, which cannot be imported: {error}", INSTALL) from error
