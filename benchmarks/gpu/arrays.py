"""Moves arrays to the GPU and back. Only the measuring process imports CuPy or JAX."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Arrays(Protocol):
    def put(self, array: np.ndarray) -> Any: ...

    def duplicate(self, array: Any) -> Any:
        """An array that a call may change, without a transfer from the host."""
        ...

    def fetch(self, value: Any) -> np.ndarray:
        """`value` may be on the host already."""
        ...

    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Hardware:
    name: str
    memory_bytes: int
    cache_bytes: int


class Gpu:
    """CuPy's current GPU."""

    def describe(self) -> Hardware:
        """Raises DeviceUnavailable."""
        from sdfgjit_cuda.devices.gpu import gpu_chooser

        gpu_chooser()()
        import cupy

        found = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        return Hardware(found["name"].decode(), found["totalGlobalMem"], found["l2CacheSize"])

    def put(self, array: np.ndarray) -> Any:
        import cupy

        placed = cupy.asarray(array, blocking=True)
        cupy.get_default_pinned_memory_pool().free_all_blocks()  # CuPy has staged the whole array there
        return placed

    def duplicate(self, array: Any) -> Any:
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
        """Within a pool's block, a sanitizer cannot see an access out of bounds."""
        import cupy

        cupy.cuda.set_allocator(None)


class JaxArrays:
    def put(self, array: np.ndarray) -> Any:
        import jax

        return jax.device_put(array).block_until_ready()

    def duplicate(self, array: Any) -> Any:
        return array  # it is immutable

    def fetch(self, value: Any) -> np.ndarray:
        return np.asarray(value)

    def synchronize(self) -> None:
        """JAX waits for arrays, not for the device, and its kernels do that before they return."""
