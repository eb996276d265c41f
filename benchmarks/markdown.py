"""A run as Markdown tables."""

from collections.abc import Callable

from benchmarks.frameworks import BASELINE
from benchmarks.results import Results
from benchmarks.summary import Summary

_MEMORY_NOTE = (
    "The growth of the resident set during a call after the first. Buffers that a framework keeps from one call to the "
    "next, as DaCe does with temporaries, do not show."
)


def number(value: float | None, scale: float = 1.0) -> str:
    if value is None:
        return "-"
    value *= scale
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def overview(results: Results, summary: Summary) -> str:
    """The summary, the speed-ups and the failures: what is worth printing at the end of a run."""
    sections = [
        _header(results),
        _section("Summary", _totals(results, summary)),
        _section("Head to head, on the kernels that both have valid", _comparisons(summary)),
        _section("Speed-up over NumPy (`-`: no port)", _speedups(results)),
        _section("Failures", _failures(results)),
    ]
    return "\n".join(filter(None, sections))


def report(results: Results, summary: Summary) -> str:
    def per_kernel(frameworks: list[str], cell: Callable[[str, str], str]) -> str:
        rows = [[kernel, *(cell(kernel, name) for name in frameworks)] for kernel in results.kernels]
        return _table(["kernel", *map(results.label, frameworks)], rows) if frameworks else ""

    times = per_kernel(results.frameworks, lambda *key: number(results.get(*key).seconds, 1e3))
    compiles = per_kernel(_compilers(results), lambda *key: number(results.get(*key).compile_seconds))
    peaks = per_kernel(results.frameworks, lambda *key: _mebibytes(results.get(*key).peak_bytes))
    sections = [
        overview(results, summary),
        _section("Time, ms", times),
        _section("Compile time, s", compiles),
        _section("Peak memory, MiB", f"{_MEMORY_NOTE}\n\n{peaks}"),
    ]
    return "\n".join(filter(None, sections))


def _compilers(results: Results) -> list[str]:
    return [name for name in results.frameworks if name != BASELINE]


def _mebibytes(size: float | None) -> str:
    return "-" if size is None else f"{size / 2**20:.1f}"


def _header(results: Results) -> str:
    lines = [
        f"# {results.suite} kernels, preset {results.preset}\n",
        f"- Date: {results.date}",
        f"- Machine: {', '.join(results.machine.values())}",
        f"- Versions: {', '.join(f'{name} {version}' for name, version in results.versions.items())}",
    ]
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
    return _table(["", *map(results.label, summary.totals)], rows)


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
    return _table(["", "kernels", "our geomean", "its geomean", "ratio", "we are faster on"], rows)


def _speedups(results: Results) -> str:
    def cell(kernel: str, framework: str) -> str:
        status = results.get(kernel, framework).status
        return number(results.speedup(kernel, framework)) if status in ("ok", "no port") else status

    names = _compilers(results)
    rows = [
        [kernel, number(results.get(kernel, BASELINE).seconds, 1e3), *(cell(kernel, name) for name in names)]
        for kernel in results.kernels
    ]
    return _table(["kernel", f"{results.label(BASELINE)}, ms", *map(results.label, names)], rows)


def _failures(results: Results) -> str:
    return "".join(
        f"- {kernel}, {results.label(framework)}: {measurement.reason}\n"
        for kernel, row in results.kernels.items()
        for framework, measurement in row.items()
        if measurement.reason
    )


def _section(title: str, body: str) -> str:
    return f"## {title}\n\n{body}" if body else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    if not rows:
        return ""
    first, *widths = (max(3, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in (header, rule, *rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
