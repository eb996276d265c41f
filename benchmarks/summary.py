"""The figures that sum up a run."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.frameworks import BASELINE, OURS, PEERS
from benchmarks.results import Results


@dataclass(frozen=True)
class Totals:
    """One framework over the kernels that it has valid."""

    valid: int
    geomean_speedup: float | None
    median_compile_seconds: float | None
    median_peak_bytes: float | None


@dataclass(frozen=True)
class Comparison:
    """Geometric-mean speed-ups over NumPy, on the kernels that both sides have valid."""

    framework: str
    rival: str
    kernels: int
    rival_kernels: int
    geomean_speedup: float
    rival_geomean_speedup: float
    ratio: float
    wins: int


@dataclass(frozen=True)
class Summary:
    totals: dict[str, Totals]
    comparisons: list[Comparison]


def summarize(results: Results) -> Summary:
    peers = [name for name in results.frameworks if name in PEERS]
    rivals = [[peer] for peer in peers] + [[BASELINE, *peers]]
    comparisons = [_compare(results, ours, rival) for ours in results.frameworks if ours in OURS for rival in rivals]
    return Summary({name: _totals(results, name) for name in results.frameworks}, list(filter(None, comparisons)))


def _totals(results: Results, framework: str) -> Totals:
    measurements = [results.get(kernel, framework) for kernel in results.kernels]
    return Totals(
        valid=sum(each.status == "ok" for each in measurements),
        geomean_speedup=_average(statistics.geometric_mean, (results.speedup(k, framework) for k in results.kernels)),
        median_compile_seconds=_average(statistics.median, (each.compile_seconds for each in measurements)),
        median_peak_bytes=_average(statistics.median, (each.peak_bytes for each in measurements)),
    )


def _average(kind: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return kind(present) if present else None


def _compare(results: Results, framework: str, rivals: list[str]) -> Comparison | None:
    """Against the best of `rivals`, kernel by kernel."""
    best = {kernel: max(results.speedup(kernel, rival) or 0.0 for rival in rivals) for kernel in results.kernels}
    best = {kernel: speedup for kernel, speedup in best.items() if speedup}
    pairs = [(ours, theirs) for kernel, theirs in best.items() if (ours := results.speedup(kernel, framework))]
    if not pairs:
        return None
    ours, theirs = (statistics.geometric_mean(side) for side in zip(*pairs, strict=True))
    name = ("best of " if len(rivals) > 1 else "") + ", ".join(map(results.label, rivals))
    wins = sum(mine > other for mine, other in pairs)
    return Comparison(framework, name, len(pairs), len(best), ours, theirs, ours / theirs, wins)
