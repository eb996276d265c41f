"""Turns arrays on a GPU into windows, and windows into CuPy's arrays. `gpu` is the number of the current GPU."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.devices.windows import described_window, extent, has_dlpack_on_gpu


def gpu_window(cupy: Any, gpu: int, array: Any) -> Window:
    """Return the window of any library's array, and have the current stream wait for the work on it."""
    if not isinstance(array, cupy.ndarray):
        description, has_dlpack = getattr(array, "__cuda_array_interface__", None), has_dlpack_on_gpu(array)
        # JAX and PyTorch have both protocols, but only their DLPack orders the work.
        if description is not None and (_tells_stream(description) or not has_dlpack):
            window = described_window(array, description)
            if 0 not in window.shape:
                _check_address(cupy.cuda.runtime, gpu, window.address)
            _follow(cupy.cuda, description)
            return window
        if not has_dlpack:
            raise TypeError(f"a {type(array).__name__} has neither the CUDA array interface nor DLPack on a GPU")
        # CuPy names its current stream to the producer, which makes that stream wait.
        array = cupy.from_dlpack(array)
    _check_gpu(gpu, array.data.device_id)
    return Window(array, array.data.ptr, array.dtype, array.shape, array.strides)


def hand_back(cupy: Any, arrays: Sequence[Any]) -> None:
    """Make the producers' streams wait for the current one. Where one is not known, the host has to wait instead."""
    foreign = (each for each in arrays if not isinstance(each, cupy.ndarray))
    if not (producers := {getattr(each, "__cuda_array_interface__", {}).get("stream") for each in foreign}):
        return
    cuda, current = cupy.cuda, cupy.cuda.get_current_stream()
    if None in producers:
        current.synchronize()
    elif others := producers - {_number_of(cuda, current)}:
        event = cuda.Event(disable_timing=True)
        cuda.runtime.eventRecord(event.ptr, current.ptr)
        for producer in others:
            cuda.runtime.streamWaitEvent(producer, event.ptr)


def wrapped_array(cupy: Any, gpu: int, window: Window) -> Any:
    """Return a CuPy array over a window."""
    start, size = extent(window)
    first = memory_pointer(cupy, gpu, start, size, window.owner) + (window.address - start)
    return cupy.ndarray(window.shape, window.dtype, first, window.strides)


def memory_pointer(cupy: Any, gpu: int, address: int, size: int, owner: object) -> Any:
    """Return CuPy's pointer to memory that `owner` keeps alive."""
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, gpu), 0)


def _tells_stream(description: Mapping[str, Any]) -> bool:
    """Return whether a CUDA array interface says what work is pending.

    From version 3 on, one without a stream says that there is none. Before, it says nothing.
    """
    return description.get("stream") is not None or description.get("version", 0) >= 3


def _number_of(cuda: Any, stream: Any) -> int:
    """Return a stream's number in the CUDA array interface."""
    return int(stream.ptr or cuda.runtime.streamLegacy)


def _follow(cuda: Any, description: Mapping[str, Any]) -> None:
    """Make the current stream wait for an array's producer. `cupy.asarray` would make the host wait too."""
    current, producer = cuda.get_current_stream(), description.get("stream")
    if not _tells_stream(description):
        cuda.runtime.deviceSynchronize()
    elif producer is not None and producer != _number_of(cuda, current):
        event = cuda.Event(disable_timing=True)
        cuda.runtime.eventRecord(event.ptr, producer)
        current.wait_event(event)


def _check_address(runtime: Any, gpu: int, address: int) -> None:
    """Raise ValueError unless the current GPU can reach the address."""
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
