"""The runtime's functions and counters, seen from Python. A buffer is the address of its data."""

from collections.abc import Callable, Sequence
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int64, c_void_p, py_object
from functools import cache
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.cpu import abi
from sdfgjit.cpu.runtime import native

# The result and the parameters of each function that Python calls. The IR files describe them.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "sdfgjit_box_array": (py_object, c_void_p, py_object, c_void_p, py_object, c_int64, c_int, c_void_p),
    "sdfgjit_release": (None, c_void_p),
    "sdfgjit_view": (py_object, py_object, c_void_p, py_object, c_int, c_char_p, c_char_p, c_int),
    "sdfgjit_with_stack": (c_int64, c_void_p, py_object, c_void_p, c_int64, c_int64),
}
_LIVE_COUNTS = c_int64 * (64 * 8)  # The type of @sdfgjit_live_counts.


@cache
def function(name: str) -> Callable[..., Any]:
    """Return a function of the runtime's as a Python callable, which keeps the GIL."""
    return PYFUNCTYPE(*_PROTOTYPES[name])(native.address(name))


def view(
    base: object, address: int, dtype: np.dtype[Any], shape: Sequence[int], byte_strides: Sequence[int], writeable: bool
) -> NDArray[Any]:
    """Return an array whose first element is at `address`, in memory that `base` keeps alive."""
    rank = len(shape)
    pack = _packer(rank)
    flags = abi.WRITEABLE if writeable else 0
    make: Callable[..., NDArray[Any]] = function("sdfgjit_view")
    return make(base, address, np.dtype(dtype), rank, pack(*shape), pack(*byte_strides), flags)


def live_buffers() -> int:
    """Return how many buffers have a reference, including those that arrays own."""
    return sum(_LIVE_COUNTS.from_address(native.address("sdfgjit_live_counts")))


def cached_bytes() -> int:
    """Return how much memory is held in dead buffers that wait to be reused."""
    return c_int64.from_address(native.address("sdfgjit_cached_bytes")).value


@cache
def _packer(rank: int) -> Callable[..., bytes]:
    """Return a function that makes a C array of npy_intp, several times faster than ctypes does."""
    return Struct(f"{rank}n").pack
