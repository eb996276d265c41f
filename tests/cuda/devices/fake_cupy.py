"""The part of CuPy 14 that `Gpu` uses, on top of the emulator.

Work runs only when the host waits for it and the pool reuses memory at once, so a missing wait or reference gives a
wrong result. Its binaries are the emulator's.
"""

import ctypes
import itertools
import sys
from collections import defaultdict, deque
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from sdfgjit.cxx.host.compiler import load_library
from sdfgjit_cuda.devices import nvrtc
from sdfgjit_cuda.devices.emulator.device import the_emulator
from tests.cuda.devices.fake_libraries import Cublas, Cusolver
from tests.cuda.devices.kernels import emulated_binary

machine = None


def install(monkeypatch):
    """Returns the module, whose attribute `machine` is the state that a test may read and set."""
    global machine
    machine = Machine()
    cuda = SimpleNamespace(runtime=Runtime(), driver=Driver(), cublas=Cublas(machine), cusolver=Cusolver(machine))
    cuda.device = SimpleNamespace(get_cublas_handle=lambda: Cublas.handle, get_cusolver_handle=lambda: Cusolver.handle)
    for member in (Device, Stream, Event, UnownedMemory, MemoryPointer, alloc, get_current_stream):
        setattr(cuda, member.__name__, member)
    cupy = SimpleNamespace(cuda=cuda, RawModule=RawModule, ndarray=ndarray, from_dlpack=from_dlpack, machine=machine)

    def compile_cubin(source, architecture):
        machine.compiled_for.append(architecture)
        return nvrtc.Compiled(emulated_binary(source), {})

    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(nvrtc, "compile_cubin", compile_cubin)
    monkeypatch.setattr(nvrtc, "version", lambda: (0, 1))
    monkeypatch.setattr(nvrtc, "architectures", lambda: ["sm_80", "sm_90"])
    return cupy


class Machine:
    def __init__(self):
        self.emulator = the_emulator()
        self.capabilities, self.gpu = ["90", "80"], 0
        self.driver_version, self.status = 13000, 0
        self.numbers, self.events = itertools.count(100), {}
        self.blocks, self.free = [], defaultdict(list)
        self.has_pool, self.compiled_for, self.waits = True, [], 0
        self.queues = defaultdict(deque)
        self.current = None

    @property
    def stream(self):
        self.current = self.current or Stream(null=True)
        return self.current

    def run(self, stream, done=lambda: False):
        queue = self.queues[0 if stream == Runtime.streamLegacy else stream]
        while queue and not done():
            queue.popleft()()


class StatusError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class Runtime:
    CUDARuntimeError = type("CUDARuntimeError", (StatusError,), {})
    streamLegacy, streamCaptureModeRelaxed = 1, 2
    memoryTypeUnregistered, memoryTypeHost, memoryTypeDevice = 0, 1, 2

    def driverGetVersion(self):
        return machine.driver_version

    def getDeviceCount(self):
        if machine.status:
            raise self.CUDARuntimeError(machine.status)
        return len(machine.capabilities)

    def getDevice(self):
        return machine.gpu

    def pointerGetAttributes(self, ptr):
        for block, size, gpu in machine.blocks:
            if 0 <= ptr - block.ptr < size:
                return SimpleNamespace(type=self.memoryTypeDevice, device=gpu)
        return SimpleNamespace(type=self.memoryTypeUnregistered, device=-2)

    def eventRecord(self, event, stream):
        reached = []
        machine.queues[0 if stream == self.streamLegacy else stream].append(partial(reached.append, True))
        machine.events[event] = partial(machine.run, stream, lambda: reached)

    def streamWaitEvent(self, stream, event, flags=0):
        machine.queues[0 if stream == self.streamLegacy else stream].append(machine.events[event])

    def deviceSynchronize(self):
        machine.waits += 1
        for stream in list(machine.queues):
            machine.run(stream)

    def memsetAsync(self, ptr, value, size, stream):
        machine.queues[stream].append(partial(machine.emulator.upload, ptr, np.full(size, value, np.uint8)))


