import pytest

from tests.cuda.running import Cuda, has_gpu


@pytest.fixture(params=["emulator", "gpu"])
def cuda(request, monkeypatch):
    if request.param == "gpu" and not has_gpu():
        pytest.skip("needs a GPU")
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", str(int(request.param == "emulator")))
    return Cuda(monkeypatch)
