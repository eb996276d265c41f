"""The GPU's copy bandwidth, and how much of it a kernel reaches."""

import timeit

import numpy as np

from benchmarks.gpu.arrays import Gpu
from benchmarks.limits import Limits
from benchmarks.results import Measurement

# GPUs that are built for float64 do several operations in the time of one byte.
MOST_OPERATIONS_PER_BYTE = 3
LEAST_CACHE_MULTIPLE = 2


def measure_limits(gpu: Gpu) -> Limits:
    """The bandwidth counts the bytes read and the bytes written."""
    hardware = gpu.describe()
    source = gpu.put(np.ones(min(16 * hardware.cache_bytes, hardware.memory_bytes // 8), np.uint8))
    target = gpu.duplicate(source)

    def copy() -> None:
        gpu.copy_bytes(target, source)
        gpu.synchronize()

    return Limits(2 * source.size / min(timeit.repeat(copy, number=1, repeat=100)), hardware.cache_bytes, {})


def share(measurement: Measurement, limits: Limits) -> float | None:
    """None unless the kernel streams or reduces: it has more data than the cache holds, and little arithmetic."""
    size = measurement.footprint_bytes
    if not measurement.seconds or measurement.operations is None or size < LEAST_CACHE_MULTIPLE * limits.cache_bytes:
        return None
    if sum(measurement.operations.values()) > MOST_OPERATIONS_PER_BYTE * size:
        return None
    return size / measurement.seconds / limits.bytes_per_second
