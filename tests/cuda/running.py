"""Runs a function on the current device, compares it with NumPy, and counts what the device was asked to do."""

from collections import Counter
from functools import cache
from importlib.util import find_spec

import numpy as np

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit_cuda.devices import current_device, nvrtc
from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.runtime.operations import Launch
from tests.agreement import assert_same, observe


@cache
def has_gpu():
    return bool(find_spec("cupy")) and __import__("cupy").is_available()


def floats(*shapes, dtype=np.float64):
    return lambda rng: tuple(rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes)


def integers(*shapes, dtype=np.int64):
    return lambda rng: tuple(rng.integers(-9, 10, shape).astype(dtype) for shape in shapes)


class Cuda:
    """`counts`, `kernels`, `uploaded` and `downloaded` are those of the latest call that `agree` has made."""

    def __init__(self, monkeypatch):
        self.device, self.counts, self._positions = current_device(), Counter(), []
        self.uploaded, self.downloaded, self._monkeypatch = [], [], monkeypatch
        self._spy(self.device, "upload", lambda address, source: self.uploaded.append(source.size))
        self._spy(self.device, "download", lambda target, address: self.downloaded.append(target.size))
        self._spy(self.device, "routine", lambda name, arguments: self.counts.update([name]))
        self._spy(self.device, "end_capture", lambda replays: self.counts.update(replays=replays))
        self._spy(Launch, "__call__", self._launched)

    def agree(self, function, *makers, rtol=0.0, **options):
        """Under emulation, in both orders of the threads. The kernels must also compile for a real GPU."""
        compiled = sdfgjit.jit(function, target="cuda", strict=True, **options)
        for make in makers:
            expected = observe(function, make)
            for order in ("forward", "reverse") if hasattr(self.device, "order") else (None,):
                if order:
                    self._monkeypatch.setattr(self.device, "order", order)
                self.reset()
                assert_same(expected, observe(compiled, make), rtol)
        if expected["error"] is None:
            arguments = make(np.random.default_rng(0))
            self._sdfg = compiled.to_sdfg(*arguments)
            self.check_cubin(compiled.generate_code(*arguments)["kernels.cu"])
        return compiled

    def check_cubin(self, source):
        if find_spec("cupy"):
            usage = nvrtc.compile_cubin(source, "sm_90").usage
            assert not {name for name, each in usage.items() if each.spilled_bytes}

    def reset(self):
        for record in (self.counts, self._positions, self.uploaded, self.downloaded):
            record.clear()

    @property
    def kernels(self):
        defined = list(dict.fromkeys(node for node in walk(self._sdfg.bodies) if type(node).__name__ == "Kernel"))
        return [defined[position] for position in self._positions]

    @property
    def features(self):
        """The kinds of node in the kernels that were launched, and "shared" if one has a tile."""
        nodes = list(walk(self.kernels))
        tiles = any(("memory", "shared") in getattr(getattr(node, "data", None), "location", ()) for node in nodes)
        return {type(node).__name__ for node in nodes} | ({"shared"} if tiles else set())

    def array(self, host):
        """A copy on the device."""
        host = np.ascontiguousarray(host)
        memory = self.device.allocate(host.nbytes + 8)
        self.device.upload(memory.ptr, host.reshape(-1).view(np.uint8))
        return self.device.array(Window(memory, memory.ptr, host.dtype, host.shape, host.strides))

    def _launched(self, launch, groups, *arguments):
        if groups > 0:
            self.counts["launches"] += 1
            self._positions.append(launch.position)

    def _spy(self, owner, name, note):
        original = getattr(owner, name)

        def spied(*arguments):
            note(*arguments)
            return original(*arguments)

        self._monkeypatch.setattr(owner, name, spied)
