"""One call of a program.

Its state on the device is a row of cells: the first failure, that failure's values, and the slots.
Once a kernel has failed the later ones do nothing, so the host has to look only before it acts on the device's work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.interface import Device, Launcher
from sdfgjit_cuda.runtime.headers import anchored, window_of
from sdfgjit_cuda.runtime.mirrors import Mirrors

CELL_BYTES = 16
# A loop that only a kernel's failure ends must not go on for ever.
_MOST_LAUNCHES_UNCHECKED = 1024

current: ContextVar[Call] = ContextVar("the running call")
# Each is told whether a call that ends has failed.
at_end_of_call: list[Callable[[bool], None]] = []


class KernelFailed(Exception):
    """Unwinds the host's program. The state says what has happened."""


class Call:
    """The state of one call of a program, which the host's operations find in `current`."""

    def __init__(self, device: Device, kernels: Sequence[Launcher], state_bytes: int, may_fail: bool) -> None:
        self.device, self.kernels, self.mirrors = device, kernels, Mirrors(device)
        self.arguments: Sequence[Any] = ()
        self.device_arrays: list[Any] = []  # The arguments that came as such.
        self.flights: list[Any] = []  # The nonblocking MPI calls whose buffers are staged.
        self.has_written_device_arrays = self.is_capturing = False
        self.cells = np.zeros(state_bytes, np.uint8)
        self._memory = device.allocate(state_bytes)
        self.state = self._memory.ptr
        if may_fail:
            device.upload(self.state, self.cells)
        self._are_cells_current = self._are_mirrors_marked = False
        self._unchecked = 0
        self.numbers = (k % (2**32 - 1) + 1 for k in count())  # For the launches.

    def note_work(self, may_fail: bool) -> None:
        """Note that work has been queued on the device, which makes the host's copies stale."""
        self._are_cells_current = False
        if not self._are_mirrors_marked:
            self.mirrors.mark_stale()
            self._are_mirrors_marked = True
        if may_fail or self._unchecked:
            self._unchecked += 1
            if self._unchecked > _MOST_LAUNCHES_UNCHECKED and not self.is_capturing:
                self.check()

    def fetch_cells(self) -> None:
        """Bring `cells` up to date with the device."""
        if not self._are_cells_current:
            self.device.download(self.cells, self.state)
            self._are_cells_current = True

    def failed_site(self) -> int | None:
        """Return the number of the site at which a kernel has failed, or None. This waits if any may have."""
        if not self._unchecked:
            return None
        self.fetch_cells()
        if status := int(self.cells[:4].view(np.uint32)[0]):
            return status - 1
        self._unchecked = 0
        return None

    def check(self) -> None:
        """Raise KernelFailed if a kernel has failed."""
        if self.failed_site() is not None:
            raise KernelFailed

    def enter_python(self) -> None:
        """Prepare for code that may look at host memory or have effects."""
        self.check()
        self._are_mirrors_marked = False
        self.mirrors.sweep()

    @contextmanager
    def handed_back(self) -> Iterator[None]:
        """Run a block of the user's code, which may queue work on the device arrays through their own libraries."""
        self.device.hand_back(self.device_arrays)
        try:
            yield
        finally:
            for array in self.device_arrays:
                self.device.window(array)

    def is_for_host(self, address: int) -> bool:
        """Return whether Python would get a copy in host memory of what is at this device address."""
        return not self.device_arrays or self.mirrors.covers(address)

    def for_python(self, array: NDArray[Any], may_be_on_device: bool = True) -> Any:
        """Return what Python gets for a header: a device array if the call was given any, or else a NumPy array."""
        if not (may_be_on_device and self.device_arrays) or self.mirrors.mirror_of(array):
            return self.mirrors.on_host(array)
        whole, anchor = anchored(array)
        if array is whole and anchor.block.is_foreign and (original := anchor.original()) is not None:
            return original
        anchor.block.is_foreign = True
        return self.device.array(window_of(array, anchor.block.owner))
