import inspect
import json
import os
import re
import time
from operator import attrgetter

import pytest

from benchmarks import npbench, store
from benchmarks.gpu import arrays, verdicts
from benchmarks.gpu.cli import main
from benchmarks.gpu.contenders import Contender
from benchmarks.gpu.measure import measure
from benchmarks.gpu.report import Record, Verdict
from benchmarks.limits import Limits
from benchmarks.results import Measurement, Results
from tests.benchmarks.gpu_stand_ins import EmulatedGpu, HostArrays, HostPeer, stand_ins, write_suite

DOUBLE = "def kernel(a): a *= 2"


@pytest.fixture
def sanitizer(tmp_path, monkeypatch):
    """Puts on PATH a compute-sanitizer that runs a script, whose arguments are the command."""

    def install(script):
        (path := tmp_path / "bin" / verdicts.SANITIZER).parent.mkdir()
        path.write_text(f'#!/bin/sh\nwhile [ "${{1#--}}" != "$1" ]; do shift 2; done\n{script}\n')
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def run(tmp_path, kernels, *options):
    suite, out = write_suite(tmp_path / "suite", **kernels), tmp_path / "out"
    arguments = ["--npbench", suite, "--out", out, "--budget", 0.001, *options]
    status = main(list(map(str, arguments)), EmulatedGpu(), stand_ins)
    return status, json.loads((out / "results.json").read_text()), (out / "results.md").read_text()


def test_a_whole_run(emulator, sanitizer, tmp_path):
    sanitizer('exec "$@"')
    (tests := tmp_path / "test_toy.py").write_text("def test_nothing(): pass")
    status, found, text = run(tmp_path, {"double": DOUBLE}, "--tests", tests, "--jobs", 2)
    summary = found["summary"]
    assert status == 0, text
    assert [each["status"] for each in summary["verdicts"].values()] == ["passed", "passed"]
    assert [each["status"] for each in found["kernels"]["double"].values()] == ["ok", "ok"]
    assert summary["missing"] == {"jax": "it does not start: RuntimeError: no backend", "absent": "it is not installed"}
    assert (summary["leads"]["cupy"]["kernels"], summary["skipped"]) == (1, {})
    assert found["kernels"]["double"]["sdfgjit"]["footprint_bytes"] == 16_000
    assert list(summary["bandwidth_shares"]) == ["double"]
    assert "jax is missing" in text


def test_the_deadline_ends_a_run_and_lists_what_was_skipped(emulator, tmp_path):
    stuck = "import time\ndef kernel(a): time.sleep(3600)"
    status, found, text = run(tmp_path, {"stuck": stuck}, "--no-tests", "--no-sanitizer", "--deadline", 1)
    assert (status, list(found["summary"]["skipped"])) == (1, ["stuck"])
    assert "Skipped for lack of time" in text


def test_a_failed_test_is_a_failure(tmp_path):
    (tests := tmp_path / "test_toy.py").write_text("def test_nothing(): assert False")
    verdict = verdicts.run_tests(tests, tmp_path / "tests.log", 1)
    assert (verdict.status, verdict.detail.startswith("1 failed")) == ("failed", True)


def test_a_finding_of_the_sanitizer_is_a_failure(emulator, sanitizer, tmp_path):
    sanitizer('SDFGJIT_DISABLE=1 "$@"; exit 9')
    cases = npbench.load_cases(write_suite(tmp_path / "suite", double=DOUBLE), "S")
    verdict = verdicts.sanitize(cases, EmulatedGpu(), tmp_path, tmp_path / "logs", 1, time.monotonic() + 600)
    assert verdict.status == "failed"
    assert "double: exited with status 9" in verdict.detail


@pytest.mark.parametrize(("factors", "reason"), [("[3]", "a: "), ("[2, 3]", "on a timed call, a: ")])
def test_a_wrong_result_has_no_time(factors, reason, tmp_path):
    (case,) = npbench.load_cases(write_suite(tmp_path, double=DOUBLE), "S")
    (port,) = case.peer_ports["cupy"]
    port.function.path.write_text(f"factors = iter({factors} + [3] * 999)\ndef kernel(a): a *= next(factors)")
    found = measure(case, Contender(HostPeer("cupy"), HostArrays()), port, store.compute(case), 0.001)
    assert (found.status, found.seconds, found.reason[: len(reason)]) == ("invalid", None, reason)


def test_means_cover_what_both_have_valid_and_shares_only_what_streams():
    def ours(seconds, operations, size):
        return Measurement("ok", seconds=seconds, operations={"float64": operations}, footprint_bytes=size)

    kernels = {
        "streams": {"sdfgjit": ours(1.0, 100, 800), "cupy": Measurement("ok", seconds=8.0)},
        "computes": {"sdfgjit": ours(2.0, 8000, 800), "cupy": Measurement("ok", seconds=1.0)},
        "cached": {"sdfgjit": ours(1.0, 1, 100), "cupy": Measurement("invalid", reason="wrong")},
    }
    results = Results("", "L", "", {}, {}, ["sdfgjit", "cupy"], kernels, limits=Limits(1000.0, 100, {}))
    record = Record(results, [*kernels, "late"])
    lead = record.leads()["cupy"]
    assert (lead.kernels, lead.geomean_ratio, lead.wins) == (2, pytest.approx(2), 1)
    assert record.shares() == {"streams": 0.8}
    assert record.skipped() == {"late": ["sdfgjit", "cupy"]}
    assert not record.has_failed()
    record.verdicts["tests"] = Verdict("failed", "")
    assert record.has_failed()


def test_without_a_gpu_the_command_says_so(tmp_path, monkeypatch, capsys):
    if pytest.importorskip("cupy").is_available():
        pytest.skip("there is a GPU")
    monkeypatch.delenv("SDFGJIT_CUDA_EMULATE", raising=False)
    assert main(["--out", str(tmp_path)]) == 2
    assert re.search("NVIDIA.*--check", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "message"), [([], "unset SDFGJIT_CUDA_EMULATE"), (["--check", "--only", "nope"], "unknown kernel nope")]
)
def test_a_bad_request_is_explained(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    with pytest.raises(SystemExit):
        main([*options, "--out", str(tmp_path)])
    assert message in capsys.readouterr().err


def test_cupy_has_what_is_called():
    cupy = pytest.importorskip("cupy")
    for name in re.findall(r"\bcupy\.([\w.]+)\(", inspect.getsource(arrays)):
        assert callable(attrgetter(name)(cupy))
    assert "blocking" in inspect.signature(cupy.asarray).parameters
    assert callable(cupy.cuda.MemoryPointer.copy_from_device_async)
    assert callable(cupy.get_default_pinned_memory_pool().free_all_blocks)
