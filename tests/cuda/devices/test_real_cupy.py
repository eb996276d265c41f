"""Holds the fake to the installed CuPy, and tests with the real one what it can do on this machine."""

import inspect
import re
import weakref
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sdfgjit_cuda.devices.gpu import gpu_chooser
from sdfgjit_cuda.devices.gpu_arrays import gpu_window, wrapped_array
from sdfgjit_cuda.devices.interface import Window
from tests.cuda.devices import fake_cupy
from tests.cuda.devices.fake_libraries import Cublas, Cusolver

cupy = pytest.importorskip("cupy")
needs_gpu = pytest.mark.skipif(not cupy.is_available(), reason="needs a GPU")


def fake_parameters(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "prefix")]


def declared_parameters(text, name):
    """Cython starts a docstring with the declaration."""
    declaration = re.search(rf"(?<!\w){name}\(([^)]*)\)", text)[1]
    names = [part.split("=")[0].split(":")[0].split()[-1] for part in declaration.split(",") if part]
    return [name for name in names if name not in ("self", "*")]


def real_parameters(function):
    try:
        return fake_parameters(function)
    except ValueError:
        return declared_parameters(function.__doc__, function.__name__)


@pytest.mark.parametrize("name", ["runtime", "driver"])
def test_the_fake_has_the_constants_and_functions_of_cuda(name):
    real, members = getattr(cupy.cuda, name), vars(getattr(fake_cupy, name.title()))
    for key, member in members.items():
        if isinstance(member, int) and not key.startswith("_"):
            assert getattr(real, key) == member, key
        elif inspect.isfunction(member):
            assert real_parameters(getattr(real, key)) == fake_parameters(member), key
        elif inspect.isclass(member):
            assert issubclass(getattr(real, key), RuntimeError), key


def test_the_fake_has_the_signatures_of_cupy():
    names = """Device Event Stream Stream.synchronize Stream.wait_event Stream.begin_capture Stream.end_capture
        Graph.launch UnownedMemory MemoryPointer MemoryPointer.copy_from_host_async MemoryPointer.copy_to_host_async
        alloc get_current_stream"""
    pairs = [(attrgetter(name)(cupy.cuda), attrgetter(name)(fake_cupy)) for name in names.split()]
    pairs += [(cupy.from_dlpack, fake_cupy.from_dlpack), (cupy.ndarray._init, fake_cupy.ndarray)]
    pairs += [(cupy.cuda.function.Module.get_function, fake_cupy.Module.get_function)]
    assert [real_parameters(real) for real, _ in pairs] == [fake_parameters(fake) for _, fake in pairs]
    assert inspect.isdatadescriptor(cupy.RawModule.module)
    assert inspect.isdatadescriptor(cupy.cuda.function.Function.ptr)


@pytest.mark.parametrize(
    ("fake_library", "routines"),
    [(Cublas, "gemm syrk gemv axpy"), (Cusolver, "getrf getrf_bufferSize getrs potrf potrf_bufferSize")],
)
def test_the_fake_has_the_signatures_of_the_routines(fake_library, routines):
    # The bindings cannot be imported without NVIDIA's libraries, but their docstrings are in their files.
    (path,) = Path(cupy.cuda.nvrtc.__file__).parent.glob(f"{fake_library.__name__.lower()}.*.so")
    text = path.read_bytes().decode("latin-1")
    for routine in routines.split():
        for prefix in "sdcz":
            assert declared_parameters(text, prefix + routine) == fake_parameters(getattr(fake_library, routine))


@pytest.mark.parametrize(
    ("address", "shape", "strides"),
    [(4128, (3, 2), (-16, 8)), (4096, (), ()), (4096, (5,), (0,)), (0, (0, 2), (16, 8))],
)
def test_a_window_survives_a_real_cupy_array(address, shape, strides):
    """No memory is touched, so this needs no GPU."""
    window = Window(np.zeros(1), address, np.dtype(float), shape, strides)
    owner, layout, array = weakref.ref(window.owner), window[1:], wrapped_array(cupy, 0, window)
    del window
    assert type(array) is cupy.ndarray
    assert gpu_window(cupy, 0, array)[1:] == layout
    assert owner() is not None
    del array
    assert owner() is None


@needs_gpu
@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_an_array_from_another_stream_is_waited_for(protocol):
    device = gpu_chooser()()
    with cupy.cuda.Stream(non_blocking=True) as producer:
        array = cupy.zeros(2**24)
        for _ in range(100):
            array += 1
        exported = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)

    def export(**options):
        with producer:
            return array.__dlpack__(**options)

    if protocol == "dlpack":
        exported = SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__)
    assert device.array(device.window(exported)).min() == 100
