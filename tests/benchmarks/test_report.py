from dataclasses import replace

import pytest

from benchmarks.harness.results import Limits, Measurement, Results, Verdict
from benchmarks.harness.roofline import Floor
from benchmarks.report import markdown
from benchmarks.report.summary import summarize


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


def test_the_goals_name_the_kernels_that_miss_them(results):
    results.kernels["a"]["sdfgjit"] = Measurement("ok", seconds=4, peak_bytes=5 << 20)
    results.kernels["a"]["numpy"] = Measurement("ok", seconds=8, peak_bytes=2 << 20)
    results.kernels["b"]["sdfgjit"] = Measurement("ok", seconds=10, peak_bytes=3 << 20)
    results.kernels["b"]["numpy"] = Measurement("ok", seconds=8, peak_bytes=2 << 20)
    text = markdown.overview(results, summarize(results))
    assert "against best of numpy, numba: **2.21x** on 3 kernels" in text
    assert "Not valid: 1: d\n" in text
    assert "Under 0.7x the best peer: 1: a (0.500x)\n" in text
    assert "Under 0.9x NumPy: 1: b (0.800x)\n" in text
    assert "by over 1 MiB: 1: a (+3.0 MiB)\n" in text


@pytest.mark.parametrize(
    ("operations", "footprint", "expected"),
    [
        ({"float32": 50, "float64": 25}, 1100, Floor(0.5, "arithmetic")),
        ({"float64": 25}, 1750, Floor(0.75, "memory")),
        ({}, 900, None),  # fits in the cache
        ({"float64": 150}, 0, None),  # beaten, so no lower bound
        (None, 0, None),
    ],
)
def test_a_floor_is_the_larger_bound_or_absent(results, operations, footprint, expected):
    results.limits = Limits(1000.0, 1000, {"float32": 200.0, "float64": 100.0})
    row = results.kernels["a"]
    row["sdfgjit"] = replace(row["sdfgjit"], operations=operations, footprint_bytes=footprint)
    summary = summarize(results)
    assert summary.floors.get("a") == expected
    assert ("sdfgjit / floor" in markdown.overview(results, summary)) == bool(expected)


def test_on_a_gpu_means_cover_what_both_have_valid_and_shares_only_what_streams():
    def ours(seconds, operations, size):
        return Measurement("ok", seconds=seconds, operations={"float64": operations}, footprint_bytes=size)

    kernels = {
        "streams": {"sdfgjit-cuda": ours(1.0, 100, 800), "cupy": Measurement("ok", seconds=8.0)},
        "computes": {"sdfgjit-cuda": ours(2.0, 8000, 800), "cupy": Measurement("ok", seconds=1.0)},
        "cached": {"sdfgjit-cuda": ours(1.0, 1, 100), "cupy": Measurement("invalid", reason="wrong")},
        "late": {},
    }
    results = Results("", "L", "", {}, {}, ["sdfgjit-cuda", "cupy"], kernels, limits=Limits(1000.0, 100, {}))
    summary = summarize(results)
    (lead,) = summary.comparisons
    assert (lead.kernels, lead.ratio, lead.wins) == (2, pytest.approx(2), 1)
    assert (summary.bandwidth_shares, summary.floors) == ({"streams": 0.8}, {})
    assert summary.skipped == {"late": ["sdfgjit-cuda", "cupy"]}
    assert "NumPy" not in markdown.report(results, summary)
    assert not results.has_failed()
    results.verdicts["tests"] = Verdict("failed", "")
    assert results.has_failed()


def test_plot(results, tmp_path):
    pytest.importorskip("matplotlib")
    from benchmarks.report import plot

    plot.draw(results, summarize(results), tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
