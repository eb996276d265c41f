"""A run as Markdown tables."""

from collections.abc import Callable

from benchmarks.frameworks import BASELINE
from benchmarks.results import Results
from benchmarks.summary import LEAST_NUMPY_RATIO, LEAST_PEER_RATIO, MEMORY_SLACK_BYTES, Standing, Summary

_MEMORY_NOTE = (
    "The growth of the resident set during a call after the first, plus, for sdfgjit, the freed buffers that its "
    "runtime held before the call. Buffers that a peer keeps between calls, as DaCe does with temporaries, do not show."
)
_FLOOR_NOTE = (
    "The larger of two times: the bytes of arguments and results, each once and less the size of the caches, at the "
    "measured bandwidth; and the floating-point operations at the measured rate of a matrix product. A kernel has none "
    "if its control flow depends on data, if both times are zero, or if any framework was faster."
)


def number(value: float | None, scale: float = 1.0) -> str:
    if value is None:
        return "-"
    value *= scale
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def overview(results: Results, summary: Summary) -> str:
    """The summary, the speed-ups and the failures: what is worth printing at the end of a run."""
    sections = [
        heading(results),
        section("Summary", _totals(results, summary)),
        *(section(f"Goals: {name}", _standing(each)) for name, each in summary.standings.items()),
        section("Head to head, on the kernels that both have valid", _comparisons(summary)),
        section("Speed-up over NumPy (`-`: no port)", _speedups(results)),
        section("Floors", _floors(results, summary)),
        section("Failures", failures(results)),
    ]
    return "\n".join(filter(None, sections))


def report(results: Results, summary: Summary) -> str:
    def per_kernel(frameworks: list[str], cell: Callable[[str, str], str]) -> str:
        rows = [[kernel, *(cell(kernel, name) for name in frameworks)] for kernel in results.kernels]
        return table(["kernel", *map(results.label, frameworks)], rows) if frameworks else ""

    times = per_kernel(results.frameworks, lambda *key: number(results.get(*key).seconds, 1e3))
    compiles = per_kernel(_compilers(results), lambda *key: number(results.get(*key).compile_seconds))
    peaks = per_kernel(results.frameworks, lambda *key: _mebibytes(results.get(*key).peak_bytes))
    sections = [
        overview(results, summary),
        section("Time, ms", times),
        section("Compile time, s", compiles),
        section("Peak memory, MiB", f"{_MEMORY_NOTE}\n\n{peaks}"),
    ]
    return "\n".join(filter(None, sections))


def _compilers(results: Results) -> list[str]:
    return [name for name in results.frameworks if name != BASELINE]


def _mebibytes(size: float | None) -> str:
    return "-" if size is None else f"{size / 2**20:.1f}"


def heading(results: Results) -> str:
    lines = [
        f"# {results.suite} kernels, preset {results.preset}\n",
        f"- Date: {results.date}",
        f"- Machine: {', '.join(results.machine.values())}",
        f"- Versions: {', '.join(f'{name} {version}' for name, version in results.versions.items())}",
    ]
    if results.compile_jobs > 1:
        lines.append(
            f"- The peers' ports were compiled {results.compile_jobs} at a time, which can lengthen their compile times"
        )
    for origin in dict.fromkeys(results.stored.values()):
        names = ", ".join(name for name, source in results.stored.items() if source == origin)
        lines.append(f"- **From another run, so for direction only: {names}** ({origin})")
    return "\n".join(lines) + "\n"


def _totals(results: Results, summary: Summary) -> str:
    totals = summary.totals.values()
    rows = [
        [f"valid, of {len(results.kernels)}", *(str(each.valid) for each in totals)],
        ["geometric-mean speed-up over those", *(number(each.geomean_speedup) for each in totals)],
        ["median compile time, s", *(number(each.median_compile_seconds) for each in totals)],
        ["median peak memory, MiB", *(_mebibytes(each.median_peak_bytes) for each in totals)],
    ]
    return table(["", *map(results.label, summary.totals)], rows)


def _standing(standing: Standing) -> str:
    def listed(title: str, kernels: list[str]) -> str:
        return f"- {title}: " + (f"{len(kernels)}: {', '.join(kernels)}\n" if kernels else "none\n")

    def ratios(found: dict[str, float]) -> list[str]:
        return [f"{kernel} ({number(ratio)}x)" for kernel, ratio in found.items()]

    extra = [f"{kernel} (+{_mebibytes(size)} MiB)" for kernel, size in standing.extra_bytes.items()]
    lines = [
        listed("Not valid", standing.not_valid),
        listed(f"Under {LEAST_PEER_RATIO}x the best peer", ratios(standing.behind_peer)),
        listed(f"Under {LEAST_NUMPY_RATIO}x NumPy", ratios(standing.behind_numpy)),
        listed(f"More memory than NumPy by over {MEMORY_SLACK_BYTES >> 20} MiB", extra),
    ]
    if best := standing.against_best:
        lines.insert(0, f"- Geometric mean against {best.rival}: **{number(best.ratio)}x** on {best.kernels} kernels\n")
    return "".join(lines)


def _floors(results: Results, summary: Summary) -> str:
    if not (results.limits and summary.floors):
        return ""
    limits = results.limits
    peaks = ", ".join(
        f"{number(rate, 1e-9)} GFLOP/s in {dtype}" for dtype, rate in limits.operations_per_second.items()
    )
    measured = f"{number(limits.bytes_per_second, 1e-9)} GB/s beyond {_mebibytes(limits.cache_bytes)} MiB of cache"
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
    return f"{_FLOOR_NOTE} Measured: {measured}, {peaks}.\n\n{table(header, rows)}"


def _comparisons(summary: Summary) -> str:
    rows = [
        [
            f"{each.framework} against {each.rival}",
            f"{each.kernels} of its {each.rival_kernels}",
            *map(number, (each.geomean_speedup, each.rival_geomean_speedup, each.ratio)),
            str(each.wins),
        ]
        for each in summary.comparisons
    ]
    return table(["", "kernels", "our geomean", "its geomean", "ratio", "we are faster on"], rows)


def _speedups(results: Results) -> str:
    def cell(kernel: str, framework: str) -> str:
        status = results.get(kernel, framework).status
        return number(results.speedup(kernel, framework)) if status in ("ok", "no port") else status

    names = _compilers(results)
    rows = [
        [kernel, number(results.get(kernel, BASELINE).seconds, 1e3), *(cell(kernel, name) for name in names)]
        for kernel in results.kernels
    ]
    return table(["kernel", f"{results.label(BASELINE)}, ms", *map(results.label, names)], rows)


def failures(results: Results) -> str:
    return "".join(
        f"- {kernel}, {results.label(framework)}: {measurement.reason}\n"
        for kernel, row in results.kernels.items()
        for framework, measurement in row.items()
        if measurement.reason
    )


def section(title: str, body: str) -> str:
    return f"## {title}\n\n{body}" if body else ""


def table(header: list[str], rows: list[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    if not rows:
        return ""
    first, *widths = (max(3, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in (header, rule, *rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
