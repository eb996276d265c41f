"""The figures that sum up a run."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.harness.results import NUMPY, Measurement, Results, is_ours, is_peer
from benchmarks.harness.roofline import Floor, bandwidth_share, floor

# The project's goals for every kernel: its least speed against the best peer and against NumPy, and its most memory
# beyond NumPy's.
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
    """sdfgjit against a rival, on the kernels that both have valid. A ratio above 1 favours sdfgjit."""

    framework: str
    rival: str
    kernels: int
    rival_kernels: int
    geomean_speedup: float | None
    rival_geomean_speedup: float | None
    ratio: float  # the geometric mean of the rival's time over ours
    compile_ratio: float | None  # the rival's median compile time over ours
    wins: int


@dataclass(frozen=True)
class Standing:
    """sdfgjit against the project's goals. Ratios are of speed, and the worst kernel comes first."""

    against_best: Comparison | None
    not_valid: list[str]
    behind_peer: dict[str, float]
    behind_numpy: dict[str, float]
    extra_bytes: dict[str, int]  # over NumPy's peak


@dataclass(frozen=True)
class Summary:
    totals: dict[str, Totals]  # by framework
    comparisons: list[Comparison]
    standings: dict[str, Standing]  # by framework
    floors: dict[str, Floor]  # by kernel, on the CPU
    bandwidth_shares: dict[str, float]  # by kernel, on a GPU
    skipped: dict[str, list[str]]  # by kernel, the frameworks that have not had their turn


def summarize(results: Results) -> Summary:
    ours = list(filter(is_ours, results.frameworks))
    peers = list(filter(is_peer, results.frameworks))
    others = [name for name in results.frameworks if name not in ours]
    rivals = [[peer] for peer in peers]
    if others not in rivals:
        rivals.append(others)

    floors, shares, skipped = {}, {}, {}
    limits = results.limits
    measured = [name for name in results.frameworks if name not in results.stored]
    for kernel, row in results.kernels.items():
        if limits and limits.operations_per_second:
            floors[kernel] = floor(row, limits)
        elif limits:
            shares[kernel] = bandwidth_share(results.get(kernel, ours[0]), limits)
        skipped[kernel] = [name for name in measured if results.get(kernel, name).status == "not run"]
    return Summary(
        totals={name: _totals(results, name) for name in results.frameworks},
        comparisons=[found for name in ours for rival in rivals if (found := _compare(results, name, rival))],
        standings={name: _standing(results, name, others) for name in ours},
        floors={kernel: found for kernel, found in floors.items() if found},
        bandwidth_shares={kernel: share for kernel, share in shares.items() if share},
        skipped={kernel: names for kernel, names in skipped.items() if names},
    )


def _totals(results: Results, framework: str) -> Totals:
    measurements = [results.get(kernel, framework) for kernel in results.kernels]
    return Totals(
        valid=sum(each.status == "ok" for each in measurements),
        geomean_speedup=_average(statistics.geometric_mean, (results.speedup(k, framework) for k in results.kernels)),
        median_compile_seconds=_average(statistics.median, (each.compile_seconds for each in measurements)),
        median_peak_bytes=_average(statistics.median, (each.peak_bytes for each in measurements)),
    )


def _standing(results: Results, framework: str, others: list[str]) -> Standing:
    def behind(rivals: list[str], least: float) -> dict[str, float]:
        ratios = _ratios(results, framework, _fastest(results, rivals))
        return {kernel: ratios[kernel] for kernel in sorted(ratios, key=ratios.__getitem__) if ratios[kernel] < least}

    extra = {}
    for kernel in results.kernels:
        ours, numpy = (results.get(kernel, name).peak_bytes for name in (framework, NUMPY))
        if ours is not None and numpy is not None and ours - numpy > MEMORY_SLACK_BYTES:
            extra[kernel] = ours - numpy
    return Standing(
        against_best=_compare(results, framework, others),
        not_valid=[kernel for kernel in results.kernels if results.get(kernel, framework).reason],
        behind_peer=behind(list(filter(is_peer, others)), LEAST_PEER_RATIO),
        behind_numpy=behind([NUMPY], LEAST_NUMPY_RATIO),
        extra_bytes=dict(sorted(extra.items(), key=lambda item: -item[1])),
    )


def _compare(results: Results, framework: str, rivals: list[str]) -> Comparison | None:
    """The comparison with the best of `rivals`, kernel by kernel. None if no kernel is valid on both sides."""
    fastest = _fastest(results, rivals)
    ratios = _ratios(results, framework, fastest)
    if not ratios:
        return None
    ratio = statistics.geometric_mean(ratios.values())
    speedup = _average(statistics.geometric_mean, (results.speedup(kernel, framework) for kernel in ratios))
    own_compile = _average(statistics.median, (results.get(kernel, framework).compile_seconds for kernel in ratios))
    rival_compile = _average(statistics.median, (fastest[kernel].compile_seconds for kernel in ratios))
    is_single = len(rivals) == 1
    names = ", ".join(map(results.label, rivals))
    return Comparison(
        framework=framework,
        rival=names if is_single else f"best of {names}",
        kernels=len(ratios),
        rival_kernels=len(fastest),
        geomean_speedup=speedup,
        rival_geomean_speedup=speedup and speedup / ratio,
        ratio=ratio,
        compile_ratio=rival_compile / own_compile if is_single and own_compile and rival_compile else None,
        wins=sum(each > 1 for each in ratios.values()),
    )


def _fastest(results: Results, frameworks: list[str]) -> dict[str, Measurement]:
    """The fastest measurement among `frameworks`, for each kernel that has a valid one."""
    found = {}
    for kernel, row in results.kernels.items():
        if valid := [each for name, each in row.items() if name in frameworks and each.seconds]:
            found[kernel] = min(valid, key=lambda each: each.seconds or 0.0)
    return found


def _ratios(results: Results, framework: str, rival: dict[str, Measurement]) -> dict[str, float]:
    """A rival's time over the framework's, for each kernel that both have valid."""
    times = {kernel: (theirs.seconds, results.get(kernel, framework).seconds) for kernel, theirs in rival.items()}
    return {kernel: theirs / ours for kernel, (theirs, ours) in times.items() if theirs and ours}


def _average(kind: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    """A mean or median of the values that are present."""
    present = [value for value in values if value is not None]
    return kind(present) if present else None
