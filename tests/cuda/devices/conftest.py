from functools import partial

import pytest

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_cuda.devices.emulator.device import the_emulator
from sdfgjit_cuda.devices.gpu import gpu_chooser
from tests.cuda.devices import fake_cupy, kernels


@pytest.fixture
def emulator():
    try:
        device = the_emulator()
    except DeviceUnavailable as error:
        pytest.skip(str(error))
    before = device.order
    yield device
    device.order = before


@pytest.fixture
def fake(emulator, monkeypatch):
    return fake_cupy.install(monkeypatch)


@pytest.fixture(params=["forward", "reverse", "fake", "gpu"])
def device(request):
    """The emulator in both orders, `Gpu` over a fake CuPy, and a real GPU if there is one."""
    if request.param == "gpu":
        if not pytest.importorskip("cupy").is_available():
            pytest.skip("needs a GPU")
        return gpu_chooser()()
    if request.param == "fake":
        request.getfixturevalue("fake")
        return gpu_chooser()()
    emulator = request.getfixturevalue("emulator")
    emulator.order = request.param
    return emulator


@pytest.fixture
def module(device, binaries):
    if device.architecture not in binaries:
        binaries[device.architecture] = device.build(kernels.SOURCE, kernels.kernel_names(kernels.SOURCE))
    return device.load(binaries[device.architecture])


@pytest.fixture(scope="session")
def binaries():
    return {}


@pytest.fixture
def run(device, module):
    return partial(kernels.run, device, module)
