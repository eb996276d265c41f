"""A GPU as a `Device`. Work goes to CuPy's current stream, and memory comes from CuPy's current allocator."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices import checks, nvrtc
from sdfgjit_cuda.devices.gpu_arrays import gpu_window, hand_back, memory_pointer, wrapped_array
from sdfgjit_cuda.devices.gpu_routines import call_routine
from sdfgjit_cuda.devices.gpu_uploads import Uploads
from sdfgjit_cuda.devices.interface import Device, Launcher, Window
from sdfgjit_cuda.devices.requirements import cupy_with_gpu, unavailable

_NO_MEMORY = 2  # cudaErrorMemoryAllocation
_NOT_FOUND = 500  # CUDA_ERROR_NOT_FOUND


def gpu_chooser() -> Callable[[], Device]:
    """Return a function that gives the current GPU, as the same object each time. Both raise DeviceUnavailable."""
    cupy = cupy_with_gpu()
    current_number = cupy.cuda.runtime.getDevice
    gpus: dict[int, Gpu] = {}

    def current_gpu() -> Gpu:
        number = current_number()
        return gpus.get(number) or gpus.setdefault(number, Gpu(cupy, number))

    return current_gpu


class _Capture(NamedTuple):
    """A recording of launches: its private stream, and the memory that was dropped meanwhile."""

    stream: Any
    dropped: list[Any]


class _Allocation:
    """Memory from CuPy's allocator, which outlives any recording that is under way when it is dropped."""

    __slots__ = ("__weakref__", "_captures", "_memory", "ptr")

    def __init__(self, memory: Any, captures: dict[int, _Capture]) -> None:
        self._memory, self._captures = memory, captures
        self.ptr: int = memory.ptr

    def __del__(self) -> None:
        # The pool may reuse memory after the work that is queued, but recorded launches are not queued yet.
        for capture in self._captures.copy().values():
            capture.dropped.append(self._memory)


class Gpu:
    """One GPU. It may be used only while that GPU is the current one."""

    def __init__(self, cupy: Any, number: int) -> None:
        self._cupy, self._number = cupy, number
        self._captures: dict[int, _Capture] = {}  # By thread.
        self._uploads = Uploads()
        self._target = f"sm_{cupy.cuda.Device(number).compute_capability}"
        self._compiler = ".".join(map(str, nvrtc.version()))
        if self._target not in (known := nvrtc.architectures()):
            raise unavailable(
                f"GPU {number} is {self._target}, and NVRTC {self._compiler} compiles only for {', '.join(known)}",
                "install CuPy and NVRTC for a version of CUDA that supports this GPU",
            )

    @property
    def architecture(self) -> str:
        return f"{self._target}-nvrtc-{self._compiler}"

    def build(self, source: str, kernels: Sequence[str]) -> bytes:
        return nvrtc.compile_cubin(source, self._target).cubin

    def load(self, binary: bytes) -> "_Module":
        with tempfile.TemporaryDirectory() as folder:
            # CuPy remembers modules by their paths, so a path must never stand for two binaries.
            path = Path(folder, f"{hashlib.sha256(binary).hexdigest()}.cubin")
            path.write_bytes(binary)
            # A RawModule reads its file only when it is used, and again after `cupy.clear_memo()`.
            loaded = self._cupy.RawModule(path=str(path)).module
        return _Module(self._cupy.cuda.driver, loaded, self._captures)

    def allocate(self, size: int) -> _Allocation:
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        # The pool would round a size near 2**64 up to 0.
        if size < 2**63:
            try:
                return _Allocation(self._cupy.cuda.alloc(size), self._captures)
            except self._cupy.cuda.runtime.CUDARuntimeError as error:
                # The pool raises a MemoryError, but an allocator without a pool does not.
                if error.status != _NO_MEMORY:
                    raise
        raise MemoryError(f"GPU {self._number} has no room for {size} bytes")

    def upload(self, address: int, source: NDArray[np.uint8]) -> None:
        self._refuse_in_capture("upload")
        checks.check_host_bytes(source, written=False)
        if source.size:
            self._uploads.start(self._pointer(address, source.size), source, self._cupy.cuda.get_current_stream())

    def download(self, target: NDArray[np.uint8], address: int) -> None:
        self._refuse_in_capture("download")
        checks.check_host_bytes(target, written=True)
        self._pointer(address, target.size).copy_to_host_async(target.ctypes.data, target.size)
        self._uploads.wait_for(self._cupy.cuda.get_current_stream())

    def routine(self, name: str, arguments: Sequence[checks.RoutineArgument]) -> None:
        self._refuse_in_capture(f"call {name}")
        call_routine(self._cupy.cuda, name, checks.check_routine(name, arguments), arguments)

    def begin_capture(self) -> None:
        """Start recording on a private stream, since the default stream cannot be captured.

        Nothing ever runs on the private one. The current stream stays current, gets the replays, and so orders them by
        itself.
        """
        self._refuse_in_capture("begin a capture")
        # Capturing a blocking stream would make the default stream unusable in every thread.
        stream = self._cupy.cuda.Stream(non_blocking=True)
        # The other modes forbid cudaMalloc, by which the pool grows.
        stream.begin_capture(self._cupy.cuda.runtime.streamCaptureModeRelaxed)
        self._captures[get_ident()] = _Capture(stream, [])

    def end_capture(self, replays: int) -> None:
        capture = self._captures.get(get_ident())
        if capture is None:
            raise RuntimeError("no capture has begun")
        try:
            graph = capture.stream.end_capture()
            for _ in range(replays):
                graph.launch()
        finally:
            del self._captures[get_ident()]

    def window(self, array: Any) -> Window:
        return gpu_window(self._cupy, self._number, array)

    def hand_back(self, arrays: Sequence[Any]) -> None:
        hand_back(self._cupy, arrays)

    def array(self, window: Window) -> Any:
        return wrapped_array(self._cupy, self._number, window)

    def _pointer(self, address: int, size: int) -> Any:
        return memory_pointer(self._cupy, self._number, address, size, None)

    def _refuse_in_capture(self, action: str) -> None:
        if get_ident() in self._captures:
            raise checks.capture_error(action)


class _Module:
    """A cubin that CuPy has loaded."""

    def __init__(self, driver: Any, module: Any, captures: dict[int, _Capture]) -> None:
        self._driver, self._module, self._captures = driver, module, captures

    def kernel(self, name: str, signature: str) -> Launcher:
        types, driver, captures = checks.parameter_types(name, signature), self._driver, self._captures
        try:
            function = self._module.get_function(name)
        except driver.CUDADriverError as error:
            if error.status != _NOT_FOUND:
                raise
            raise LookupError(f"the module has no kernel `{name}`") from None
        # It depends on the kernel's launch bounds and on its registers.
        most_threads = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr)

        def launch(blocks: int, x: int, y: int, *arguments: Any) -> None:
            checks.check_launch(name, types, most_threads, (blocks, x, y), arguments)
            capture = captures.get(get_ident())
            # CuPy passes an int as a long long, which has the bytes of a pointer too, and a float as a double.
            function((blocks,), (x, y), arguments, stream=capture.stream if capture else None)

        return launch
