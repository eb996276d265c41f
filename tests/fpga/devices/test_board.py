"""XRT itself, with its no-op device."""

import ctypes
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sdfgjit_fpga import devices
from sdfgjit_fpga.design import Buffer, Design, Number, Port
from sdfgjit_fpga.devices import xrt
from sdfgjit_fpga.devices.errors import KernelError
from sdfgjit_fpga.settings import Settings
from tests.fpga.devices.designs import design, launch
from tests.fpga.devices.xclbin import register_offset

X = np.arange(32.0)
IMPORTS = """
import os, numpy as np
from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga.devices import Settings, load
from tests.fpga.devices.designs import design, launch
"""
pytestmark = pytest.mark.usefixtures("vitis", "noop_board")


def load(design, **options):
    return devices.load(design, Settings(**options), cache=True)


def python(script):
    command = [sys.executable, "-c", IMPORTS + script]
    return subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)


class Watcher:
    """Records the calls, and the registers that XRT would write at each start. `answers` go before XRT's own."""

    def __init__(self):
        self.calls, self.registers, self.answers = [], b"", {}

    def of(self, name):
        return [arguments for called, arguments in self.calls if called == name]

    def read_registers(self, library, run):
        get_packet = library["_ZNK3xrt3run14get_ert_packetEv"]
        get_packet.restype = ctypes.c_void_p
        packet = get_packet((ctypes.c_void_p * 2)(run))  # An xrt::run is a shared pointer to what the handle is.
        words = ctypes.c_uint32.from_address(packet).value >> 12 & 0x7FF
        self.registers = ctypes.string_at(packet + 8, 4 * (words - 1))  # After the header and the mask of units.


@pytest.fixture
def watcher(monkeypatch):
    watcher, call = Watcher(), xrt.Runtime.__call__

    def watched(runtime, purpose, name, *arguments):
        watcher.calls.append((name, arguments))
        if name == "xrtRunStart":
            watcher.read_registers(runtime.library, *arguments)
        result = call(runtime, purpose, name, *arguments)
        return watcher.answers.pop(name)() if name in watcher.answers else result

    monkeypatch.setattr(xrt.Runtime, "__call__", watched)
    return watcher


@pytest.mark.parametrize("spelling", ["float f, double d", "float32 f, float64 d"])
def test_scalars_reach_the_registers(watcher, spelling):
    plain = design("", numbers="nufd")
    sources = {name: text.replace("float f, double d", spelling) for name, text in plain.sources.items()}
    numbers = -(2**62) - 3, 2**64 - 5, np.float32(-0.1), 1e300
    launch(load(replace(plain, sources=sources)), X, *numbers)
    found = [struct.unpack_from(code, watcher.registers, register_offset(i))[0] for i, code in enumerate("qQfd", 2)]
    assert found == list(numbers)


def test_buffers_lie_in_their_ports_banks_and_are_reused(watcher):
    ports = Port("x", "gmem0", 0, 1), Port("y", "gmem1", 1, 0), Port("again", "gmem2", 0, 1)
    loaded = load(design(ports=ports), banks=["DDR[0]", "DDR[1]"])
    for x in X, X, X[:8], np.tile(X, 2):
        launch(loaded, x, 1)
    sizes_and_banks = [(size, group & 0xFFFF) for _, size, _, group in watcher.of("xrtBOAlloc")]
    assert sizes_and_banks == [(256, 1), (256, 0), (512, 1), (512, 0)]
    copies = [(direction, size) for _, direction, size, _ in watcher.of("xrtBOSync")]
    assert copies == [(direction, size) for size in (256, 256, 64, 512) for direction in (0, 1)]
    x, y, again = (value.value for _, _, value in watcher.of("xrtRunSetArg")[-4:-1])
    assert x == again != y


def test_data_comes_back_even_from_a_buffer_without_a_port():
    found = []
    buffers = [
        Buffer(64, lambda memory, i=i: memory.fill(i), lambda memory: found.append(set(memory))) for i in (1, 2, 3)
    ]
    load(design()).run(0, buffers, [0])
    assert found == [{1}, {2}, {3}]


def test_designs_take_turns_on_the_board(watcher, monkeypatch):
    first, second = design(), design(name="second")
    both = load(Design({**first.sources, **second.sources}, first.kernels + second.kernels))
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "hw_emu")
    other = load(design(name="other"))
    watcher.calls.clear()
    for loaded, kernel in (both, 0), (both, 1), (both, 0), (other, 0), (both, 1):
        launch(loaded, X, 1, kernel=kernel)
    assert [name for *_, name in watcher.of("xrtPLKernelOpen")] == [b"top", b"second", b"other", b"second"]
    assert len(watcher.of("xrtDeviceLoadXclbinFile")) == 3


def test_what_xrt_refuses_is_named():
    (kernel,) = (plain := design()).kernels
    loaded = load(replace(plain, kernels=(replace(kernel, numbers=(*kernel.numbers, Number("extra", X.dtype))),)))
    with pytest.raises(KernelError, match="XRT cannot set the argument extra of top"):
        launch(loaded, X, 1, 2.0)


def test_the_board_goes_on_after_a_failure_and_after_an_interrupt(watcher):
    def interrupt():
        raise KeyboardInterrupt

    loaded = load(design())
    watcher.answers["xrtRunState"] = interrupt
    with pytest.raises(KeyboardInterrupt):
        launch(loaded, X, 1)
    watcher.calls.clear()
    launch(loaded, X, 1)
    names = [name for name, _ in watcher.calls]
    assert names.index("xrtRunClose") < names.index("xrtBOSync")
    watcher.answers["xrtRunWaitFor"] = lambda: watcher.answers.update(xrtRunState=lambda: 5) or 5
    watcher.answers["xrtRunState"] = lambda: 3
    with pytest.raises(KernelError, match=r"top has ended in XRT's state 5 \(error\)"):
        launch(loaded, X, 1)


def test_a_second_process_runs_without_vitis_refuses_a_fork_and_exits_cleanly(vitis):
    script = """
launch(loaded := load(design(), Settings(), True), np.arange(8.0), 4)
if not os.fork():
    try:
        launch(loaded, np.arange(8.0), 4)
    except DeviceUnavailable as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    load(design())
    vitis.uninstall()
    done = python(script)
    assert done.returncode == 0 and "after a fork" in done.stdout, done.stderr


def test_a_missing_board_is_reported(monkeypatch):
    monkeypatch.delenv("XCL_EMULATION_MODE")
    monkeypatch.setenv("SDFGJIT_FPGA_DEVICE", "9999")
    done = python("load(design(), Settings(), True)")
    assert done.returncode == 1 and "DeviceUnavailable: XRT cannot open device 9999" in done.stderr, done.stderr
