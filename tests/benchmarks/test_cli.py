import pytest

from benchmarks.cli import SUBCOMMANDS, main


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_subcommand_has_help(name, capsys):
    if name == "onnx":
        pytest.importorskip("onnx")
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: python -m benchmarks {name}" in capsys.readouterr().out


def test_a_subcommand_is_required(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "SUBCOMMAND" in capsys.readouterr().err


def test_single_calls_are_timed_by_pattern(monkeypatch, capsys):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert main(["functions", r"^x\.sum"]) == 0
    *_, row, mean = capsys.readouterr().out.splitlines()
    assert row.startswith("| `x.sum()` |")
    assert mean.startswith("| geometric mean of 1 |")
