"""NCCL's groups. Their operations are collected here, and reach NCCL only at the end of the outermost group.

So an error can drop a group whole. NCCL itself would hold back all later work, or launch half of an exchange.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.runtime.state import at_end_of_call, current
from sdfgjit_mpi.nccl.links import Link


class _Group(threading.local):
    """The group that this thread has open. Outside any group, each operation makes one of its own."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.depth = 0
        self.operations: list[Callable[[], None]] = []
        # The allocator must not reuse their memory before the work is queued.
        self.arrays: list[tuple[Any, Window]] = []
        # Whether compiled code takes part, and whether it has outputs that must be copied to the host.
        self.is_compiled = self.has_outputs_for_host = False


_group = _Group()


def start() -> None:
    _group.depth += 1
    _group.is_compiled |= current.get(None) is not None


def end(to: Link) -> None:
    if not _group.depth:
        raise RuntimeError("no NCCL group has been started, or an error has dropped it")
    _group.depth -= 1
    if not _group.depth:
        _launch(to)


def hold(array: Any, window: Window, is_written: bool) -> None:
    """Note an array of the operation that is submitted next."""
    _group.arrays.append((array, window))
    if (call := current.get(None)) is not None:
        _group.is_compiled = True
        _group.has_outputs_for_host |= is_written and call.is_for_host(window.address)


def submit(to: Link, operation: Callable[..., None], *arguments: object) -> None:
    """Add an operation to the group. It is called with these arguments and then the current stream."""
    _group.operations.append(partial(operation, *arguments, to.stream))
    if not _group.depth:
        _launch(to)


def drop() -> None:
    """Forget the open group, with all that has been submitted to it."""
    _group.clear()


def _launch(to: Link) -> None:
    """Pass the group's operations to NCCL."""
    to.library.groupStart()
    try:
        for operation in _group.operations:
            operation()
    finally:
        to.library.groupEnd()
    to.device.hand_back([array for array, _ in _group.arrays])
    _group.clear()


def _leave_compiled_code(has_failed: bool) -> None:
    """Drop a group that a compiled call has failed in, or whose results could no longer reach the host."""
    if has_failed and _group.is_compiled:
        _group.clear()
    elif _group.has_outputs_for_host:
        _group.clear()
        raise RuntimeError(
            "a function for CUDA has left compiled code inside an NCCL group, whose results would never reach NumPy; "
            "end the group first, or pass arrays that are on the GPU"
        )


at_end_of_call.append(_leave_compiled_code)
