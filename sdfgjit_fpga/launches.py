"""What the host program calls to run a kernel."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit.ir.data import DType
from sdfgjit_fpga import devices
from sdfgjit_fpga.design import PORT_BYTES, Buffer, Design, Loaded
from sdfgjit_fpga.settings import Settings

RESULT_BYTES = 16
_loading = threading.Lock()


@dataclass
class Hardware:
    """A design, which is built and loaded when it is first needed."""

    design: Design
    settings: Settings
    cache: bool = True
    _loaded: Loaded | None = field(default=None, init=False)

    def loaded(self) -> Loaded:
        if self._loaded is None:
            with _loading:
                self._loaded = self._loaded or devices.load(self.design, self.settings, self.cache)
        return self._loaded


class Copy(NamedTuple):
    """How an array of the host's lies on the device, and which ways it is copied."""

    order: tuple[int, ...]
    goes_in: bool
    comes_back: bool


@dataclass(frozen=True)
class Launch:
    """The callback by which the host program runs one kernel.

    It takes the arrays, then the bytes of each scratch buffer, then the numbers. It returns the scalar results.
    """

    hardware: Hardware
    kernel: int
    copies: tuple[Copy, ...]
    scratch_count: int
    results: tuple[DType, ...]

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        count, results = len(self.copies), np.zeros(RESULT_BYTES * len(self.results), np.uint8)
        buffers = [*map(_buffer, arguments, self.copies)]
        buffers += (Buffer(_padded(size)) for size in arguments[count : count + self.scratch_count])
        if self.results:
            buffers.append(_buffer(results, Copy((0,), goes_in=False, comes_back=True)))
        types = (number.dtype.type for number in self.hardware.design.kernels[self.kernel].numbers)
        numbers = [kind(value) for kind, value in zip(types, arguments[count + self.scratch_count :], strict=True)]
        self.hardware.loaded().run(self.kernel, buffers, numbers)
        return tuple(np.frombuffer(results, dtype, 1, RESULT_BYTES * k).item() for k, dtype in enumerate(self.results))


def are_apart(*pairs: NDArray[Any]) -> tuple[bool]:
    """Return whether no array at an even position may overlap the one after it."""
    return (not any(map(np.may_share_memory, pairs[::2], pairs[1::2])),)


def _padded(size: int) -> int:
    """Return a size in bytes rounded up to whole words of a port, and to at least one."""
    return max(-(-size // PORT_BYTES), 1) * PORT_BYTES


def _buffer(array: NDArray[Any], copy: Copy) -> Buffer:
    """Return the buffer that holds an array densely on the device."""
    array = array.transpose(copy.order)

    def on_device(memory: NDArray[np.uint8]) -> NDArray[Any]:
        return np.ndarray(array.shape, array.dtype, memory)

    def fill(memory: NDArray[np.uint8]) -> None:
        on_device(memory)[...] = array

    def drain(memory: NDArray[np.uint8]) -> None:
        array[...] = on_device(memory)

    return Buffer(_padded(array.nbytes), fill if copy.goes_in else None, drain if copy.comes_back else None)
