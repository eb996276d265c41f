"""A run as Markdown. A section that a run has no figures for is left out."""

import statistics
from collections.abc import Callable

from benchmarks.harness.results import NUMPY, Measurement, Results, is_peer
from benchmarks.harness.roofline import LEAST_CACHE_MULTIPLE, MOST_OPERATIONS_PER_BYTE
from benchmarks.report.summary import LEAST_NUMPY_RATIO, LEAST_PEER_RATIO, MEMORY_SLACK_BYTES, Standing, Summary
from benchmarks.report.tables import bullets, document, number, section, table

_MEMORY_NOTE = (
    "The growth of the resident set during a call after the first, plus, for sdfgjit, the freed buffers that its "
    "runtime held before the call. Buffers that a peer keeps between calls, as DaCe does with temporaries, do not show."
)
_FLOOR_NOTE = (
    "The larger of two times: the bytes of arguments and results, each once and less the size of the caches, at the "
    "measured bandwidth; and the floating-point operations at the measured rate of a matrix product. A kernel has none "
    "if its control flow depends on data, if both times are zero, or if any framework was faster."
)
_SHARE_NOTE = (
    "The bytes of arguments and results, each counted once even if it is both read and written, over sdfgjit's time, "
    f"as a share of the copy bandwidth. Shown for kernels with {LEAST_CACHE_MULTIPLE} or more times the cache's size "
    f"in data, and at most {MOST_OPERATIONS_PER_BYTE} floating-point operations for each byte."
)


def overview(results: Results, summary: Summary) -> str:
    """The summary, the speed-ups and the failures: what is worth printing at the end of a run."""
    skipped = bullets(f"{kernel}: {', '.join(names)}" for kernel, names in summary.skipped.items())
    return document(
        _heading(results),
        section("Summary", _totals(results, summary)),
        *(section(f"Goals: {name}", _standing(results, each)) for name, each in summary.standings.items()),
        section("Head to head, on the kernels that both have valid (above 1: we are faster)", _comparisons(summary)),
        section(f"Speed-up over {results.frameworks[0]} (`-`: no port)", _speedups(results)),
        section("Floors", _floors(results, summary)),
        section("Streaming kernels and reductions", _bandwidth_shares(results, summary)),
        section("Failures", _failures(results)),
        section("Skipped for lack of time", skipped),
    )


def report(results: Results, summary: Summary) -> str:
    """The overview, and every kernel's time, compile time and memory."""
    peaks = _per_kernel(results, lambda each: _mebibytes(each.peak_bytes))
    return document(
        overview(results, summary),
        section("Time, ms", _per_kernel(results, lambda each: number(each.seconds, 1e3))),
        section("Compile time, s", _per_kernel(results, lambda each: number(each.compile_seconds))),
        section("Peak memory, MiB", peaks and f"{_MEMORY_NOTE}\n\n{peaks}"),
    )


def _per_kernel(results: Results, cell: Callable[[Measurement], str]) -> str:
    """A table of one figure, with a column for each framework that has it."""
    columns = {name: [cell(results.get(kernel, name)) for kernel in results.kernels] for name in results.frameworks}
    shown = {results.label(name): cells for name, cells in columns.items() if set(cells) != {"-"}}
    rows = [list(row) for row in zip(results.kernels, *shown.values(), strict=True)]
    return table(["kernel", *shown], rows) if shown else ""


def _mebibytes(size: float | None) -> str:
    return "-" if size is None else f"{size / 2**20:.1f}"


def _heading(results: Results) -> str:
    lines = [
        f"Date: {results.date}",
        f"Machine: {', '.join(results.machine.values())}",
        f"Versions: {', '.join(f'{name} {version}' for name, version in results.versions.items())}",
    ]
    if results.rounds > 1:
        lines.append(f"Each time and compile time is the best of {results.rounds} processes")
    if results.compile_jobs > 1:
        lines.append(f"The peers' ports were compiled {results.compile_jobs} at a time, which can take them longer")
    for origin in dict.fromkeys(results.stored.values()):
        names = ", ".join(name for name, source in results.stored.items() if source == origin)
        lines.append(f"**From another run, so for direction only: {names}** ({origin})")
    lines += [f"{name} is missing: {reason}" for name, reason in results.missing.items()]
    lines += [f"{step}: **{each.status}**: {each.detail}" for step, each in results.verdicts.items()]
    return f"# {results.suite} kernels, preset {results.preset}\n\n{bullets(lines)}"


