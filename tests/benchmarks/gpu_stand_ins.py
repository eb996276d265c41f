"""What the GPU benchmark runs on in tests. The jobs' processes import it too."""

import json

import numpy as np

from benchmarks.frameworks import Peer
from benchmarks.gpu.arrays import Hardware
from benchmarks.gpu.contenders import OURS, Contender, contenders
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.interface import Window


class EmulatedGpu:
    def describe(self):
        return Hardware("Emulator", 1 << 30, 1 << 10)

    def put(self, array):
        device, array = current_device(), np.array(array, order="C")
        memory = device.allocate(array.nbytes)
        device.upload(memory.ptr, array.reshape(-1).view(np.uint8))
        return device.array(Window(memory, memory.ptr, array.dtype, array.shape, array.strides))

    def duplicate(self, array):
        return self.put(array.get())

    def fetch(self, value):
        return value.get() if hasattr(value, "get") else np.asarray(value)

    def copy_bytes(self, target, source):
        current_device().upload(current_device().window(target).address, source.get())

    def synchronize(self):
        """The emulator does its work at once."""

    def stop_pooling(self):
        """It has no pool."""


class HostArrays:
    put = duplicate = staticmethod(np.copy)
    fetch = staticmethod(np.asarray)

    def synchronize(self):
        pass


class HostPeer(Peer):
    def __init__(self, name, package="numpy"):
        super().__init__(name)
        self.package = package


class PeerWithoutCuda(HostPeer):
    def start(self):
        raise RuntimeError("no backend")


def stand_ins(gpu):
    return {
        OURS: contenders(gpu)[OURS],
        "cupy": Contender(HostPeer("cupy"), HostArrays(), warms_up_small=True),
        "jax": Contender(PeerWithoutCuda("jax"), HostArrays()),
        "absent": Contender(HostPeer("absent", "no_such_package"), HostArrays()),
    }


def write_suite(root, **kernels):
    """A suite in NPBench's layout. Each source defines `kernel(a)`, and is its own port for CuPy."""
    folder = root / "npbench" / "benchmarks" / "toys"
    folder.mkdir(parents=True)
    (root / "bench_info").mkdir()
    for name, source in kernels.items():
        (folder / f"{name}.py").write_text("import numpy as np\ndef initialize(N): return np.arange(float(N))")
        for suffix in ("numpy", "cupy"):
            (folder / f"{name}_{suffix}.py").write_text(f"import numpy as np\n{source}")
        info = {
            "relative_path": "toys",
            "module_name": name,
            "func_name": "kernel",
            "parameters": {"S": {"N": 1000}, "L": {"N": 2000}},
            "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["a"]},
            "input_args": ["a"],
            "output_args": ["a"],
        }
        (root / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": info}))
    return root
