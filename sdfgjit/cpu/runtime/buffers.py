"""The runtime's buffers, seen from Python. A buffer is the address of its data."""

import ctypes
from collections.abc import Callable
from functools import cache

from sdfgjit.cpu.runtime.native import address

_LIVE_COUNTS = ctypes.c_int64 * (64 * 8)  # the type of @sdfgjit_live_counts


def buffer_size(buffer: int) -> int:
    """The number of bytes last requested for a buffer."""
    return _native_size()(buffer)


def release(buffer: int) -> None:
    """Drop one reference. Values below 65536 stand for no buffer and are ignored."""
    _native_release()(buffer)


def live_buffers() -> int:
    """How many buffers have a reference, including those that arrays own."""
    return sum(_LIVE_COUNTS.from_address(address("sdfgjit_live_counts")))


def cached_bytes() -> int:
    """How much memory is held in dead buffers that wait to be reused."""
    return ctypes.c_int64.from_address(address("sdfgjit_cached_bytes")).value


@cache
def _native_size() -> Callable[[int], int]:
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address("sdfgjit_buffer_size"))


@cache
def _native_release() -> Callable[[int], None]:
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(address("sdfgjit_release"))