def _totals(results: Results, summary: Summary) -> str:
    totals = summary.totals.values()
    rows = [
        [f"valid, of {len(results.kernels)}", *(str(each.valid) for each in totals)],
        ["geometric-mean speed-up over those", *(number(each.geomean_speedup) for each in totals)],
        ["median compile time, s", *(number(each.median_compile_seconds) for each in totals)],
        ["median peak memory, MiB", *(_mebibytes(each.median_peak_bytes) for each in totals)],
    ]
    return table(["", *map(results.label, summary.totals)], [row for row in rows if set(row[1:]) != {"-"}])


def _standing(results: Results, standing: Standing) -> str:
    def listed(title: str, kernels: list[str]) -> str:
        return f"{title}: {len(kernels)}: {', '.join(kernels)}" if kernels else f"{title}: none"

    def ratios(found: dict[str, float]) -> list[str]:
        return [f"{kernel} ({number(ratio)}x)" for kernel, ratio in found.items()]

    lines = []
    if best := standing.against_best:
        lines.append(f"Geometric mean against {best.rival}: **{number(best.ratio)}x** on {best.kernels} kernels")
    lines.append(listed("Not valid", standing.not_valid))
    if any(map(is_peer, results.frameworks)):
        lines.append(listed(f"Under {LEAST_PEER_RATIO}x the best peer", ratios(standing.behind_peer)))
    if NUMPY in results.frameworks:
        extra = [f"{kernel} (+{_mebibytes(size)} MiB)" for kernel, size in standing.extra_bytes.items()]
        lines.append(listed(f"Under {LEAST_NUMPY_RATIO}x NumPy", ratios(standing.behind_numpy)))
        lines.append(listed(f"More memory than NumPy by over {MEMORY_SLACK_BYTES >> 20} MiB", extra))
    return bullets(lines)


def _comparisons(summary: Summary) -> str:
    rows = [
        [
            f"{each.framework} against {each.rival}",
            f"{each.kernels} of its {each.rival_kernels}",
            *map(number, (each.geomean_speedup, each.rival_geomean_speedup, each.ratio)),
            str(each.wins),
            number(each.compile_ratio),
        ]
        for each in summary.comparisons
    ]
    header = ["", "kernels", "our geomean", "its geomean", "ratio", "we are faster on", "ratio of median compile times"]
    return table(header, rows)


def _speedups(results: Results) -> str:
    reference, *others = results.frameworks

    def cell(kernel: str, framework: str) -> str:
        found = results.get(kernel, framework)
        if found.status not in ("ok", "no port"):
            return found.status
        return number(found.seconds, 1e3) if framework == reference else number(results.speedup(kernel, framework))

    rows = [[kernel, *(cell(kernel, name) for name in results.frameworks)] for kernel in results.kernels]
    return table(["kernel", f"{results.label(reference)}, ms", *map(results.label, others)], rows)


def _floors(results: Results, summary: Summary) -> str:
    limits = results.limits
    if not (limits and summary.floors):
        return ""
    rates = [f"{number(limits.bytes_per_second, 1e-9)} GB/s beyond {_mebibytes(limits.cache_bytes)} MiB of cache"]
    rates += [f"{number(rate, 1e-9)} GFLOP/s in {dtype}" for dtype, rate in limits.operations_per_second.items()]
    rows = [
        [
            kernel,
            number(floor.seconds, 1e3),
            floor.limit,
            *(number(results.get(kernel, name).seconds, 1 / floor.seconds) for name in summary.standings),
        ]
        for kernel, floor in summary.floors.items()
    ]
    header = ["kernel", "floor, ms", "set by", *(f"{name} / floor" for name in summary.standings)]
    return f"{_FLOOR_NOTE} Measured: {', '.join(rates)}.\n\n{table(header, rows)}"


def _bandwidth_shares(results: Results, summary: Summary) -> str:
    if not results.limits or results.limits.operations_per_second:
        return ""
    rate, shares = results.limits.bytes_per_second, dict(summary.bandwidth_shares)
    if shares:
        shares["geometric mean"] = statistics.geometric_mean(shares.values())
    rows = [[kernel, number(share * rate, 1e-9), f"{share:.0%}"] for kernel, share in shares.items()]
    measured = f"A copy within the device reads and writes {number(rate, 1e-9)} GB/s."
    return f"{measured} {_SHARE_NOTE}\n\n{table(['kernel', 'GB/s', 'share'], rows)}"


def _failures(results: Results) -> str:
    return bullets(
        f"{kernel}, {results.label(framework)}: {measurement.reason}"
        for kernel, row in results.kernels.items()
        for framework, measurement in row.items()
        if measurement.reason
    )
