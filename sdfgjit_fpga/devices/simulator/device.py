"""Launches simulated kernels, and tells what they did."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_char_p, c_long, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit.errors import Deadlock
from sdfgjit.plugin import fork_safe_lock
from sdfgjit_fpga.design import PORT_BYTES, Buffer, Design
from sdfgjit_fpga.devices.errors import KernelError
from sdfgjit_fpga.devices.simulator.toolchain import Toolchain

_FINISHED, _PAUSED = 0, 1
_ERRORS = {2: Deadlock, 3: KernelError, 4: MemoryError}
# Large as an integer or a float, but not a NaN, which a comparison would hide.
_GARBAGE = 0x7B


class Traffic(NamedTuple):
    """The words that a launch has loaded from and stored to one buffer.

    If the buffer's ports differ in width, `word_bytes` is that of the widest.
    """

    loads: int
    stores: int
    word_bytes: int


class Fill(NamedTuple):
    """The most elements that a stream has held at once, and how many it has room for."""

    highest: int
    depth: int


class Statistics(NamedTuple):
    """What one launch did with each buffer, and with each stream by name."""

    buffers: list[Traffic]
    streams: dict[str, Fill]


class _Usage(ctypes.Structure):
    """The scheduler's record of a stream, in a linked list."""

    _fields_ = ("name", c_char_p), ("depth", c_long), ("highest", c_long), ("next", c_void_p)


# The scheduler's state is global, and a child must not inherit it in the middle of a launch.
_lock = fork_safe_lock()
_schedulers: list[ctypes.CDLL] = []
_latest = Statistics([], {})
the_toolchain = functools.cache(Toolchain)


def latest_statistics() -> Statistics:
    """Return the statistics of this process's latest launch, even one that failed."""
    return _latest


class Simulation:
    """A design whose kernels are compiled for the host."""

    def __init__(self, design: Design, cache: bool) -> None:
        self._kernels, self._cache = design.kernels, cache
        self._entries = [the_toolchain().kernel(design, kernel, cache).sj_entry for kernel in design.kernels]

    def run(self, kernel: int, buffers: Sequence[Buffer], numbers: Sequence[Any]) -> None:
        signature, memories = self._kernels[kernel], list(map(_memory, buffers))
        scalars = [np.array(value, each.dtype) for each, value in zip(signature.numbers, numbers, strict=True)]
        arguments = [memories[port.buffer] for port in signature.ports] + scalars
        addresses = (c_void_p * len(arguments))(*(each.ctypes.data for each in arguments))
        table = np.array([(memory.ctypes.data, memory.size, 0, 0, 0) for memory in memories], np.int64).reshape(-1, 5)
        name, entry = signature.name.encode(), self._entries[kernel]
        with _lock:
            scheduler = _scheduler(self._cache)
            status = scheduler.start(name, entry, addresses, table.ctypes, c_long(len(table)))
            while status == _PAUSED:
                status = scheduler.resume()
            _record(table, scheduler.stream_usages())
            if status != _FINISHED:
                problem = scheduler.last_problem().decode(errors="replace")
                raise _ERRORS[status](f"in the simulation of {signature.name}, {problem}")
        for buffer, memory in zip(buffers, memories, strict=True):
            if buffer.drain:
                buffer.drain(memory)


def _scheduler(cache: bool) -> ctypes.CDLL:
    if not _schedulers:
        library = the_toolchain().scheduler(cache)
        library.last_problem.restype, library.stream_usages.restype = c_char_p, c_void_p
        _schedulers.append(library)
    return _schedulers[0]


def _memory(buffer: Buffer) -> NDArray[np.uint8]:
    """Return aligned memory for a buffer, with garbage wherever it has no input."""
    padded = np.full(buffer.size + PORT_BYTES, _GARBAGE, np.uint8)
    memory = padded[-padded.ctypes.data % PORT_BYTES :][: buffer.size]
    if buffer.fill:
        buffer.fill(memory)
    return memory


def _record(table: NDArray[np.int64], address: int | None) -> None:
    global _latest
    streams: dict[str, Fill] = {}
    while address:
        usage = _Usage.from_address(address)
        name, fill, address = usage.name.decode(), Fill(usage.highest, usage.depth), usage.next
        streams[name] = max(fill, streams.get(name, fill))
    _latest = Statistics([Traffic(*row) for row in table[:, 2:].tolist()], streams)