class Driver:
    CUDADriverError = type("CUDADriverError", (StatusError,), {})
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0

    def funcGetAttribute(self, attribute, f):
        return {self.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: f.most_threads}[attribute]


class Device:
    def __init__(self, device=None):
        self.compute_capability = machine.capabilities[device]


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.ptr = next(machine.numbers)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else next(machine.numbers)
        self.non_blocking, self.recorded = non_blocking, None

    def __enter__(self):
        self.previous, machine.current = machine.stream, self
        return self

    def __exit__(self, *args):
        machine.current = self.previous

    def submit(self, work):
        (machine.queues[self.ptr] if self.recorded is None else self.recorded).append(work)

    def synchronize(self):
        machine.waits += 1
        machine.run(self.ptr)

    def wait_event(self, event):
        self.submit(machine.events[event.ptr])

    def begin_capture(self, mode=None):
        assert self.non_blocking, "the capture would lock other threads out of the default stream"
        assert mode in (None, Runtime.streamCaptureModeRelaxed), "the pool could not grow"
        self.recorded = []

    def end_capture(self):
        graph, self.recorded = Graph(self.recorded), None
        return graph


def get_current_stream(device_id=-1):
    return machine.stream


class Graph:
    def __init__(self, recorded):
        self.recorded = recorded

    def launch(self, stream=None):
        for work in self.recorded:
            (stream or machine.stream).submit(work)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


class PooledMemory:
    def __init__(self, size):
        self.free, self.device_id = machine.free[machine.gpu, machine.stream.ptr, size], machine.gpu
        if not self.free:
            machine.blocks.append((block := machine.emulator.allocate(size), size, machine.gpu))
            self.free.append(block.ptr)
        self.ptr = self.free.pop()

    def __del__(self):
        self.free.append(self.ptr)


def alloc(size):
    if size > 2**30:
        raise MemoryError("Out of memory") if machine.has_pool else Runtime.CUDARuntimeError(2)
    return MemoryPointer(PooledMemory(size) if size else UnownedMemory(0, 0, None, machine.gpu), 0)


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_ubyte * size).from_address(address), np.uint8)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def copy_from_host_async(self, mem, size, stream=None):
        (stream or machine.stream).submit(partial(machine.emulator.upload, self.ptr, host_bytes(mem, size)))

    def copy_to_host_async(self, mem, size, stream=None):
        if size:
            (stream or machine.stream).submit(partial(machine.emulator.download, host_bytes(mem, size), self.ptr))


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        self.shape, self.dtype, self.data, self.strides = shape, np.dtype(dtype), memptr, strides

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {**layout, "data": (self.data.ptr, False), "stream": machine.stream.ptr or 1, "version": 3}

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self

    def get(self):
        machine.stream.synchronize()
        return machine.emulator.array(machine.emulator.window(self)).get()


def from_dlpack(array, *, device=None, copy=None):
    return array.__dlpack__(stream=machine.stream.ptr or 1, max_version=(1, 0), copy=copy)


class RawModule:
    def __init__(self, *, code=None, path=None):
        assert code is None, "CuPy would compile it with denormals flushed"
        assert isinstance(path, str)
        self.path = path

    @property
    def module(self):
        return Module(Path(self.path).read_bytes())


class Module:
    def __init__(self, binary):
        self.module, self.library = machine.emulator.load(binary), load_library(binary)

    def get_function(self, name):
        if not hasattr(self.library, f"emulated_{name}"):
            raise Driver.CUDADriverError(500)
        signature = ctypes.c_char_p.in_dll(self.library, f"emulated_{name}").value.decode()
        return Function(self.module.kernel(name, signature), ctypes.c_int.in_dll(self.library, f"bound_{name}").value)


class Function:
    def __init__(self, launch, bound):
        self.launch, self.ptr = launch, SimpleNamespace(most_threads=bound or 1024)

    def __call__(self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False):
        (blocks,), (x, y) = grid, block
        if any(isinstance(argument, int) and not -(2**63) <= argument < 2**64 for argument in args):
            raise OverflowError("Python int too large to convert to C long")
        (stream or machine.stream).submit(partial(self.launch, max(blocks, 1), max(x, 1), max(y, 1), *args))
