"""Runs bitstreams through XRT. A board holds one at a time, and runs one kernel at a time."""

import atexit
import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit.errors import DeviceUnavailable
from sdfgjit.plugin import fork_safe_lock
from sdfgjit_fpga.design import Buffer, Design, Signature
from sdfgjit_fpga.devices import xrt
from sdfgjit_fpga.devices.errors import KernelError
from sdfgjit_fpga.devices.modes import HOW_TO_SIMULATE
from sdfgjit_fpga.devices.project import XCLBIN

_lock = fork_safe_lock()
_board: "Board | None" = None


class Allocation(NamedTuple):
    """A buffer object of XRT's, and its mapping in host memory."""

    handle: int
    memory: NDArray[np.uint8]


class Programmed:
    """A design whose bitstream is in `folder`."""

    def __init__(self, design: Design, folder: Path, mode: str) -> None:
        global _board
        self._kernels, self._xclbin = design.kernels, folder / XCLBIN
        with _lock:
            try:
                _choose_emulation(mode, folder)
                self._board = _board = _board or Board()
            except (DeviceUnavailable, KernelError) as error:
                raise DeviceUnavailable(
                    f"{error}\nThe bitstream is kept in {folder}\nRemedy: take it to a machine with a board "
                    f"(`python -m sdfgjit_fpga export`), or {HOW_TO_SIMULATE}"
                ) from None
            _board.program(self._xclbin)

    def run(self, kernel: int, buffers: Sequence[Buffer], numbers: Sequence[Any]) -> None:
        with _lock:
            self._board.program(self._xclbin)
            self._board.launch(self._kernels[kernel], buffers, numbers)


def _choose_emulation(mode: str, folder: Path) -> None:
    """Set the variables that tell XRT whether to emulate, which it reads only once.

    Its own mode `noop` takes the place of any device.
    """
    given, wanted = os.environ.get("XCL_EMULATION_MODE", ""), "hw_emu" if mode == "hw_emu" else ""
    in_force = _board.emulation if _board else given or wanted
    if in_force not in (wanted, "noop"):
        raise DeviceUnavailable(f"the mode {mode} cannot run in a process where XCL_EMULATION_MODE is {in_force!r}")
    if wanted and not _board:
        os.environ["XCL_EMULATION_MODE"] = in_force
        os.environ.setdefault("EMCONFIG_PATH", str(folder))


