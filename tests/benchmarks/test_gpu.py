import inspect
import json
import os
import re
import time
from operator import attrgetter

import pytest

from benchmarks.cli import main
from benchmarks.commands import gpu
from benchmarks.harness import devices, inputs
from benchmarks.harness.jobs import Workspace
from benchmarks.harness.measure import measure
from benchmarks.suites import npbench
from tests.benchmarks.stand_ins import EmulatedGpu, HostAsGpu, HostCupy, stand_in_frameworks, write_suite

DOUBLE = "def kernel(a): a *= 2"


@pytest.fixture
def sanitizer(tmp_path, monkeypatch):
    """Puts on PATH a compute-sanitizer that runs a script, whose arguments are the command."""

    def install(script):
        (path := tmp_path / "bin" / gpu.SANITIZER).parent.mkdir()
        path.write_text(f'#!/bin/sh\nwhile [ "${{1#--}}" != "$1" ]; do shift 2; done\n{script}\n')
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.fixture
def run(emulator, tmp_path, monkeypatch):
    """Runs the subcommand on the stand-ins, and returns its status, its JSON and its Markdown."""
    monkeypatch.setattr(gpu, "_real_gpu", EmulatedGpu)
    monkeypatch.setattr(gpu, "gpu_frameworks", stand_in_frameworks)

    def run(kernels, *options):
        suite, out = write_suite(tmp_path / "suite", **kernels), tmp_path / "out"
        status = main(list(map(str, ["gpu", "--npbench", suite, "--output", out, "--budget", 0.001, *options])))
        return status, json.loads((out / "results.json").read_text()), (out / "results.md").read_text()

    return run


def test_a_whole_run(run, sanitizer, tmp_path):
    sanitizer('exec "$@"')
    (tests := tmp_path / "test_toy.py").write_text("def test_nothing(): pass")
    status, found, text = run({"double": DOUBLE}, "--tests", tests, "--jobs", 2)
    summary = found["summary"]
    assert status == 0, text
    assert [each["status"] for each in found["verdicts"].values()] == ["passed", "passed"]
    assert [each["status"] for each in found["kernels"]["double"].values()] == ["ok", "ok"]
    assert found["missing"] == {
        "jax-cuda": "it does not start: RuntimeError: no backend",
        "absent": "it is not installed",
    }
    assert ([each["kernels"] for each in summary["comparisons"]], summary["skipped"]) == ([1], {})
    assert found["kernels"]["double"]["sdfgjit-cuda"]["footprint_bytes"] == 16_000
    assert list(summary["bandwidth_shares"]) == ["double"]
    assert "jax-cuda is missing" in text


def test_the_deadline_ends_a_run_and_lists_what_was_skipped(run):
    stuck = "import time\ndef kernel(a): time.sleep(3600)"
    status, found, text = run({"stuck": stuck}, "--no-tests", "--no-sanitizer", "--deadline", 1)
    assert (status, list(found["summary"]["skipped"])) == (1, ["stuck"])
    assert "Skipped for lack of time" in text


def test_a_failed_test_is_a_failure(tmp_path):
    (tests := tmp_path / "test_toy.py").write_text("def test_nothing(): assert False")
    verdict = gpu.run_tests(tests, tmp_path / "tests.log", 1)
    assert (verdict.status, verdict.detail.startswith("1 failed")) == ("failed", True)


def test_a_finding_of_the_sanitizer_is_a_failure(emulator, sanitizer, tmp_path):
    sanitizer('SDFGJIT_DISABLE=1 "$@"; exit 9')
    cases = npbench.load_cases(write_suite(tmp_path / "suite", double=DOUBLE), "S")
    verdict = gpu.sanitize(cases, EmulatedGpu(), Workspace(tmp_path, tmp_path / "logs"), 1, time.monotonic() + 600)
    assert verdict.status == "failed"
    assert "double: exited with status 9" in verdict.detail


@pytest.mark.parametrize(("factors", "reason"), [("[3]", "a: "), ("[2, 3]", "on a repeated call, a: ")])
def test_a_wrong_result_has_no_time(factors, reason, tmp_path):
    (case,) = npbench.load_cases(write_suite(tmp_path, double=DOUBLE), "S")
    (port,) = case.peer_ports["cupy"]
    port.function.path.write_text(f"factors = iter({factors} + [3] * 999)\ndef kernel(a): a *= next(factors)")
    found = measure(case, HostCupy("cupy", HostAsGpu()), port, inputs.compute(case), 0.001)
    assert (found.status, found.seconds, found.reason[: len(reason)]) == ("invalid", None, reason)


def test_without_a_gpu_the_command_says_so(tmp_path, monkeypatch, capsys):
    if pytest.importorskip("cupy").is_available():
        pytest.skip("there is a GPU")
    monkeypatch.delenv("SDFGJIT_CUDA_EMULATE", raising=False)
    with pytest.raises(SystemExit, match="2"):
        main(["gpu", "--output", str(tmp_path)])
    assert re.search("NVIDIA.*check cuda", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["gpu"], "unset SDFGJIT_CUDA_EMULATE"), (["check", "cuda", "--kernels", "nope"], "unknown kernel nope")],
)
def test_a_bad_request_is_explained(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    with pytest.raises(SystemExit):
        main([*options, "--output", str(tmp_path)])
    assert message in capsys.readouterr().err


def test_cupy_has_what_is_called():
    cupy = pytest.importorskip("cupy")
    for name in re.findall(r"\bcupy\.([\w.]+)\(", inspect.getsource(devices)):
        assert callable(attrgetter(name)(cupy))
    assert "blocking" in inspect.signature(cupy.asarray).parameters
    assert callable(cupy.cuda.MemoryPointer.copy_from_device_async)
    assert callable(cupy.get_default_pinned_memory_pool().free_all_blocks)
