"""A run on the CPU as a picture: one row per kernel, with panels for speed-up, compile time and memory."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.harness.results import NUMPY, Results, is_ours
from benchmarks.report.summary import Summary
from benchmarks.report.tables import number

# The shapes differ as well as the colours, for print and for colour-blind readers.
_STYLES = {
    "numpy": ("#555555", "|"),
    "sdfgjit": ("#d55e00", "o"),
    "sdfgjit-fastmath": ("#e69f00", "*"),
    "numba": ("#0072b2", "s"),
    "dace": ("#009e73", "^"),
    "jax": ("#cc79a7", "D"),
}
_SMALLEST_MIB = 0.1  # a logarithmic axis has no place for zero


def draw(results: Results, summary: Summary, path: Path) -> None:
    def mebibytes(kernel: str, framework: str) -> float | None:
        size = results.get(kernel, framework).peak_bytes
        return None if size is None else max(size / 2**20, _SMALLEST_MIB)

    lead = next((name for name in results.frameworks if name != NUMPY), NUMPY)
    kernels = sorted(results.kernels, key=lambda kernel: results.speedup(kernel, lead) or 0.0)
    figure = Figure(figsize=(14, 2.2 + 0.24 * len(kernels)), layout="constrained")
    speed, compile_time, memory = figure.subplots(1, 3, sharey=True, width_ratios=[2.4, 1, 1])
    _panel(speed, results, kernels, results.speedup, "speed-up over NumPy")
    _panel(compile_time, results, kernels, lambda *key: results.get(*key).compile_seconds, "compile time, s")
    _panel(memory, results, kernels, mebibytes, f"peak memory, MiB (floor {_SMALLEST_MIB})")
    speed.axvline(1, color=_STYLES[NUMPY][0], linewidth=0.8)
    speed.set_yticks(range(len(kernels)), kernels)
    speed.set_ylim(-0.5, len(kernels) - 0.5)

    labels = [
        f"{results.label(name)}: {number(totals.geomean_speedup)}x on {totals.valid} valid"
        for name, totals in summary.totals.items()
    ]
    figure.legend(speed.collections, labels, loc="outside lower center", ncols=3, title="geometric mean")
    figure.suptitle(f"{results.suite} kernels, preset {results.preset}: {', '.join(results.machine.values())}")
    figure.savefig(path, dpi=120)


def _panel(
    axes: Axes, results: Results, kernels: list[str], value: Callable[[str, str], float | None], title: str
) -> None:
    axes.set_xscale("log")
    for framework in results.frameworks:
        points = {row: x for row, kernel in enumerate(kernels) if (x := value(kernel, framework))}
        colour, marker = _STYLES[framework]
        layer = 4 if is_ours(framework) else 3
        axes.scatter(list(points.values()), list(points), s=38, color=colour, marker=marker, alpha=0.85, zorder=layer)
    if not any(len(series.get_offsets()) for series in axes.collections):
        axes.set_xlim(0.1, 10)
    for row in range(0, len(kernels), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("{x:g}" if high < 10 * low else NullFormatter())
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.grid(axis="x", color="#cccccc", linewidth=0.6)
    axes.set_title(title, fontsize=11)
