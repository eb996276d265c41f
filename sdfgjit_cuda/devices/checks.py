"""The checks of arguments that both devices make, so that what passes under emulation passes on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.interface import Pointer

MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024

RoutineArgument = str | int | float | complex | Pointer
PRECISIONS = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
# A letter for each parameter: a flag, an integer, a scalar factor or a pointer.
ROUTINES = {
    "gemm": "ffiiispipispi",
    "syrk": "ffiispispi",
    "gemv": "fiispipispi",
    "axpy": "ispipi",
    "gesv": "iipippip",
    "potrf": "fipip",
}
_KERNEL_TYPES = {"p": int, "q": int, "d": float}
_ROUTINE_TYPES: dict[str, tuple[type, ...]] = {"f": (str,), "i": (int,), "s": (int, float), "p": (Pointer,)}


def parameter_types(kernel: str, signature: str) -> list[type]:
    """Return the Python type that each parameter of a kernel is given as."""
    if set(signature) - set(_KERNEL_TYPES):
        raise ValueError(f"the signature {signature!r} of kernel `{kernel}` has letters other than p, q and d")
    return [_KERNEL_TYPES[letter] for letter in signature]


def check_launch(
    kernel: str, types: list[type], most_threads: int, shape: Sequence[int], arguments: Sequence[Any]
) -> None:
    """Raise unless CUDA allows the shape, and the arguments have the `types`. CuPy checks neither."""
    blocks, x, y = shape
    if not type(blocks) is type(x) is type(y) is int:
        raise TypeError(f"the launch shape of kernel `{kernel}` must be Python ints, not {shape!r}")
    if not (0 < blocks <= MOST_BLOCKS and x > 0 and 0 < x * y <= most_threads):
        raise ValueError(
            f"kernel `{kernel}` cannot be launched with {blocks} blocks of {x} x {y} threads: "
            f"it takes 1 to {MOST_BLOCKS} blocks of 1 to {most_threads} threads"
        )
    if list(map(type, arguments)) != types:
        if len(arguments) != len(types):
            raise TypeError(f"kernel `{kernel}` takes {len(types)} arguments, not {len(arguments)}")
        i = next(i for i, argument in enumerate(arguments) if type(argument) is not types[i])
        raise TypeError(f"argument {i} of kernel `{kernel}` must be a Python {types[i].__name__}, not {arguments[i]!r}")


def check_routine(name: str, arguments: Sequence[RoutineArgument]) -> str:
    """Raise unless the arguments suit a BLAS or LAPACK routine, and return the letters of its parameters."""
    if name[:1] not in PRECISIONS or name[1:] not in ROUTINES:
        raise LookupError(f"a device has no routine named {name!r}")
    letters = ROUTINES[name[1:]]
    if len(arguments) != len(letters):
        raise TypeError(f"{name} takes {len(letters)} arguments, not {len(arguments)}")
    for i, (letter, argument) in enumerate(zip(letters, arguments, strict=True)):
        is_complex_factor = letter == "s" and name[0] in "cz" and isinstance(argument, complex)
        if not (is_complex_factor or isinstance(argument, _ROUTINE_TYPES[letter])):
            raise TypeError(f"argument {i} of {name} cannot be {argument!r}")
        if letter == "i" and isinstance(argument, int) and not -(2**31) <= argument < 2**31:
            raise OverflowError(f"argument {i} of {name} does not fit in 32 bits: {argument}")
        flags = ("L", "U") if i == 0 and name[1:] in ("syrk", "potrf") else ("N", "T", "C")
        if letter == "f" and argument not in flags:
            raise ValueError(f"argument {i} of {name} must be one of {flags}, not {argument!r}")
    return letters


def check_host_bytes(array: NDArray[np.uint8], written: bool) -> None:
    """Raise unless the array can be the host's side of a copy."""
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or not array.flags.c_contiguous:
        raise TypeError("the host's side of a copy must be a contiguous NumPy array of uint8")
    if written and not array.flags.writeable:
        raise ValueError("the target of a download is read-only")


def capture_error(action: str) -> RuntimeError:
    return RuntimeError(f"cannot {action} while launches are being captured")
