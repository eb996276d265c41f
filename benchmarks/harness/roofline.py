"""What a device can do at best, and how near a kernel comes to it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.harness.devices import Gpu
from benchmarks.harness.results import Limits, Measurement
from benchmarks.harness.timing import best_times

# A kernel streams if its data is this many times the cache's size, and it has at most this much arithmetic. GPUs that
# are built for float64 do several operations in the time of one byte.
LEAST_CACHE_MULTIPLE = 2
MOST_OPERATIONS_PER_BYTE = 3


@dataclass(frozen=True)
class Floor:
    """The least time in which the CPU could run a kernel."""

    seconds: float
    limit: str  # "memory" or "arithmetic"


def floor(row: dict[str, Measurement], limits: Limits) -> Floor | None:
    """The floor of a kernel, from its measurements by framework.

    None without counts, and where a framework was faster, which shows that the figure is no lower bound.
    """
    counted = next((each for each in row.values() if each.operations is not None), None)
    if counted is None or counted.operations is None:
        return None
    peaks = limits.operations_per_second
    # The call may find as much of its data in the caches as they hold, or leave it there.
    moving = max(0, counted.footprint_bytes - limits.cache_bytes) / limits.bytes_per_second
    computing = sum(number / peaks[dtype] for dtype, number in counted.operations.items() if dtype in peaks)
    found = Floor(moving, "memory") if moving > computing else Floor(computing, "arithmetic")
    fastest = min(each.seconds for each in row.values() if each.seconds)
    return found if 0 < found.seconds <= fastest else None


def bandwidth_share(measurement: Measurement, limits: Limits) -> float | None:
    """The share of the copy bandwidth that a streaming kernel reaches. None for any other kernel.

    Each byte of the arguments and results counts once, so an update in place can reach only half.
    """
    size = measurement.footprint_bytes
    if not measurement.seconds or measurement.operations is None or size < LEAST_CACHE_MULTIPLE * limits.cache_bytes:
        return None
    if sum(measurement.operations.values()) > MOST_OPERATIONS_PER_BYTE * size:
        return None
    return size / measurement.seconds / limits.bytes_per_second


def measure_gpu_limits(gpu: Gpu) -> Limits:
    """The bandwidth of a copy within the GPU, which counts the bytes read and the bytes written."""
    properties = gpu.properties()
    source = gpu.put(np.ones(min(16 * properties.cache_bytes, properties.memory_bytes // 8), np.uint8))
    target = gpu.duplicate(source)

    def copy() -> None:
        gpu.copy_bytes(target, source)
        gpu.synchronize()

    return Limits(2 * source.size / _fastest(copy, rounds=100), properties.cache_bytes, {})


def measure_cpu_limits() -> Limits:
    """The memory bandwidth and the arithmetic peak, on the threads that sdfgjit uses."""
    from sdfgjit.cpu.machine import default_threads, host

    threads = default_threads()
    cache = host().l3_bytes + threads * host().l2_bytes
    # Bandwidth first, since BLAS threads spin after a product.
    return Limits(_bandwidth(4 * cache, threads), cache, {dtype: _peak(dtype) for dtype in ("float32", "float64")})


def _bandwidth(size: int, threads: int) -> float:
    """The better rate of reading and of copying `size` bytes, on all threads."""
    length = size // 16 // threads
    with ThreadPoolExecutor(threads) as pool:
        parts = list(pool.map(lambda _: np.ones((2, length)), range(threads)))
        reading = _fastest(lambda: list(pool.map(np.max, parts)))
        copying = _fastest(lambda: list(pool.map(lambda part: np.copyto(*part), parts)))
    return sum(part.nbytes for part in parts) / min(reading, copying)


def _peak(dtype: str) -> float:
    """The best rate of a matrix product, which grows until it keeps all cores busy for a while."""
    size, seconds, peak = 512, 0.0, 0.0
    while seconds < 0.04:
        size += size // 2
        a, b, out = np.ones((3, size, size), dtype)
        seconds = _fastest(partial(np.matmul, a, b, out=out))
        peak = max(peak, 2 * size**3 / seconds)
    return peak


def _fastest(call: Callable[[], object], rounds: int = 4) -> float:
    return best_times([call], rounds)[0]
