"""Where a framework's arrays live: the host's memory or a GPU's. Only the measuring process imports CuPy or JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

# Beyond this size a copy leaves no trace in the caches, and takes longer than most calls.
_HUGE_BYTES = 128 << 20
_PAGE_BYTES = 4096


class Host:
    """The CPU and NumPy's arrays, and the interface of every device."""

    is_gpu = False

    def put(self, array: np.ndarray) -> Any:
        """A copy on the device."""
        return np.copy(array)

    def supplier(self, array: np.ndarray, is_changed: bool) -> Callable[[], Any]:
        """A function that gives this argument for each call. `is_changed` says whether the kernel writes to it."""
        if is_changed or array.nbytes < _HUGE_BYTES:
            return partial(self.put, array)
        placed = self.put(array)
        return lambda: placed

    def fetch(self, value: Any) -> Any:
        """A result in the host's memory, where it may be already."""
        return value

    def synchronize(self) -> None:
        """Waits until the device has done its work."""


class AlignedHost(Host):
    """The CPU, with every array at the start of a page.

    Where malloc puts a small array can change a kernel's time twofold. That place follows from all that the process
    has done before, so it can favour one installation in every round of a comparison.
    """

    def put(self, array: np.ndarray) -> Any:
        buffer = np.empty(array.nbytes + _PAGE_BYTES, np.uint8)
        offset = -buffer.ctypes.data % _PAGE_BYTES
        placed = np.ndarray(array.shape, array.dtype, buffer, offset, order="F" if np.isfortran(array) else "C")
        placed[...] = array
        return placed


class JaxHost(Host):
    def put(self, array: np.ndarray) -> Any:
        import jax

        # JAX adopts an aligned host buffer as it is; it must get a copy, not the mapped file.
        return jax.device_put(np.copy(array)).block_until_ready()


@dataclass(frozen=True)
class GpuProperties:
    name: str
    memory_bytes: int
    cache_bytes: int


class Gpu(Host):
    """CuPy's current GPU."""

    is_gpu = True

    def properties(self) -> GpuProperties:
        """The GPU's name and sizes. Raises `sdfgjit.DeviceUnavailable`, with what is missing."""
        from sdfgjit_cuda.devices.gpu import gpu_chooser

        gpu_chooser()()
        import cupy

        found = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        return GpuProperties(found["name"].decode(), found["totalGlobalMem"], found["l2CacheSize"])

    def put(self, array: np.ndarray) -> Any:
        import cupy

        placed = cupy.asarray(array, blocking=True)
        cupy.get_default_pinned_memory_pool().free_all_blocks()  # CuPy has staged the whole array there
        return placed

    def supplier(self, array: np.ndarray, is_changed: bool) -> Callable[[], Any]:
        placed = self.put(array)
        return partial(self.duplicate, placed) if is_changed else lambda: placed

    def duplicate(self, array: Any) -> Any:
        """A copy that a call may change, made without a transfer from the host."""
        return array.copy(order="K")

    def fetch(self, value: Any) -> np.ndarray:
        import cupy

        return cupy.asnumpy(value)

    def synchronize(self) -> None:
        import cupy

        cupy.cuda.runtime.deviceSynchronize()

    def copy_bytes(self, target: Any, source: Any) -> None:
        target.data.copy_from_device_async(source.data, source.nbytes)

    def stop_pooling(self) -> None:
        """Gives each array its own allocation: within a pool's block, a sanitizer sees no access out of bounds."""
        import cupy

        cupy.cuda.set_allocator(None)


class JaxGpu(Gpu):
    """The same GPU, with JAX's arrays."""

    def put(self, array: np.ndarray) -> Any:
        import jax

        return jax.device_put(array).block_until_ready()

    def duplicate(self, array: Any) -> Any:
        return array  # JAX's arrays are immutable.

    def fetch(self, value: Any) -> np.ndarray:
        return np.asarray(value)

    def synchronize(self) -> None:
        """Does nothing: JAX waits for arrays, not for the device, and its kernels do that before they return."""
