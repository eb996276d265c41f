"""Stand-ins for a GPU, its peers and NPBench. The jobs' processes import this too."""

import json

import numpy as np

from benchmarks.harness.devices import Gpu, GpuProperties, Host
from benchmarks.harness.frameworks import Cupy, Peer, gpu_frameworks
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.interface import Window


class EmulatedGpu(Gpu):
    def properties(self):
        return GpuProperties("Emulator", 1 << 30, 1 << 10)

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


class HostAsGpu(Host):
    is_gpu = True


class HostCupy(Peer):
    """Runs CuPy's ports, which in these tests are plain NumPy."""

    def ports(self, case):
        return case.peer_ports["cupy"]


class SmallWarmUpCupy(HostCupy):
    warms_up_small = Cupy.warms_up_small


class PeerWithoutCuda(Peer):
    def start(self):
        raise RuntimeError("no backend")


class AbsentPeer(Peer):
    package = "no_such_package"


def stand_in_frameworks(gpu):
    device = HostAsGpu()
    peers = SmallWarmUpCupy("cupy", device), PeerWithoutCuda("jax-cuda", device), AbsentPeer("absent", device)
    return [gpu_frameworks(gpu)[0], *peers]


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
