"""The figures that sum up a run."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.floors import Floor, floor
from benchmarks.frameworks import BASELINE, OURS, PEERS
from benchmarks.results import Results

LEAST_PEER_RATIO = 0.7
LEAST_NUMPY_RATIO = 0.9
MEMORY_SLACK_BYTES = 1 << 20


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
class Standing:
    """One of ours against the project's goals. Ratios are of speed, and the worst kernel comes first."""

    against_best: Comparison | None
    not_valid: list[str]
    behind_peer: dict[str, float]
    behind_numpy: dict[str, float]
    extra_bytes: dict[str, int]  # over NumPy's peak


@dataclass(frozen=True)
class Summary:
    totals: dict[str, Totals]
    comparisons: list[Comparison]
    standings: dict[str, Standing]
    floors: dict[str, Floor]


def summarize(results: Results) -> Summary:
    peers = [name for name in results.frameworks if name in PEERS]
    rivals = [[peer] for peer in peers] + [[BASELINE, *peers]]
    comparisons = [_compare(results, ours, rival) for ours in results.frameworks if ours in OURS for rival in rivals]
    return Summary(
        totals={name: _totals(results, name) for name in results.frameworks},
        comparisons=list(filter(None, comparisons)),
        standings={name: _standing(results, name, peers) for name in results.frameworks if name in OURS},
        floors={kernel: found for kernel in results.kernels if (found := floor(results, kernel))},
    )


def _standing(results: Results, framework: str, peers: list[str]) -> Standing:
    def behind(rivals: list[str], least: float) -> dict[str, float]:
        ratios = {}
        for kernel in results.kernels:
            theirs = [seconds for rival in rivals if (seconds := results.get(kernel, rival).seconds)]
            if theirs and (ours := results.get(kernel, framework).seconds) and min(theirs) / ours < least:
                ratios[kernel] = min(theirs) / ours
        return dict(sorted(ratios.items(), key=lambda item: item[1]))

    extra = {}
    for kernel in results.kernels:
        ours, numpy = (results.get(kernel, name).peak_bytes for name in (framework, BASELINE))
        if ours is not None and numpy is not None and ours - numpy > MEMORY_SLACK_BYTES:
            extra[kernel] = ours - numpy
    return Standing(
        against_best=_compare(results, framework, [BASELINE, *peers]),
        not_valid=[kernel for kernel in results.kernels if results.get(kernel, framework).status != "ok"],
        behind_peer=behind(peers, LEAST_PEER_RATIO),
        behind_numpy=behind([BASELINE], LEAST_NUMPY_RATIO),
        extra_bytes=dict(sorted(extra.items(), key=lambda item: -item[1])),
    )


def _totals(results: Results, framework: str) -> Totals:
    measurements = [results.get(kernel, framework) for kernel in results.kernels]
    return Totals(
        valid=sum(each.status == "ok" for each in measurements),
        geomean_speedup=average(statistics.geometric_mean, (results.speedup(k, framework) for k in results.kernels)),
        median_compile_seconds=average(statistics.median, (each.compile_seconds for each in measurements)),
        median_peak_bytes=average(statistics.median, (each.peak_bytes for each in measurements)),
    )


def average(kind: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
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
