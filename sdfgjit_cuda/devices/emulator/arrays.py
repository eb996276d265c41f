"""Arrays in the emulator's memory."""

from collections.abc import Callable
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.interface import Window


class EmulatedArray:
    """Stands in for `cupy.ndarray`. It has no arithmetic."""

    def __init__(self, window: Window, download: Callable[[NDArray[np.uint8], int], None]) -> None:
        self._window, self._download = window, download
        self.dtype, self.shape, self.strides = window.dtype, window.shape, window.strides
        self.ndim, self.size = len(window.shape), prod(window.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str, "descr": self.dtype.descr}
        return {**layout, "data": (self._window.address if self.size else 0, False), "version": 3}

    def get(self) -> NDArray[Any]:
        """A copy in host memory."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        start, size = extent(self._window)
        self._download(content := np.empty(size, np.uint8), start)
        view: NDArray[Any] = np.ndarray(self.shape, self.dtype, content, self._window.address - start, self.strides)
        return view.copy()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("an array in device memory is not converted to NumPy implicitly: call its `get()`")

    def __repr__(self) -> str:
        return f"EmulatedArray(shape={self.shape}, dtype={self.dtype})"


def extent(window: Window) -> tuple[int, int]:
    """The lowest address of the elements, and the number of bytes that they span."""
    if 0 in window.shape:
        return window.address, 0
    reaches = [(size - 1) * stride for size, stride in zip(window.shape, window.strides, strict=True)]
    return window.address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + window.dtype.itemsize


def described_window(array: Any) -> Window:
    description = getattr(array, "__cuda_array_interface__", None)
    if description is None:
        raise TypeError(f"the emulator needs the CUDA array interface, which a {type(array).__name__} lacks")
    if description.get("mask") is not None:
        raise ValueError("masked device arrays are not supported")
    dtype, shape = np.dtype(description["typestr"]), tuple(description["shape"])
    if dtype.kind == "V" and "descr" in description:
        dtype = np.dtype(description["descr"])
    strides = description.get("strides") or [dtype.itemsize * prod(shape[i + 1 :]) for i in range(len(shape))]
    return Window(array, description["data"][0], dtype, shape, tuple(strides))
