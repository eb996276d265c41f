"""A call is ordered both ways with the library that its arrays come from. CuPy is a fake here."""

import functools

import numpy as np
import pytest

import sdfgjit
from sdfgjit_cuda import backend
from sdfgjit_cuda.devices.gpu import gpu_chooser
from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.runtime import program


class Foreign:
    """An array of a library that works on a stream of its own."""

    def __init__(self, fake, device):
        self.fake, self.stream, self.memory = fake, fake.cuda.Stream(non_blocking=True), device.allocate(8)
        self.array = device.array(Window(self.memory, self.memory.ptr, np.dtype(float), (1,), (8,)))
        fake.machine.emulator.upload(self.memory.ptr, np.zeros(8, np.uint8))

    def fill(self, value):
        content = np.full(1, value, float).view(np.uint8)
        self.stream.submit(lambda: self.fake.machine.emulator.upload(self.memory.ptr, content))

    def read(self):
        with self.stream:
            return self.array.get().item()


class Version2(Foreign):
    @property
    def __cuda_array_interface__(self):
        return {"shape": (1,), "typestr": "<f8", "data": (self.memory.ptr, False), "version": 2}


class Version3(Foreign):
    @property
    def __cuda_array_interface__(self):
        return Version2.__cuda_array_interface__.fget(self) | {"version": 3, "stream": self.stream.ptr}


class DLPack(Foreign):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **_):
        runtime, event = self.fake.cuda.runtime, self.fake.cuda.Event()
        runtime.eventRecord(event.ptr, self.stream.ptr)
        runtime.streamWaitEvent(stream, event.ptr)
        return self.array


class LikeJaxAndPyTorch(Version2, DLPack):
    pass


@pytest.fixture(params=[Version2, Version3, DLPack, LikeJaxAndPyTorch])
def array(request, fake, monkeypatch):
    device = gpu_chooser()()
    for module in (backend, program):
        monkeypatch.setattr(module, "current_device", lambda: device)
    return request.param(fake, device)


for_cuda = sdfgjit.jit(target="cuda", strict=True, cache=False)


def test_a_call_follows_the_producer_and_the_producer_follows_it(fake, array):
    @for_cuda
    def increment(a):
        a += 1

    array.fill(2)
    increment(array)
    assert type(array) is not Version3 or fake.machine.waits == 0
    assert array.read() == 3


def test_a_callback_may_use_the_producers_stream(array):
    seen = []

    @functools.lru_cache(0)  # So that it is not followed.
    def replace():
        seen.append(array.read())
        array.fill(10)

    @for_cuda
    def twice(a):
        for _ in range(2):
            a += 1
            replace()
        a += 1

    twice(array)
    assert seen == [1, 11] and array.read() == 11
