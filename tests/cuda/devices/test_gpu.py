"""What `Gpu` has to do beyond the emulator: streams, several GPUs and shared handles. CuPy is a fake here."""

from types import SimpleNamespace

import numpy as np
import pytest

from sdfgjit import DeviceUnavailable
from sdfgjit_cuda.devices.gpu import gpu_chooser
from sdfgjit_cuda.devices.interface import Pointer, Window
from tests.cuda.devices.kernels import get, put


@pytest.fixture
def device(fake):
    return gpu_chooser()()


def device_array(device, value):
    memory = put(device, np.array([value]))
    return device.array(Window(memory, memory.ptr, np.dtype(float), (1,), (8,)))


def through_interface(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, array=array)


def through_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def test_all_work_goes_to_the_current_stream_and_only_a_download_waits(fake, device, module):
    affine = module.kernel("affine", "ppqdd")
    with fake.cuda.Stream(non_blocking=True) as stream:
        x, info = put(device, np.array([3.0])), device.allocate(4)
        affine(1, 1, 1, x.ptr, x.ptr, 1, 1.0, 1.0)
        device.begin_capture()
        affine(1, 1, 1, x.ptr, x.ptr, 1, 2.0, 0.0)
        device.end_capture(2)
        device.routine("dpotrf", ("L", 1, Pointer(x.ptr), 1, Pointer(info.ptr)))
        assert [number for number, queue in fake.machine.queues.items() if queue] == [stream.ptr]
        assert fake.machine.waits == 0
        assert get(device, x, 1) == 4


@pytest.mark.parametrize(("size", "uploads"), [(1, 600), (50_000, 5), (200_000, 2)])
def test_the_source_may_change_after_an_upload(device, size, uploads):
    source, memories = np.zeros(size), []
    for _ in range(uploads):
        memories.append(put(device, source))
        source += 1
    assert all((get(device, memory, size) == k).all() for k, memory in enumerate(memories))


def test_an_allocator_without_a_pool_raises_memory_error(fake, device):
    fake.machine.has_pool = False
    with pytest.raises(MemoryError, match="GPU 0 has no room"):
        device.allocate(2**40)


def test_memory_returns_to_the_pool_after_a_capture(device):
    device.begin_capture()
    address = device.allocate(8).ptr
    assert (other := device.allocate(8)).ptr != address
    device.end_capture(1)
    assert device.allocate(8).ptr == address != other.ptr


def test_a_failed_capture_is_over(fake, device, monkeypatch):
    def fail(stream):
        raise fake.cuda.runtime.CUDARuntimeError(901)

    monkeypatch.setattr(fake.cuda.Stream, "end_capture", fail)
    device.begin_capture()
    with pytest.raises(RuntimeError, match="901"):
        device.end_capture(1)
    assert get(device, put(device, np.ones(1)), 1) == 1


@pytest.mark.parametrize("default_produces", [False, True])
def test_work_follows_the_stream_of_the_array_interface(fake, device, default_produces):
    with fake.cuda.Stream(null=default_produces):
        array = through_interface(device_array(device, 5.0))
    with fake.cuda.Stream(null=not default_produces):
        window = device.window(array)
        assert fake.machine.waits == 0
        assert device.array(window).get() == 5


def test_dlpack_gives_a_window_that_owns_the_import(device):
    array = device_array(device, 5.0)
    assert device.window(through_dlpack(array)) == Window(array, array.data.ptr, np.dtype(float), (1,), (8,))


@pytest.mark.parametrize("exported", [lambda array: array, through_interface, through_dlpack])
def test_an_array_on_another_gpu_is_refused(fake, device, exported):
    fake.machine.gpu = 1
    array = exported(device_array(gpu_chooser()(), 5.0))
    fake.machine.gpu = 0
    with pytest.raises(ValueError, match=r"on GPU 1, but the current GPU is 0\nRemedy: .*cupy.cuda.Device\(1\)"):
        device.window(array)


def test_the_modes_of_the_shared_handle_are_overridden_and_restored(fake, device):
    cublas = fake.cuda.cublas
    cublas.pointer_mode, cublas.math_mode = 1, 3
    x, y = put(device, np.ones(1)), put(device, np.ones(1))
    device.routine("daxpy", (1, 2.0, Pointer(x.ptr), 1, Pointer(y.ptr), 1))
    assert get(device, y, 1) == 3
    assert (cublas.pointer_mode, cublas.math_mode) == (1, 3)


def test_a_missing_library_is_named(fake, device):
    class WithoutLibraries:
        def __getattr__(self, name):
            raise ImportError(f"no lib{name}.so")

    fake.cuda = WithoutLibraries()
    with pytest.raises(DeviceUnavailable, match="needs cuBLAS, which cannot be loaded: no libcublas"):
        device.routine("daxpy", (0, 1.0, Pointer(0), 1, Pointer(0), 1))
    with pytest.raises(DeviceUnavailable, match="needs cuSOLVER"):
        device.routine("dpotrf", ("L", 0, Pointer(0), 1, Pointer(0)))
