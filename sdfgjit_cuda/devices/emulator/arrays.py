"""Arrays in the emulator's memory."""

from collections.abc import Callable
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.devices.windows import extent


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
        """Return a copy in host memory."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        start, size = extent(self._window)
        content = np.empty(size, np.uint8)
        self._download(content, start)
        view: NDArray[Any] = np.ndarray(self.shape, self.dtype, content, self._window.address - start, self.strides)
        return view.copy()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("an array in device memory is not converted to NumPy implicitly: call its `get()`")

    def __repr__(self) -> str:
        return f"EmulatedArray(shape={self.shape}, dtype={self.dtype})"
