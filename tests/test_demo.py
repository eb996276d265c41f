"""The demo and the examples run, and the demo's verdict is a real comparison."""

import runpy
from pathlib import Path

import pytest

from sdfgjit import demo

SMALL = ["--size", "48", "--steps", "30"]
# Those for MPI run under mpiexec, in tests/mpi.
EXAMPLES = sorted(each for each in (Path(__file__).parents[1] / "examples").glob("*.py") if "mpi_" not in each.name)


def test_the_demo_compiles_and_agrees_with_numpy(capsys):
    assert demo.main(SMALL) == 0
    printed = capsys.readouterr().out
    assert "agrees with NumPy: the largest difference is 0\n" in printed
    assert "compile time" in printed and "speed-up" in printed
    assert demo.simulate.signatures


@pytest.mark.parametrize("error", [1e-6, float("nan")])
def test_the_demo_fails_on_disagreement(monkeypatch, capsys, error):
    def wrong(u, v, steps):
        wrong.py_func(u, v, steps)
        v[5, 5] += error

    wrong.py_func = demo.simulate.py_func
    monkeypatch.setattr(demo, "simulate", wrong)
    assert demo.main(SMALL) == 1
    assert "DISAGREES" in capsys.readouterr().out


def test_the_demo_refuses_a_dish_too_small_for_a_drop(capsys):
    with pytest.raises(SystemExit):
        demo.main(["--size", "4"])
    assert "at least 16" in capsys.readouterr().err


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_agrees_with_numpy(path, capsys, monkeypatch):
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sim")
    runpy.run_path(str(path), run_name="__main__")
    assert "same as NumPy: True" in capsys.readouterr().out
