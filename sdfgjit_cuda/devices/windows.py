"""Where the elements of a device array are."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from sdfgjit_cuda.devices.interface import Window

_DLPACK_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged


def extent(window: Window) -> tuple[int, int]:
    """Return the lowest address of a window's elements, and the number of bytes that they span."""
    if 0 in window.shape:
        return window.address, 0
    reaches = [(size - 1) * stride for size, stride in zip(window.shape, window.strides, strict=True)]
    return window.address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + window.dtype.itemsize


def c_strides(shape: Sequence[int], itemsize: int) -> list[int]:
    """Return the strides, in bytes, of a dense array in C's order."""
    return [itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]


def has_dlpack_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_DEVICES


def described_window(array: Any, description: Mapping[str, Any]) -> Window:
    """Return the window of an array, given its `__cuda_array_interface__`."""
    if description.get("mask") is not None:
        raise ValueError("masked device arrays are not supported")
    dtype, shape = np.dtype(description["typestr"]), tuple(description["shape"])
    if dtype.kind == "V" and "descr" in description:
        dtype = np.dtype(description["descr"])
    strides = description.get("strides") or c_strides(shape, dtype.itemsize)
    return Window(array, description["data"][0], dtype, shape, tuple(strides))
