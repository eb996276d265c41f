"""Allocations, copies and arrays on every device."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sdfgjit_cuda.devices.interface import Window
from tests.cuda.devices.kernels import get, put

FLOAT = np.dtype(np.float64)
GRID = np.arange(24.0).reshape(4, 6)
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "mixed": lambda x: x[1:, 4:0:-1],
    "broadcast": lambda x: np.broadcast_to(x[2], (3, 6)),
    "scalar": lambda x: x[2, 3, ...],
    "empty": lambda x: x[:0],
}


def window_of(memory, view):
    return Window(memory, memory.ptr + view.ctypes.data - GRID.ctypes.data, FLOAT, view.shape, view.strides)


def foreign(memory, **description):
    description = {"shape": (4, 6), "typestr": "<f8", "data": (memory.ptr, False), "version": 3, **description}
    return SimpleNamespace(__cuda_array_interface__=description, memory=memory)


def test_allocations_are_aligned_and_apart(device):
    memories = [put(device, np.full(size, size, np.uint8)) for size in (0, 1, 3, 255)]
    assert [memory.ptr % 256 for memory in memories] == [0] * 4
    for memory, size in zip(memories, (0, 1, 3, 255), strict=True):
        assert get(device, memory, size, np.uint8).tolist() == [size] * size


def test_an_impossible_allocation_raises(device):
    for size in (2**50, 2**64 - 1, 2**70):
        with pytest.raises(MemoryError):
            device.allocate(size)
    with pytest.raises(ValueError, match="-1 bytes"):
        device.allocate(-1)


def test_the_source_of_an_upload_may_change_at_once(device):
    memory, source = put(device, np.zeros(8, np.uint8)), np.array([1, 2, 3], np.uint8)
    device.upload(memory.ptr + 2, source)
    source[:] = 9
    assert get(device, memory, 8, np.uint8).tolist() == [0, 0, 1, 2, 3, 0, 0, 0]


def test_a_copy_takes_only_contiguous_bytes(device):
    memory = device.allocate(64)
    for wrong in (np.zeros(2), np.zeros(8, np.uint8)[::2], b"12"):
        with pytest.raises(TypeError, match="contiguous NumPy array"):
            device.upload(memory.ptr, wrong)
    with pytest.raises(ValueError, match="read-only"):
        device.download(np.frombuffer(b"12", np.uint8), memory.ptr)


@pytest.mark.parametrize("view", VIEWS)
def test_an_array_shows_its_window_without_a_copy(device, view):
    memory, view = put(device, GRID), VIEWS[view](GRID)
    array = device.array(window := window_of(memory, view))
    device.upload(memory.ptr, (-GRID).view(np.uint8))
    assert_array_equal(array.get(), -view, strict=True)
    if view.size:
        assert device.window(array)[1:] == window[1:]


def test_arrays_and_windows_keep_their_memory_alive(device):
    memory = put(device, GRID)
    reference, window = weakref.ref(memory), device.window(device.array(window_of(memory, GRID)))
    del memory
    others = [put(device, np.zeros_like(GRID)) for _ in range(2)]
    assert window.address not in [other.ptr for other in others]
    assert_array_equal(device.array(window).get(), GRID)
    del window
    assert reference() is None


def test_the_array_interface_defaults_to_c_order(device):
    array = foreign(put(device, GRID), strides=None)
    assert device.window(array) == Window(array, array.memory.ptr, FLOAT, (4, 6), (48, 8))


def test_an_empty_array_may_have_no_address(device):
    window = device.window(foreign(SimpleNamespace(ptr=0), shape=(0, 6)))
    assert device.array(window).get().shape == (0, 6)


def test_what_is_no_plain_device_array_is_refused(device):
    for host in (GRID, [1.0]):
        with pytest.raises(TypeError, match="CUDA array interface"):
            device.window(host)
    with pytest.raises(ValueError, match="not device memory"):
        device.window(foreign(SimpleNamespace(ptr=GRID.ctypes.data)))
    with pytest.raises(ValueError, match="masked"):
        device.window(foreign(put(device, GRID), mask=object()))
