"""BLAS and LAPACK on a GPU, through CuPy's bindings of cuBLAS and cuSOLVER.

`cuda` is the module `cupy.cuda`. Its handles belong to one thread and one GPU, and each binding first moves its handle
to the current stream. Workspaces go back to the pool at once, which reuses them only later in that stream.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfgjit_cuda.devices.checks import PRECISIONS, RoutineArgument
from sdfgjit_cuda.devices.interface import Pointer
from sdfgjit_cuda.devices.requirements import INSTALL, unavailable

# The values of cublasOperation_t and cublasFillMode_t, which cuSOLVER shares.
_FLAGS = {"N": 0, "T": 1, "C": 2, "L": 0, "U": 1}
_INFO_BYTES = 4


def call_routine(cuda: Any, name: str, letters: str, arguments: Sequence[RoutineArgument]) -> None:
    """Queue a routine whose arguments are checked. `letters` are those of `checks.ROUTINES`."""
    factors = []  # Kept until the call is over.
    values: list[Any] = []
    for letter, argument in zip(letters, arguments, strict=True):
        if isinstance(argument, Pointer):
            values.append(argument.address)
        elif isinstance(argument, str):
            values.append(_FLAGS[argument])
        elif letter == "s":
            factors.append(np.array(argument, PRECISIONS[name[0]]))
            values.append(factors[-1].ctypes.data)
        else:
            values.append(argument)
    if name[1:] == "gesv":
        _solve(cuda, name[0], *values)
    elif name[1:] == "potrf":
        _cholesky(cuda, name[0], *values)
    else:
        _blas(cuda, name, values)


def _blas(cuda: Any, name: str, values: Sequence[int]) -> None:
    cublas = _library(cuda, "cuBLAS")
    handle = cuda.device.get_cublas_handle()
    # The handle is shared with the user's code, which may have asked for TF32 or for factors in device memory.
    pointer_mode, math_mode = cublas.getPointerMode(handle), cublas.getMathMode(handle)
    try:
        cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
        cublas.setMathMode(handle, cublas.CUBLAS_DEFAULT_MATH)
        getattr(cublas, name)(handle, *values)
    finally:
        cublas.setPointerMode(handle, pointer_mode)
        cublas.setMathMode(handle, math_mode)


def _solve(
    cuda: Any, prefix: str, n: int, columns: int, a: int, lda: int, pivots: int, b: int, ldb: int, info: int
) -> None:
    """Queue `gesv`.

    Unlike LAPACK it overwrites `b` even if `a` is singular, since the host does not wait for `info`.
    """
    cusolver, handle = _solver(cuda, info)
    if n:
        work = _workspace(cuda, prefix, getattr(cusolver, f"{prefix}getrf_bufferSize")(handle, n, n, a, lda))
        getattr(cusolver, f"{prefix}getrf")(handle, n, n, a, lda, work.ptr, pivots, info)
    if n and columns:
        # Its own status would overwrite the report of a singular matrix.
        ignored = cuda.alloc(_INFO_BYTES)
        getattr(cusolver, f"{prefix}getrs")(handle, _FLAGS["N"], n, columns, a, lda, pivots, b, ldb, ignored.ptr)


def _cholesky(cuda: Any, prefix: str, triangle: int, n: int, a: int, lda: int, info: int) -> None:
    cusolver, handle = _solver(cuda, info)
    if n:
        length = getattr(cusolver, f"{prefix}potrf_bufferSize")(handle, triangle, n, a, lda)
        work = _workspace(cuda, prefix, length)
        getattr(cusolver, f"{prefix}potrf")(handle, triangle, n, a, lda, work.ptr, length, info)


def _solver(cuda: Any, info: int) -> tuple[Any, int]:
    """Return cuSOLVER and its handle, and clear `info`, which is all that there is to do for an empty matrix."""
    cusolver = _library(cuda, "cuSOLVER")
    cuda.runtime.memsetAsync(info, 0, _INFO_BYTES, cuda.get_current_stream().ptr)
    return cusolver, cuda.device.get_cusolver_handle()


def _workspace(cuda: Any, prefix: str, elements: int) -> Any:
    return cuda.alloc(elements * np.dtype(PRECISIONS[prefix]).itemsize)


def _library(cuda: Any, name: str) -> Any:
    try:
        # As an attribute, since a plain import of the binding does not find the library in NVIDIA's wheel.
        return getattr(cuda, name.lower())
    except ImportError as error:
        raise unavailable(f"this program needs {name}, which cannot be loaded: {error}", INSTALL) from error
