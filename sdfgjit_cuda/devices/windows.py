"""Where the elements of a device array are."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from sdfgjit_cuda.devices.interface import Window


def extent(window: Window) -> tuple[int, int]:
    """The lowest address of the elements, and the number of bytes that they span."""
    if 0 in window.shape:
        return window.address, 0
    reaches = [(size - 1) * stride for size, stride in zip(window.shape, window.strides, strict=True)]
    return window.address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + window.dtype.itemsize


def described_window(array: Any, description: Mapping[str, Any]) -> Window:
    """`description` is the array's `__cuda_array_interface__`."""
    if description.get("mask") is not None:
        raise ValueError("masked device arrays are not supported")
    dtype, shape = np.dtype(description["typestr"]), tuple(description["shape"])
    if dtype.kind == "V" and "descr" in description:
        dtype = np.dtype(description["descr"])
    strides = description.get("strides") or [dtype.itemsize * prod(shape[i + 1 :]) for i in range(len(shape))]
    return Window(array, description["data"][0], dtype, shape, tuple(strides))
