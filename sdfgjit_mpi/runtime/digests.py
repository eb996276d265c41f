"""Digests by which the ranks compare arrays without sending them."""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit import jit

# From here on the compiled digest, which is several times faster than a CRC, is worth loading.
_LEAST_BYTES_FOR_COMPILED = 1 << 20
# Odd, and with their bits well spread.
_STEP, _MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


def digest_of(array: NDArray[Any]) -> int:
    """Return a digest of the elements' bits, in the order that they have in memory. It has at most 62 bits."""
    content = np.ascontiguousarray(_in_memory_order(array)).reshape(-1).view(np.uint8)
    if content.size < _LEAST_BYTES_FOR_COMPILED:
        return zlib.crc32(content.data)
    in_words = content.size // 8 * 8
    words = np.require(content[:in_words].view(np.uint64), requirements="A")
    words.flags.writeable = False  # So that one specialization serves all arrays.
    return (int(_compiled()(words)) >> 2) ^ zlib.crc32(content[in_words:].data)


def _in_memory_order(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view with the slowest axis first, and without the repeats of a broadcast."""
    if array.flags.c_contiguous:
        return array
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return distinct.transpose(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


@cache
def _compiled() -> Callable[[NDArray[np.uint64]], Any]:
    return jit(_mixed_sum, target="cpu")


def _mixed_sum(words: NDArray[np.uint64]) -> Any:
    """Return the sum of the words, each mixed with its position so that no swap or change of sign cancels out."""
    placed = words + np.arange(len(words), dtype=np.uint64) * _STEP
    mixed = (placed ^ (placed >> _HALF)) * _MULTIPLIER
    return (mixed ^ (mixed >> _HALF)).sum()