class Board:
    """The process's one open device, with the kernels and buffers of the bitstream that it holds."""

    def __init__(self) -> None:
        index = os.environ.get("SDFGJIT_FPGA_DEVICE") or "0"
        if not index.isdecimal() or int(index) >> 32:
            raise DeviceUnavailable(f"SDFGJIT_FPGA_DEVICE must be the index of a board, not {index!r}")
        self.emulation, self._process = os.environ.get("XCL_EMULATION_MODE", ""), os.getpid()
        self._xrt = xrt.Runtime()
        self._device = self._xrt(f"open device {index}", "xrtDeviceOpen", int(index))
        self._xclbin: Path | None = None
        self._uuid = ctypes.create_string_buffer(16)
        self._kernels: dict[str, int] = {}
        # By memory group, and by position among a launch's buffers in that group.
        self._allocations: dict[tuple[int, int], Allocation] = {}
        self._running: int | None = None
        atexit.register(self._close)

    def program(self, xclbin: Path) -> None:
        """Load a bitstream, unless it is the one that the board holds."""
        if self._process != os.getpid():
            raise DeviceUnavailable("XRT cannot be used after a fork\nRemedy: use the start method 'spawn'")
        self._finish()  # A kernel cannot be stopped, so one whose wait was interrupted may still use its buffers.
        if xclbin == self._xclbin:
            return
        self._release()  # The driver refuses to replace a bitstream that is in use.
        self._xrt(f"load {xclbin}", "xrtDeviceLoadXclbinFile", self._device, bytes(xclbin))
        self._xrt(f"identify {xclbin}", "xrtDeviceGetXclbinUUID", self._device, self._uuid)
        self._xclbin = xclbin

    def launch(self, signature: Signature, buffers: Sequence[Buffer], numbers: Sequence[Any]) -> None:
        """Copy the inputs, run a kernel to its end, and copy the outputs."""
        name = signature.name
        if name not in self._kernels:
            self._kernels[name] = self._xrt(f"open {name}", "xrtPLKernelOpen", self._device, self._uuid, name.encode())
        placed = self._place(signature, buffers)
        values: list[tuple[object, ...]] = [(ctypes.c_void_p(placed[port.buffer].handle),) for port in signature.ports]
        values += (xrt.variadic(value, each.dtype) for each, value in zip(signature.numbers, numbers, strict=True))
        for (size, fill, _), (handle, memory) in zip(buffers, placed, strict=True):
            if fill:
                fill(memory[:size])
                if handle:
                    self._xrt("copy to the board", "xrtBOSync", handle, xrt.TO_DEVICE, size, 0)
        self._start(signature, values)
        if (state := self._finish()) != xrt.COMPLETED:
            raise KernelError(f"{name} has ended in XRT's state {state} ({xrt.FAILURES.get(state, 'unknown')})")
        for (size, _, drain), (handle, memory) in zip(buffers, placed, strict=True):
            if drain:
                if handle:
                    self._xrt("copy from the board", "xrtBOSync", handle, xrt.FROM_DEVICE, size, 0)
                drain(memory[:size])

    def _release(self) -> None:
        self._xclbin = None
        while self._allocations:
            self._xrt("free a buffer", "xrtBOFree", self._allocations.popitem()[1].handle)
        while self._kernels:
            self._xrt("close a kernel", "xrtKernelClose", self._kernels.popitem()[1])

    def _close(self) -> None:
        """Close every handle, since XRT's destructors crash on open ones. It does not wait, as a kernel may hang."""
        if self._process == os.getpid() and _lock.acquire(blocking=False):
            if self._running is not None:
                self._xrt("close a run", "xrtRunClose", self._running)
            self._release()
            self._xrt("close the device", "xrtDeviceClose", self._device)

    def _place(self, signature: Signature, buffers: Sequence[Buffer]) -> list[Allocation]:
        """Return an allocation for each buffer. One that no port points to stays on the host, and has no handle."""
        kernel, placed, taken = self._kernels[signature.name], {}, Counter[int]()
        for index, port in enumerate(signature.ports):
            if port.buffer not in placed:
                group = self._xrt(f"find the memory of {port.name}", "xrtKernelArgGroupId", kernel, index)
                taken[group] += 1
                placed[port.buffer] = self._allocation(group, taken[group], buffers[port.buffer].size)
        return [placed.get(i) or Allocation(0, np.empty(each.size, np.uint8)) for i, each in enumerate(buffers)]

    def _allocation(self, group: int, position: int, size: int) -> Allocation:
        """Return an allocation of at least `size` bytes, which later launches use again."""
        key = group, position
        if key in self._allocations and self._allocations[key].memory.size < size:
            self._xrt("free a buffer", "xrtBOFree", self._allocations.pop(key).handle)
        if key not in self._allocations:
            handle = self._xrt(f"allocate {size} bytes", "xrtBOAlloc", self._device, size, 0, group)
            memory = (ctypes.c_uint8 * size).from_address(self._xrt("map a buffer", "xrtBOMap", handle))
            self._allocations[key] = Allocation(handle, np.ctypeslib.as_array(memory))
        return self._allocations[key]

    def _start(self, signature: Signature, values: Sequence[tuple[object, ...]]) -> None:
        run = self._xrt(f"prepare {signature.name}", "xrtRunOpen", self._kernels[signature.name])
        names = [each.name for each in signature.ports] + [each.name for each in signature.numbers]
        try:
            for index, (name, value) in enumerate(zip(names, values, strict=True)):
                self._xrt(f"set the argument {name} of {signature.name}", "xrtRunSetArg", run, index, *value)
            self._xrt(f"start {signature.name}", "xrtRunStart", run)
        except KernelError:
            self._xrt("close a run", "xrtRunClose", run)
            raise
        self._running = run

    def _finish(self) -> int:
        """Wait for the running kernel, and return its state. Python handles signals between short waits."""
        if (run := self._running) is None:
            return xrt.COMPLETED
        while (state := self._xrt("follow a kernel", "xrtRunState", run)) in xrt.UNDER_WAY:
            self._xrt("wait for a kernel", "xrtRunWaitFor", run, 200)
        self._running = None
        self._xrt("close a run", "xrtRunClose", run)
        return state
