"""What the compiler hands to a device: the generated source, and how its kernels are called."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sdfgjit.ir.data import DType

# The width of a memory port. A buffer's size is a multiple of it, and at least one.
PORT_BYTES = 64


class Port(NamedTuple):
    """A pointer argument. Several may point to the same one of a launch's buffers."""

    name: str
    bundle: str
    buffer: int
    # The position in `Settings.banks`. It is the same for all ports of a bundle, and for all ports of a buffer.
    bank: int


class Number(NamedTuple):
    """A scalar argument: an int64, a uint64, a float32 or a float64."""

    name: str
    dtype: DType


@dataclass(frozen=True)
class Signature:
    """A kernel's parameters: `extern "C" void name(ports..., numbers...)`, which is defined in the file `name.cpp`."""

    name: str
    ports: tuple[Port, ...]
    numbers: tuple[Number, ...]


@dataclass(frozen=True)
class Design:
    """The source of a program's kernels, from which one bitstream is built."""

    # The kernels, and the headers that they include besides <hls_stream.h>, by file name.
    sources: Mapping[str, str]
    kernels: tuple[Signature, ...]


class Buffer(NamedTuple):
    """The memory of one array during a launch.

    `fill` writes the input into the buffer's bytes, and `drain` takes the output. Either may be missing.
    """

    size: int
    fill: Callable[[NDArray[np.uint8]], None] | None = None
    drain: Callable[[NDArray[np.uint8]], None] | None = None


class Loaded(Protocol):
    """A design that is ready to run, on a board or in the simulator."""

    def run(self, kernel: int, buffers: Sequence[Buffer], numbers: Sequence[Any]) -> None:
        """Launch a kernel, and wait for its end. It may be called from several threads."""
