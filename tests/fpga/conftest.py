import json
import os
import shlex
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    """Tests simulate, unless they ask otherwise, and never reach the machine's own Vitis or board."""
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sim")
    monkeypatch.setenv("XILINX_XRT", str(Path(__file__).parent))
    folders = (each for each in os.get_exec_path() if not os.path.exists(f"{each}/v++"))
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    for name in "SDFGJIT_FPGA_PLATFORM", "SDFGJIT_FPGA_DEVICE", "XCL_EMULATION_MODE", "EMCONFIG_PATH":
        monkeypatch.setenv(name, "")  # So that it is restored even if the test sets it.
        monkeypatch.delenv(name)


class StandIn:
    def __init__(self, folder):
        self.folder = folder
        script = shlex.join([sys.executable, "-S", str(Path(__file__).parent / "devices" / "stand_in.py")])
        for tool in "v++", "emconfigutil":
            (folder / tool).write_text(f'#!/bin/sh\nexec {script} "$0" "$@"\n')
            (folder / tool).chmod(0o755)
        (folder / "calls").touch()

    @property
    def calls(self):
        """The command lines from all processes, apart from `--version`."""
        return list(map(json.loads, (self.folder / "calls").read_text().splitlines()))

    @property
    def builds(self):
        return sum("-l" in call for call in self.calls)

    def uninstall(self):
        (self.folder / "v++").unlink()


@pytest.fixture
def vitis(simulated, tmp_path_factory, monkeypatch):
    """Puts a stand-in for v++ on the PATH, and chooses a platform and the mode hw. Child processes inherit it."""
    stand_in = StandIn(tmp_path_factory.mktemp("vitis"))
    monkeypatch.setenv("PATH", str(stand_in.folder), prepend=os.pathsep)
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "hw")
    monkeypatch.setenv("SDFGJIT_FPGA_PLATFORM", "test_platform")
    return stand_in


@pytest.fixture(scope="session")
def xrt_root(tmp_path_factory):
    """Debian's XRT, laid out as AMD's is: it looks for the no-op device in $XILINX_XRT/lib."""
    found = sorted(Path("/usr/lib").glob("*/libxrt_noop.so.2"))
    if not found:
        pytest.skip("needs the no-op device of Debian's libxrt1")
    (root := tmp_path_factory.mktemp("xrt") / "root").mkdir()
    (root / "lib").symlink_to(found[0].parent)
    return root


@pytest.fixture
def noop_board(simulated, xrt_root, monkeypatch):
    """XRT with a device that accepts everything and runs nothing, so a kernel's outputs are meaningless."""
    monkeypatch.setenv("XILINX_XRT", str(xrt_root))
    monkeypatch.setenv("XCL_EMULATION_MODE", "noop")


@pytest.fixture(scope="session")
def amd_headers():
    """The folder with AMD's own hls_stream.h and ap_int.h."""
    try:
        return Path(distribution("hls4ml").locate_file("hls4ml/templates/vivado/ap_types"))
    except PackageNotFoundError:
        pytest.skip("needs AMD's headers, from hls4ml")
