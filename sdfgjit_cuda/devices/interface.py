"""All that a compiled program asks of a device. Work is queued in order, and only `download` waits for it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# Takes the number of blocks, the block's x and y extents, and then the kernel's arguments.
Launcher = Callable[..., None]


class BuildError(Exception):
    """CUDA source does not compile. The message has the compiler's log."""


class KernelError(RuntimeError):
    """The emulator has caught a kernel doing something that is undefined on a GPU."""


class Memory(Protocol):
    """An allocation, aligned to 256 bytes. Work that is already queued may still use it after it is dropped."""

    @property
    def ptr(self) -> int: ...


class Pointer(NamedTuple):
    """A device address, as an argument of a routine."""

    address: int


class Window(NamedTuple):
    """An array in device memory. `owner` keeps that memory alive, and strides count bytes."""

    owner: Any
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Module(Protocol):
    """A loaded binary."""

    def kernel(self, name: str, signature: str) -> Launcher:
        """Return the launcher of a kernel.

        `signature` has a letter for each parameter: `p` a pointer, `q` a long long, `d` a double. The first two are
        given as Python ints, the last as a float. Anything else raises TypeError. A launch with no blocks, or with a
        shape that CUDA does not allow, raises ValueError.
        """


class Device(Protocol):
    """A GPU, or the emulator."""

    @property
    def architecture(self) -> str:
        """What `build` compiles for, with the compiler's version. It is part of the cache's key."""

    def build(self, source: str, kernels: Sequence[str]) -> bytes:
        """Return the binary of CUDA C++ text that defines these `extern "C"` kernels."""

    def load(self, binary: bytes) -> Module:
        """Return the module for what `build` has returned."""

    def allocate(self, size: int) -> Memory:
        """Return new device memory. Raises MemoryError if there is no room."""

    def upload(self, address: int, source: NDArray[np.uint8]) -> None:
        """Queue a copy to device memory. The caller may change `source` as soon as this returns."""

    def download(self, target: NDArray[np.uint8], address: int) -> None:
        """Wait for the queued work, and copy from device memory."""

    def routine(self, name: str, arguments: Sequence[str | int | float | complex | Pointer]) -> None:
        """Queue a BLAS or LAPACK routine, by its Fortran name and arguments: gemm, syrk, gemv, axpy, gesv or potrf."""

    def begin_capture(self) -> None:
        """Record this thread's launches instead of queueing them. Meanwhile it may only launch and allocate."""

    def end_capture(self, replays: int) -> None:
        """Queue what was recorded this many times, which may be none."""

    def window(self, array: Any) -> Window:
        """Return the window of an array with the CUDA array interface or DLPack.

        Later work follows what is queued for the array.
        """

    def hand_back(self, arrays: Sequence[Any]) -> None:
        """Have what the arrays' libraries do from now on follow the queued work. This is the reverse of `window`."""

    def array(self, window: Window) -> Any:
        """Return the device's own kind of array over a window, without a copy."""
