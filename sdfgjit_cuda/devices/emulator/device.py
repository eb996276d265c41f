"""The emulator as a `Device`. It does its work at once, and one piece at a time, like a single stream."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.cxx.host.compiler import load_library
from sdfgjit.plugin import fork_safe_lock, routine_address
from sdfgjit_cuda.devices import checks
from sdfgjit_cuda.devices.emulator.arrays import EmulatedArray
from sdfgjit_cuda.devices.emulator.memory import Allocation, Heap, Region, host_address
from sdfgjit_cuda.devices.emulator.routines import call_routine
from sdfgjit_cuda.devices.emulator.toolchain import Toolchain
from sdfgjit_cuda.devices.interface import KernelError, Launcher, Window
from sdfgjit_cuda.devices.windows import described_window, extent

_ORDERS = ("forward", "reverse", "alternate")

# The scheduler's state is global, and a child must not inherit it in the middle of a launch.
_lock = fork_safe_lock()
_emulator: "Emulator | None" = None


def the_emulator() -> "Emulator":
    """Return the process's one emulator."""
    global _emulator
    if _emulator is None:
        with _lock:
            _emulator = _emulator or Emulator()
    return _emulator


class _Capture(threading.local):
    """The launches that this thread has recorded, or None if it is not recording."""

    launches: list[Callable[[], None]] | None = None


class Emulator:
    """The device that runs kernels on the CPU.

    `order` is that of blocks, warps and lanes: "forward", "reverse", or "alternate" to flip it at each launch.
    """

    def __init__(self) -> None:
        self._toolchain, self._heap, self._capture = Toolchain(), Heap(), _Capture()
        self._scheduler: ctypes.CDLL | None = None
        self.order = "alternate"

    @property
    def order(self) -> str:
        return self._order

    @order.setter
    def order(self, order: str) -> None:
        if order not in _ORDERS:
            raise ValueError(f"the emulator's order must be one of {_ORDERS}, not {order!r}")
        self._order, self._in_reverse = order, order == "reverse"

    @property
    def architecture(self) -> str:
        return f"emulator-{self._toolchain.identity}"

    def build(self, source: str, kernels: Sequence[str]) -> bytes:
        return self._toolchain.program(source, kernels)

    def load(self, binary: bytes) -> "_Module":
        with _lock:
            self._scheduler = self._scheduler or _load_scheduler(self._toolchain)
            return _Module(self, self._scheduler, load_library(binary))

    def allocate(self, size: int) -> Allocation:
        with _lock:
            return self._heap.allocate(size)

    def upload(self, address: int, source: NDArray[np.uint8]) -> None:
        self._refuse_in_capture("upload")
        checks.check_host_bytes(source, written=False)
        with _lock:
            self._heap.span(address, source.size, "the target of an upload")[:] = source.reshape(-1)

    def download(self, target: NDArray[np.uint8], address: int) -> None:
        self._refuse_in_capture("download")
        checks.check_host_bytes(target, written=True)
        with _lock:
            target.reshape(-1)[:] = self._heap.span(address, target.size, "the source of a download")

    def routine(self, name: str, arguments: Sequence[checks.RoutineArgument]) -> None:
        self._refuse_in_capture(f"call {name}")
        letters, address = checks.check_routine(name, arguments), routine_address(name)
        with _lock:
            call_routine(address, name, letters, arguments, self._heap)

    def begin_capture(self) -> None:
        self._refuse_in_capture("begin a capture")
        self._capture.launches = []

    def end_capture(self, replays: int) -> None:
        launches, self._capture.launches = self._capture.launches, None
        if launches is None:
            raise RuntimeError("no capture has begun")
        for _ in range(replays):
            for launch in launches:
                launch()

    def window(self, array: Any) -> Window:
        description = getattr(array, "__cuda_array_interface__", None)
        if description is None:
            raise TypeError(f"the emulator needs the CUDA array interface, which a {type(array).__name__} lacks")
        window = described_window(array, description)
        with _lock:
            self._heap.span(*extent(window), "the array")
        return window

    def hand_back(self, arrays: Sequence[Any]) -> None:
        """Do nothing, since no work is ever pending."""

    def array(self, window: Window) -> EmulatedArray:
        with _lock:
            self._heap.span(*extent(window), "the array")
        return EmulatedArray(window, self.download)

    def submit(self, name: str, run: Callable[[bool], bytes | None], pointers: Sequence[int]) -> None:
        """Run or record a launch. A record keeps its memory alive."""
        with _lock:
            regions = {region for region in map(self._heap.region, pointers) if region}
        if self._capture.launches is None:
            self._run(name, run, regions)
        else:
            self._capture.launches.append(partial(self._run, name, run, regions))

    def _run(self, name: str, run: Callable[[bool], bytes | None], regions: set[Region]) -> None:
        """Run a launch now, and raise KernelError if it has misbehaved or written outside these regions."""
        with _lock:
            problem = run(self._in_reverse)
            self._in_reverse ^= self._order == "alternate"
            if problem:
                raise KernelError(f"kernel `{name}`, {problem.decode()}")
            for region in regions:
                region.check_guards(f"kernel `{name}`")

    def _refuse_in_capture(self, action: str) -> None:
        if self._capture.launches is not None:
            raise checks.capture_error(action)


class _Module:
    """A shared library of kernels, which the scheduler runs."""

    def __init__(self, device: Emulator, scheduler: ctypes.CDLL, library: ctypes.CDLL) -> None:
        self._device, self._scheduler, self._library = device, scheduler, library

    def kernel(self, name: str, signature: str) -> Launcher:
        types = checks.parameter_types(name, signature)
        try:
            # An `emulator::Kernel` starts with its signature.
            record = ctypes.c_char_p.in_dll(self._library, f"emulated_{name}")
        except ValueError:
            raise LookupError(f"the module has no kernel `{name}`") from None
        if (declared := (record.value or b"").decode()) != signature:
            raise TypeError(f"kernel `{name}` has the signature {declared!r}, not {signature!r}")
        most_threads = ctypes.c_int.in_dll(self._library, f"bound_{name}").value or checks.MOST_THREADS
        kernel, shared = ctypes.byref(record), (ctypes.c_size_t * 2)()
        with _lock:
            self._scheduler.locate_shared_memory(kernel, shared)
        pack = struct.Struct(signature.replace("p", "q")).pack
        pointers = {i: f"argument {i} of kernel `{name}`" for i, letter in enumerate(signature) if letter == "p"}

        def launch(blocks: int, x: int, y: int, *arguments: Any) -> None:
            checks.check_launch(name, types, most_threads, (blocks, x, y), arguments)
            values = list(arguments)
            for i, what in pointers.items():
                values[i] = host_address(values[i], what)
            try:
                words = pack(*values)
            except struct.error:
                raise OverflowError(f"an argument of kernel `{name}` does not fit in a long long") from None
            run = partial(self._scheduler.launch, kernel, shared, words, blocks, x, y)
            self._device.submit(name, run, [arguments[i] for i in pointers])

        return launch


def _load_scheduler(toolchain: Toolchain) -> ctypes.CDLL:
    library = load_library(toolchain.scheduler())
    library.locate_shared_memory.restype = None
    library.launch.argtypes = [*[ctypes.c_void_p] * 3, *[ctypes.c_uint] * 3, ctypes.c_bool]
    library.launch.restype = ctypes.c_char_p
    return library
