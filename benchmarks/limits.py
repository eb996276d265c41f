"""Measures what this machine can do at best: its memory bandwidth and its arithmetic peak."""

import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

_REPEATS = 4


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    cache_bytes: int
    operations_per_second: dict[str, float]  # by dtype


def measure_limits() -> Limits:
    from sdfgjit.cpu.machine import default_threads, host

    threads = default_threads()
    cache = host().l3_bytes + threads * host().l2_bytes
    # Bandwidth first, since BLAS threads spin after a product.
    return Limits(_bandwidth(4 * cache, threads), cache, {dtype: _peak(dtype) for dtype in ("float32", "float64")})


def _bandwidth(size: int, threads: int) -> float:
    """The better of reading and copying, on all threads."""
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


def _fastest(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=_REPEATS))
