"""The host's program sees a device array as a header: a NumPy array with a device address, which nobody may read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from traceback import walk_tb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.plugin import is_own_module, view
from sdfgjit_cuda.devices.interface import Device, Window
from sdfgjit_cuda.devices.windows import extent


class Block:
    """A range of the device's memory. If it `is_foreign`, Python may reach it through a device array."""

    __slots__ = ("__weakref__", "address", "is_foreign", "owner", "size")

    def __init__(self, owner: Any, address: int, size: int, is_foreign: bool = False) -> None:
        self.owner, self.address, self.size, self.is_foreign = owner, address, size, is_foreign

    @staticmethod
    def allocate(device: Device, size: int, offset: int = 0) -> Block:
        """Return a new block, which starts `offset` bytes past an aligned address."""
        # An atomic operation on a last byte takes its whole word, and NumPy takes no null pointer.
        memory = device.allocate(offset + size + (-(offset + size) % 8 if size else 8))
        return Block(memory, memory.ptr + offset, size)


class Anchor:
    """The base of a header. `original` gives the array that the header stands for, while there is one."""

    __slots__ = ("block", "original")

    def __init__(self, block: Block, original: Callable[[], Any] = lambda: None) -> None:
        self.block, self.original = block, original


class Unprinted(tuple[Any, ...]):
    """Values among which are headers. A debugger prints the locals of a frame, and would read their addresses."""

    def __repr__(self) -> str:
        return f"<{len(self)} values, which may be in device memory>"


def forget_headers(error: BaseException) -> None:
    """Clear the locals of our own finished frames in the exception's tracebacks, so that no header is printed."""
    pending, seen = [error], set[int]()
    while pending:
        error = pending.pop()
        if id(error) not in seen:
            seen.add(id(error))
            pending += (each for each in (error.__cause__, error.__context__) if each is not None)
            for frame, _ in walk_tb(error.__traceback__):
                if is_own_module(str(frame.f_globals.get("__name__"))):
                    with suppress(RuntimeError):  # It is still running.
                        frame.clear()


def header(anchor: Any, address: int, like: NDArray[Any] | Window, is_writeable: bool = True) -> NDArray[Any]:
    """Return an array at `address` with the layout of `like`, and with `anchor` as its base."""
    return view(anchor, address, like.dtype, like.shape, like.strides, is_writeable)


def dense_header(device: Device, dtype: np.dtype[Any], shape: Sequence[int], order: Sequence[int]) -> NDArray[Any]:
    """Allocate a dense array on the device, and return its header. `order` has the axes, slowest first."""
    strides, size = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        strides[axis], size = size, size * shape[axis]
    if max(strides, default=0) >= 2**62 or size >= 2**62:
        raise MemoryError("unable to allocate an array")
    block = Block.allocate(device, size)
    return view(Anchor(block), block.address, dtype, shape, strides, True)


def foreign_header(device: Device, array: Any) -> NDArray[Any]:
    """Return the header of another library's device array."""
    window = device.window(array)
    is_read_only = getattr(array, "__cuda_array_interface__", {"data": (0, False)})["data"][1]
    block = Block(window.owner, *extent(window), is_foreign=True) if window.address else Block.allocate(device, 0)
    return header(Anchor(block, lambda: array), window.address or block.address, window, not is_read_only)


def anchored(array: NDArray[Any]) -> tuple[NDArray[Any], Anchor]:
    """Return the header that an array is, or is a view of, and that header's anchor."""
    base: Any = array.base
    return (array, base) if isinstance(base, Anchor) else anchored(base)


def downloaded(device: Device, address: int, size: int) -> NDArray[np.uint8]:
    """Return a copy in host memory of so many bytes of the device's."""
    content = np.empty(size, np.uint8)
    device.download(content, address)
    return content


def window_of(array: NDArray[Any], owner: Any = None) -> Window:
    """Return the address and layout of a header, or of any NumPy array."""
    return Window(owner, array.__array_interface__["data"][0], array.dtype, array.shape, array.strides)
