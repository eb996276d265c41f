"""The emulator's device memory, whose addresses the host cannot use."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from os import sysconf

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.interface import KernelError

# Either bit makes an address invalid on x86-64. AArch64 ignores the top byte.
_TAG = 1 << 62 | 1 << 55
_HOST_ADDRESSES = 1 << 54
_ALIGNMENT = 256
# Signalling NaNs: a read of one shows in the result, and any arithmetic on it changes it.
_GUARD = np.full(64, 0x7FF4A5A5_7FA5A5A5, np.uint64).tobytes()
# Poisoning touches every page, so the system would kill the process for much more than this.
_LARGEST = sysconf("SC_PHYS_PAGES") * sysconf("SC_PAGE_SIZE") // 2


class Region:
    """The bytes of an allocation, between two guard zones."""

    def __init__(self, size: int) -> None:
        buffer = np.empty(size + 2 * len(_GUARD) + _ALIGNMENT, np.uint8)
        start = len(_GUARD) + -buffer.ctypes.data % _ALIGNMENT
        self.address: int = _TAG + buffer.ctypes.data + start
        self.content = buffer[start : start + size]
        self.content[:] = 0xFF
        before, after = buffer.data[start - len(_GUARD) : start], buffer.data[start + size :][: len(_GUARD)]
        self._guards = {"before": before, "after": after}
        self._restore_guards()

    def check_guards(self, suspect: str) -> None:
        """Raise KernelError, and name the suspect, if a guard zone has been written to."""
        for side, guard in self._guards.items():
            if guard.tobytes() != _GUARD:
                self._restore_guards()
                raise KernelError(f"{suspect} wrote {side} an allocation of {len(self.content)} bytes")

    def _restore_guards(self) -> None:
        for guard in self._guards.values():
            guard[:] = _GUARD


class Allocation:
    """The owner of a region, which the heap frees some time after this is dropped."""

    __slots__ = ("__weakref__", "_dropped", "ptr")

    def __init__(self, ptr: int, dropped: deque[int]) -> None:
        self.ptr, self._dropped = ptr, dropped

    def __del__(self) -> None:
        # The collector may run this in the middle of any of the heap's methods.
        self._dropped.append(self.ptr)


class Heap:
    """All regions, by address. The caller allows one thread at a time."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._regions: dict[int, Region] = {}
        self._dropped: deque[int] = deque()

    def allocate(self, size: int) -> Allocation:
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        if size > _LARGEST:
            raise MemoryError(f"the emulated device has no room for {size} bytes")
        self._release_dropped()
        region = Region(size)
        self._regions[region.address] = region
        insort(self._starts, region.address)
        return Allocation(region.address, self._dropped)

    def region(self, address: int) -> Region | None:
        """Return the region that the address is in, or just past."""
        self._release_dropped()
        if position := bisect_right(self._starts, address):
            region = self._regions[self._starts[position - 1]]
            if address <= region.address + len(region.content):
                return region
        return None

    def span(self, address: int, size: int, what: str) -> NDArray[np.uint8]:
        """Return the bytes at a device address, which must lie in one region. `what` names them in errors."""
        if not size:
            return np.empty(0, np.uint8)
        host_address(address, what)
        region = self.region(address)
        if region is None:
            raise ValueError(f"{what} is at {address:#x}, which is in no allocation")
        offset = address - region.address
        if offset + size > len(region.content):
            raise ValueError(f"{what} takes {size} bytes at offset {offset} of an allocation of {len(region.content)}")
        return region.content[offset : offset + size]

    def _release_dropped(self) -> None:
        while self._dropped:
            address = self._dropped.popleft()
            del self._starts[bisect_left(self._starts, address)], self._regions[address]


def host_address(address: int, what: str) -> int:
    """Return where a device address really is. It need not be in an allocation: that of an empty view may not be."""
    if address and not 0 <= address - _TAG < _HOST_ADDRESSES:
        raise ValueError(f"{what} is at {address:#x}, which is not device memory: is a copy from the host missing?")
    return address and address - _TAG
