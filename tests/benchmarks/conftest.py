import pytest

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_cuda.devices import current_device, nvrtc


@pytest.fixture
def emulator(monkeypatch):
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    try:
        nvrtc.version()
        return current_device()
    except DeviceUnavailable as error:
        pytest.skip(str(error))
