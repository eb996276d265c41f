"""NumPy arrays over memory that compiled code has filled."""

from collections.abc import Callable, Sequence
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int64, c_void_p, py_object
from functools import cache
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.cpu.runtime.native import address as native_address

_WRITEABLE = 0x400  # NPY_ARRAY_WRITEABLE


def adopt(buffer: int, dtype: np.dtype[Any], shape: Sequence[int], byte_strides: Sequence[int]) -> NDArray[Any]:
    """An array that owns `buffer`, taking over one reference. The strides must be those of a dense axis order."""
    rank = len(shape)
    pack = _packer(rank)
    return _native_adopt()(buffer, np.dtype(dtype), rank, pack(*shape), pack(*byte_strides))


def view(
    base: object,
    address: int,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    byte_strides: Sequence[int],
    writeable: bool,
) -> NDArray[Any]:
    """An array whose first element is at `address`, in memory that `base` keeps alive."""
    rank = len(shape)
    pack = _packer(rank)
    flags = _WRITEABLE if writeable else 0
    return _native_view()(base, address, np.dtype(dtype), rank, pack(*shape), pack(*byte_strides), flags)


@cache
def _packer(rank: int) -> Callable[..., bytes]:
    """Makes C arrays of npy_intp, several times faster than ctypes does."""
    return Struct(f"{rank}n").pack


@cache
def _native_adopt() -> Callable[..., NDArray[Any]]:
    return PYFUNCTYPE(py_object, c_void_p, py_object, c_int, c_char_p, c_char_p)(native_address("sdfgjit_adopt"))


@cache
def native_box() -> Callable[..., NDArray[Any]]:
    """`sdfgjit_box_array` of objects.ll."""
    prototype = PYFUNCTYPE(py_object, c_void_p, py_object, c_void_p, py_object, c_int64, c_int, c_void_p)
    return prototype(native_address("sdfgjit_box_array"))


@cache
def _native_view() -> Callable[..., NDArray[Any]]:
    prototype = PYFUNCTYPE(py_object, py_object, c_void_p, py_object, c_int, c_char_p, c_char_p, c_int)
    return prototype(native_address("sdfgjit_view"))
