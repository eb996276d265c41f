import pytest

from sdfgjit_cuda.devices import current_device
from tests.cuda.races import watch_races
from tests.cuda.running import Cuda, has_gpu


@pytest.fixture(params=["emulator", "gpu"])
def cuda(request, monkeypatch):
    if request.param == "gpu" and not has_gpu():
        pytest.skip("needs a GPU")
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", str(int(request.param == "emulator")))
    if request.param == "emulator":
        watch_races(monkeypatch, current_device())
    return Cuda(monkeypatch)
