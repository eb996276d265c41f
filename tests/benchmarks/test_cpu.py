import json
import sys

import pytest

from benchmarks.cli import main
from benchmarks.harness.frameworks import Numba
from benchmarks.harness.results import Results

SOURCES = {
    "double": "import numpy as np\ndef initialize(N): return np.ones(N)",
    "double_numpy": "def kernel(a): a *= 2",
    # The suite's ports come decorated, so plain functions can stand in for Numba's.
    "double_numba_n": "def kernel(a): a *= 3",
    "double_numba_np": "def kernel(a): a += a",
}


@pytest.fixture
def checkout(tmp_path):
    """A one-kernel suite in NPBench's layout."""
    folder = tmp_path / "suite" / "npbench" / "benchmarks" / "toys"
    folder.mkdir(parents=True)
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    info = {
        "relative_path": "toys",
        "module_name": "double",
        "func_name": "kernel",
        "parameters": {"M": {"N": 10}},
        "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["a"]},
        "input_args": ["a"],
        "output_args": ["a"],
    }
    (tmp_path / "suite" / "bench_info").mkdir()
    (tmp_path / "suite" / "bench_info" / "double.json").write_text(json.dumps({"benchmark": info}))
    return tmp_path / "suite"


def run(checkout, output, *options):
    assert main(["cpu", "--npbench", str(checkout), "--output", str(output), *map(str, options)]) == 0
    return Results.load(output / "results.json")


def test_a_missing_peer_is_skipped_and_the_checkout_is_left_alone(checkout, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Numba, "installed", lambda self: False)
    before = sorted(checkout.rglob("*"))
    assert run(checkout, tmp_path / "out", "--frameworks", "numba").frameworks == ["numpy"]
    assert "Skipping numba: it is not installed" in capsys.readouterr().err
    assert sorted(checkout.rglob("*")) == before


def test_only_valid_ports_count_and_later_runs_reuse_the_outcome(checkout, tmp_path):
    pytest.importorskip("numba")
    first = run(checkout, tmp_path / "first", "--frameworks", "numba")
    assert first.get("double", "numba").variant == "parallel"
    assert first.get("double", "numba").ports["nopython"] is None

    stored = tmp_path / "first" / "results.json"
    pruned = run(checkout, tmp_path / "pruned", "--frameworks", "numba", "--ports-from", stored)
    assert list(pruned.get("double", "numba").ports) == ["parallel"]
    beside = run(checkout, tmp_path / "beside", "--frameworks", "numpy", "--against", stored)
    assert list(beside.stored) == ["numba"]
    assert beside.get("double", "numba") == first.get("double", "numba")


def test_a_peer_that_failed_earlier_is_reported_but_not_tried_again(checkout, tmp_path):
    pytest.importorskip("numba")
    port = next(checkout.rglob("double_numba_np.py"))
    port.write_text(SOURCES["double_numba_n"])
    run(checkout, tmp_path / "first", "--frameworks", "numba")
    port.write_text(SOURCES["double_numba_np"])
    later = run(checkout, tmp_path / "later", "--frameworks", "numba", "--ports-from", tmp_path / "first/results.json")
    assert later.get("double", "numba").status == "invalid"
    assert "not tried again" in later.get("double", "numba").reason


def test_a_run_that_compiles_ahead_has_the_same_outcome_and_counts(checkout, tmp_path):
    pytest.importorskip("numba")
    results = run(checkout, tmp_path / "out", "--frameworks", "sdfgjit,numba", "--jobs", 2)
    assert results.get("double", "numba").variant == "parallel"
    ours = results.get("double", "sdfgjit")
    assert (ours.operations, ours.footprint_bytes) == ({"float64": 10}, 80)
    assert results.limits.bytes_per_second > 0


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory needs Linux")
def test_peak_memory_includes_the_buffers_that_sdfgjit_reuses(checkout, tmp_path):
    next(checkout.rglob("double_numpy.py")).write_text(
        "import numpy as np\ndef kernel(a): return np.full(1 << 20, a[0])"
    )
    results = run(checkout, tmp_path / "out", "--frameworks", "sdfgjit", "--budget", 0.001)
    assert 8 << 20 <= results.get("double", "sdfgjit").peak_bytes < 12 << 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kernels", "nope"], "unknown kernel nope"),
        (["--frameworks", "nope"], "unknown framework nope"),
        (["--jobs", "0"], "at least 1"),
        (["--preset", "XL"], "invalid choice"),
        (["--npbench", "nowhere"], "not an NPBench checkout"),
        (["--against", "nowhere.json"], "cannot read"),
        (["--against", "out/results.json", "--output", "out"], "would overwrite"),
    ],
)
def test_a_bad_request_is_explained(options, message, capsys):
    with pytest.raises(SystemExit):
        main(["cpu", *options])
    assert message in capsys.readouterr().err
