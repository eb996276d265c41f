import subprocess

import numpy as np
import pytest

from sdfgjit.__main__ import main
from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga import devices
from sdfgjit_fpga.devices.bitstreams import Bitstreams
from sdfgjit_fpga.devices.modes import checked_mode
from sdfgjit_fpga.settings import Settings
from tests.fpga.devices.designs import design, launch


def test_simulation_needs_no_tools():
    assert devices.availability() == "simulated on the CPU"
    assert launch(devices.load(design(), Settings(), cache=False), np.arange(8.0), 4).tolist() == list(range(8))


@pytest.mark.parametrize("mode", ["", "hw", "hw_emu"])
def test_the_error_says_what_is_missing_and_how_to_simulate(monkeypatch, mode, capsys):
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", mode)
    with pytest.raises(DeviceUnavailable, match=r"(?s)v\+\+.*XRT.*platform.*SDFGJIT_FPGA_MODE=sim"):
        devices.checked_mode(Settings())
    main([])
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("fpga"))
    assert "XRT" in line and "Remedy" in line


def test_a_bad_mode(monkeypatch):
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sw_emu")
    with pytest.raises(DeviceUnavailable, match="must be sim, hw_emu or hw, not 'sw_emu'"):
        devices.checked_mode(Settings())


def test_a_runtime_means_hardware(noop_board, monkeypatch):
    monkeypatch.delenv("SDFGJIT_FPGA_MODE")
    assert checked_mode(Settings("u250")) == "hw"
    with pytest.raises(DeviceUnavailable, match="no platform is chosen"):
        devices.checked_mode(Settings())


def test_a_machine_without_the_runtime_builds_only_when_asked(vitis, monkeypatch):
    monkeypatch.setattr("sdfgjit_fpga.devices.board._board", None)
    assert devices.availability() == "hw on test_platform; Vitis v2025.1 Build 1, XRT missing"
    with pytest.raises(DeviceUnavailable, match=r"(?s)XRT is not installed.*bitstream is kept.*export"):
        devices.load(design(), Settings(), cache=False)
    assert len(Bitstreams().names()) == 1
    monkeypatch.setenv("XCL_EMULATION_MODE", "hw_emu")
    with pytest.raises(DeviceUnavailable, match="mode hw cannot run in a process where XCL_EMULATION_MODE is 'hw_emu'"):
        devices.load(design(), Settings(), cache=False)
    monkeypatch.delenv("SDFGJIT_FPGA_MODE")
    with pytest.raises(DeviceUnavailable, match="cannot run: the runtime XRT"):
        devices.checked_mode(Settings())


def test_the_macros_suit_amds_header(amd_headers, tmp_path):
    for name, text in design().sources.items():
        (tmp_path / name).write_text(text)
    command = ["c++", "-std=c++14", "-fsyntax-only", f"-I{amd_headers}", tmp_path / "top.cpp"]
    assert (done := subprocess.run(command, capture_output=True, text=True)).returncode == 0, done.stderr
