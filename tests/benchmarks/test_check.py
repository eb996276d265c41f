import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.checks.cuda import check
from benchmarks.checks.traffic import Traffic, watching
from benchmarks.cli import main
from benchmarks.harness.case import Case, Function, Initializer, Tolerance
from benchmarks.harness.shrinking import ENOUGH_ELEMENTS, MOST_STEPS, shrink
from benchmarks.suites import builtin, npbench
from sdfgjit_cuda.devices import nvrtc
from sdfgjit_cuda.devices.interface import Pointer
from tests.benchmarks.stand_ins import write_suite

DOUBLE = "def kernel(a): a *= 2"


def toy(tmp_path, source):
    return npbench.load_cases(write_suite(tmp_path / "suite", toy=source), "S")[0]


def test_sizes_shrink_to_just_enough_and_steps_to_a_few(tmp_path):
    (source := tmp_path / "window.py").write_text(
        "import numpy as np\n"
        "def initialize(m, n, channels): return np.ones((m, n, channels))\n"
        "def kernel(a, steps, rate): return a[20, 20] * steps * rate\n"  # so NumPy rejects the smallest sizes
    )
    initializer = Initializer(Function(source, "initialize"), ("m", "n", "channels"), ("a",))
    parameters = {"m": 4000, "n": 5000, "channels": 3, "steps": 500, "rate": 100.0}
    case = Case("w", Function(source, "kernel"), parameters, initializer, ("a", "steps", "rate"), (), Tolerance(), {})
    small = shrink(case).parameters
    assert small["m"] < small["n"]
    assert ENOUGH_ELEMENTS <= small["m"] * small["n"] * 3 < 2 * ENOUGH_ELEMENTS
    assert (small["channels"], small["steps"], small["rate"]) == (3, MOST_STEPS, 100.0)
    assert shrink(replace(case, parameters=parameters | {"m": 30, "n": 40})).parameters["n"] == 40


def test_every_builtin_kernel_has_the_default_preset():
    assert len(builtin.load_cases("L")) == len(builtin.load_cases("S"))


def test_traffic_is_counted_only_while_watched(emulator):
    source = 'extern "C" __global__ void grow(double* a) { a[threadIdx.x] += 1; }'
    memory, content = emulator.allocate(32), np.zeros(4)
    with watching(emulator) as (traffic, sources):
        grow = emulator.load(emulator.build(source, ["grow"])).kernel("grow", "p")
        emulator.upload(memory.ptr, content.view(np.uint8))
        emulator.begin_capture()
        grow(1, 4, 1, memory.ptr)
        emulator.end_capture(3)
        emulator.routine("daxpy", [1, 1.0, Pointer(memory.ptr + 8), 1, Pointer(memory.ptr), 1])
        emulator.download(content[:2].view(np.uint8), memory.ptr)
    emulator.download(content.view(np.uint8), memory.ptr)
    assert content.tolist() == [6, 3, 3, 3]
    assert (traffic, sources) == (Traffic(1, 3, 1, 1, 32, 1, 16), [source])


def test_the_check_reports_every_kernel_and_fails_if_one_does(emulator, tmp_path):
    sorts = "def kernel(a): return np.sort(-a)"
    suite = write_suite(tmp_path / "suite", sorts=sorts, crashes="import os\nos._exit(3)")
    assert main(["check", "cuda", "--npbench", str(suite), "--output", str(tmp_path)]) == 1
    found = json.loads((tmp_path / "cuda.json").read_text())["kernels"]
    assert (found["crashes"]["status"], found["crashes"]["reason"]) == ("failed", "exited with status 3")
    assert found["sorts"]["status"] == "ok"
    figures = found["sorts"]["figures"]
    assert min(figures["registers"], figures["launches"]) > 0
    assert figures["uploaded_bytes"] >= 8000
    assert "sort" in figures["callbacks"]
    assert "1 of 2 pass" in (tmp_path / "cuda.md").read_text()


@pytest.mark.parametrize(("target", "figure"), [("fpga", "launches"), ("mpi", "lines_split")])
def test_the_other_targets_are_checked_alike(target, figure, tmp_path):
    if target == "mpi" and not Path(sys.executable).with_name("mpiexec").exists():
        pytest.skip("mpiexec is not installed")
    if target == "fpga" and not shutil.which("c++"):
        pytest.skip("the simulator needs a C++ compiler")
    suite = write_suite(tmp_path / "suite", double=DOUBLE)
    assert main(["check", target, "--npbench", str(suite), "--output", str(tmp_path)]) == 0
    assert json.loads((tmp_path / f"{target}.json").read_text())["kernels"]["double"]["figures"][figure] == 1


def test_a_spill_fails(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr(nvrtc, "compile_cubin", lambda *_: nvrtc.Compiled(b"", {"k": nvrtc.Usage(255, 16, 16, 0)}))
    found = check(toy(tmp_path, DOUBLE))
    assert (found.status, found.reason, found.figures["registers"]) == ("spills", "k spills 16 bytes", 255)


def test_a_wrong_result_fails(emulator, tmp_path):
    assert check(toy(tmp_path, "def kernel(a): a += np.random.random(a.shape)")).status == "invalid"


def test_running_as_python_fails(emulator, tmp_path, monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    assert check(toy(tmp_path, DOUBLE)).status == "fell back"
