import pytest

from benchmarks import markdown
from benchmarks.results import Measurement, Results
from benchmarks.summary import summarize


@pytest.fixture
def results():
    frameworks = ["numpy", "sdfgjit", "numba"]
    seconds = {"a": (8, 1, 2), "b": (8, 4, 16), "c": (27, 1, None), "d": (1, None, 1)}
    failure = Measurement("failed", reason="TypeError: no")
    kernels = {
        kernel: {name: Measurement("ok", seconds=t) if t else failure for name, t in zip(frameworks, row, strict=True)}
        for kernel, row in seconds.items()
    }
    return Results("Built-in", "S", "today", {"cpu": "abacus"}, {}, frameworks, kernels)


def test_means_cover_the_valid_kernels(results):
    summary = summarize(results)
    assert summary.totals["sdfgjit"].valid == 3
    assert summary.totals["sdfgjit"].geomean_speedup == pytest.approx((8 * 2 * 27) ** (1 / 3))
    numba, best = summary.comparisons
    assert (numba.kernels, numba.rival_kernels, numba.geomean_speedup) == (2, 3, pytest.approx(4))
    assert best.ratio == pytest.approx((2 * 2 * 27) ** (1 / 3))


def test_the_report_gives_reasons_and_marks_stored_columns(results):
    results.stored["numba"] = "yesterday"
    assert "- c, numba (other run): TypeError: no" in markdown.report(results, summarize(results))


def test_plot(results, tmp_path):
    pytest.importorskip("matplotlib")
    from benchmarks import plot

    plot.draw(results, summarize(results), tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
