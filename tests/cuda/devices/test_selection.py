"""Which device is chosen, and what is said when there is none."""

import sys

import numpy as np
import pytest

import sdfgjit
from sdfgjit import DeviceUnavailable
from sdfgjit_cuda.devices import current_device, nvrtc, selection
from sdfgjit_cuda.devices.emulator.device import Emulator
from sdfgjit_cuda.devices.gpu import gpu_chooser


@pytest.fixture(autouse=True)
def no_earlier_choice(monkeypatch):
    monkeypatch.delenv("SDFGJIT_CUDA_EMULATE", raising=False)
    monkeypatch.setattr(selection, "_chooser", selection._chooser.__wrapped__)


def test_the_emulator_is_chosen_by_the_environment_and_needs_no_cupy(emulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    assert current_device() is emulator


def test_missing_cupy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceUnavailable, match=r"CuPy, which is not installed\nRemedy: .*sdfgjit\[cuda\].*EMULATE=1"):
        current_device()


def test_the_real_cupy_finds_no_driver():
    if pytest.importorskip("cupy").cuda.runtime.driverGetVersion():
        pytest.skip("this machine has a driver")
    with pytest.raises(DeviceUnavailable, match=r"no driver is installed\nRemedy: .*SDFGJIT_CUDA_EMULATE=1"):
        current_device()


@pytest.mark.parametrize(
    ("state", "visible", "message"),
    [
        ({"status": 35, "driver_version": 12040}, None, "driver supports CUDA 12.4, which is too old"),
        ({"status": 100}, None, "the driver finds none\n"),
        ({"capabilities": []}, None, "the driver finds none\n"),
        ({"status": 100}, "", "finds none with CUDA_VISIBLE_DEVICES=''"),
        ({"status": 803}, None, "CUDA cannot start: status 803"),
        ({"capabilities": ["61"]}, None, "GPU 0 is sm_61, and NVRTC .* only for sm_80, sm_90"),
    ],
)
def test_an_unusable_gpu_is_explained(fake, monkeypatch, state, visible, message):
    vars(fake.machine).update(state)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(DeviceUnavailable, match=message):
        current_device()


def test_missing_nvrtc_is_named(monkeypatch):
    def fail():
        raise RuntimeError("no libnvrtc.so")

    monkeypatch.setattr(pytest.importorskip("cupy").cuda.nvrtc, "getVersion", fail)
    with pytest.raises(DeviceUnavailable, match="needs NVRTC, which cannot be loaded: no libnvrtc"):
        nvrtc._bindings.__wrapped__()


def test_each_gpu_is_one_device_with_its_own_architecture(fake):
    choose = gpu_chooser()
    first = choose()
    fake.machine.gpu = 1
    second = choose()
    second.build("", [])
    assert (first.architecture, second.architecture) == ("sm_90-nvrtc-0.1", "sm_80-nvrtc-0.1")
    assert fake.machine.compiled_for == ["sm_80"]
    fake.machine.gpu = 0
    assert choose() is first


def test_a_program_is_loaded_once_on_each_device_that_it_is_called_on(monkeypatch):
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    first, second, loaded = Emulator(), Emulator(), []
    load = Emulator.load
    monkeypatch.setattr(Emulator, "load", lambda device, binary: loaded.append(device) or load(device, binary))
    double = sdfgjit.jit(lambda a: 2 * a, target="cuda", strict=True)
    for device in (first, second, first, second):
        monkeypatch.setattr("sdfgjit_cuda.devices.emulator.device._emulator", device)
        assert double(np.arange(3.0)).tolist() == [0, 2, 4]
    assert loaded == [first, second] and len(double.signatures) == 1
