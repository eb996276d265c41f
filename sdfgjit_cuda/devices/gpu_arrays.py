"""Turns arrays on a GPU into windows, and windows into CuPy's arrays. `gpu` is the number of the current GPU."""

from typing import Any

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.devices.windows import described_window, extent

_DLPACK_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged


def gpu_window(cupy: Any, gpu: int, array: Any) -> Window:
    if not isinstance(array, cupy.ndarray):
        if (description := getattr(array, "__cuda_array_interface__", None)) is not None:
            window = described_window(array, description)
            if 0 not in window.shape:
                _check_address(cupy.cuda.runtime, gpu, window.address)
            _follow(cupy.cuda, description.get("stream"))
            return window
        if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in _DLPACK_DEVICES:
            raise TypeError(f"a {type(array).__name__} has neither the CUDA array interface nor DLPack on a GPU")
        # CuPy names its current stream to the producer, which makes that stream wait.
        array = cupy.from_dlpack(array)
    _check_gpu(gpu, array.data.device_id)
    return Window(array, array.data.ptr, array.dtype, array.shape, array.strides)


def wrapped_array(cupy: Any, gpu: int, window: Window) -> Any:
    start, size = extent(window)
    first = memory_pointer(cupy, gpu, start, size, window.owner) + (window.address - start)
    return cupy.ndarray(window.shape, window.dtype, first, window.strides)


def memory_pointer(cupy: Any, gpu: int, address: int, size: int, owner: object) -> Any:
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, gpu), 0)


def _follow(cuda: Any, producer: int | None) -> None:
    """`cupy.asarray` would make the host wait, and not just the stream."""
    current = cuda.get_current_stream()
    if producer is not None and producer != (current.ptr or cuda.runtime.streamLegacy):
        event = cuda.Event(disable_timing=True)
        cuda.runtime.eventRecord(event.ptr, producer)
        current.wait_event(event)


def _check_address(runtime: Any, gpu: int, address: int) -> None:
    attributes = runtime.pointerGetAttributes(address)
    if attributes.type == runtime.memoryTypeUnregistered:
        raise ValueError(f"the array is at {address:#x}, which is not device memory")
    # Every GPU can reach pinned and managed memory.
    if attributes.type == runtime.memoryTypeDevice:
        _check_gpu(gpu, attributes.device)


def _check_gpu(current: int, actual: int) -> None:
    if actual != current:
        raise ValueError(
            f"the array is on GPU {actual}, but the current GPU is {current}\n"
            f"Remedy: make the call inside `with cupy.cuda.Device({actual}):`, or copy the array to GPU {current}"
        )
