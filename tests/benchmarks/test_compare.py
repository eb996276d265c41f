import json
import re
import sys

import numpy as np
import pytest

from benchmarks.cli import main
from benchmarks.harness.devices import AlignedHost
from tests.benchmarks.stand_ins import write_suite

# An installation with nothing but the public decorator, whose calls take at least 20 ms.
SLOW_SDFGJIT = """
import time

def jit(**options):
    return lambda function: lambda *arguments: time.sleep(0.02) or function(*arguments)
"""


def compare(tmp_path, package_source, *options):
    """Runs the subcommand against an interpreter whose sdfgjit has this source."""
    (package := tmp_path / "site" / "sdfgjit").mkdir(parents=True)
    (package / "__init__.py").write_text(package_source)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{package.parent}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    suite = write_suite(tmp_path / "suite", double="def kernel(a): a *= 2")
    arguments = ["--baseline", python, "--npbench", suite, "--preset", "S", "--output", tmp_path, *options]
    return main(["compare", *map(str, arguments)])


def test_each_side_runs_its_own_installation_and_they_alternate(tmp_path, capsys):
    assert compare(tmp_path, SLOW_SDFGJIT, "--rounds", 2, "--budget", 0.001) == 0
    printed, progress = capsys.readouterr()
    assert re.findall(r"double, (\w+):", progress) == ["baseline", "sdfgjit", "sdfgjit", "baseline"]
    assert "median compile time" in printed

    found = json.loads((tmp_path / "results.json").read_text())
    baseline, ours = (found["kernels"]["double"][name] for name in ("baseline", "sdfgjit"))
    assert str(tmp_path / "site") in found["versions"]["baseline"]
    assert str(tmp_path / "site") not in found["versions"]["sdfgjit"]
    assert len(baseline["rounds"]) == len(ours["rounds"]) == 2
    assert baseline["seconds"] == min(baseline["rounds"]) >= 0.02
    (comparison,) = found["summary"]["comparisons"]
    assert comparison["ratio"] == pytest.approx(baseline["seconds"] / ours["seconds"])


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3), np.arange(6).reshape(2, 3).T, np.array(1j)])
def test_both_sides_get_arrays_at_the_same_place_in_a_page(array):
    placed = AlignedHost().put(array)
    assert (placed.ctypes.data % 4096, placed.strides) == (0, array.strides)
    np.testing.assert_array_equal(placed, array, strict=True)


def test_a_baseline_that_does_not_start_is_an_error(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        compare(tmp_path, "raise ImportError('broken')")
    assert "cannot run baseline: it does not start: ImportError: broken" in capsys.readouterr().err


def test_a_baseline_must_be_a_program(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["compare", "--baseline", "no/such/python"])
    assert "is not a program" in capsys.readouterr().err
