"""The record of a run on a GPU, and its results.json and results.md."""

import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from benchmarks.gpu import bandwidth
from benchmarks.gpu.contenders import OURS
from benchmarks.markdown import failures, heading, number, section, table
from benchmarks.results import Results
from benchmarks.summary import average

_SHARE_NOTE = (
    "The bytes of arguments and results, each counted once even if it is both read and written, over sdfgjit's time, "
    f"as a share of the copy bandwidth. Shown for kernels with {bandwidth.LEAST_CACHE_MULTIPLE} or more times the "
    f"cache's size in data, and at most {bandwidth.MOST_OPERATIONS_PER_BYTE} floating-point operations for each byte."
)


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "failed", "not run"]
    detail: str


@dataclass(frozen=True)
class Lead:
    """sdfgjit against a peer, on the kernels that both have valid."""

    kernels: int
    geomean_ratio: float | None
    wins: int


@dataclass
class Record:
    results: Results
    wanted: list[str]
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # of the steps beside the benchmark
    missing: dict[str, str] = field(default_factory=dict)  # why a peer cannot run

    def has_failed(self) -> bool:
        """A peer's failure is just a result, and so is running out of time, once something has been measured."""
        ours = {self.results.get(kernel, OURS).status for kernel in self.wanted} - {"not run"}
        return ours != {"ok"} or any(each.status == "failed" for each in self.verdicts.values())

    def skipped(self) -> dict[str, list[str]]:
        """By kernel, the frameworks that have not had their turn."""
        found = {
            kernel: [name for name in self.results.frameworks if self.results.get(kernel, name).status == "not run"]
            for kernel in self.wanted
        }
        return {kernel: names for kernel, names in found.items() if names}

    def ratio(self, kernel: str, peer: str) -> float | None:
        ours, theirs = (self.results.get(kernel, name).seconds for name in (OURS, peer))
        return theirs / ours if ours and theirs else None

    def leads(self) -> dict[str, Lead]:
        def lead(peer: str) -> Lead:
            ratios = [ratio for kernel in self.wanted if (ratio := self.ratio(kernel, peer))]
            return Lead(len(ratios), average(statistics.geometric_mean, ratios), sum(ratio > 1 for ratio in ratios))

        return {name: lead(name) for name in self.results.frameworks if name != OURS}

    def shares(self) -> dict[str, float]:
        if not (limits := self.results.limits):
            return {}
        found = {kernel: bandwidth.share(self.results.get(kernel, OURS), limits) for kernel in self.wanted}
        return {kernel: share for kernel, share in found.items() if share}

    def save(self, out: Path) -> None:
        summary = {
            "verdicts": {name: asdict(each) for name, each in self.verdicts.items()},
            "missing": self.missing,
            "skipped": self.skipped(),
            "leads": {name: asdict(each) for name, each in self.leads().items()},
            "bandwidth_shares": self.shares(),
        }
        self.results.save(out / "results.json", summary)
        (out / "results.md").write_text(markdown(self))


def markdown(record: Record) -> str:
    results = record.results
    facts = [f"- {name}: **{each.status}**: {each.detail}\n" for name, each in record.verdicts.items()]
    facts += [f"- {name} is missing: {reason}\n" for name, reason in record.missing.items()]
    valid = sum(results.get(kernel, OURS).status == "ok" for kernel in record.wanted)
    facts.append(f"- {OURS} is valid on {valid} of {len(record.wanted)} kernels\n")
    leads = [
        [f"{OURS} against {peer}", str(each.kernels), number(each.geomean_ratio), str(each.wins)]
        for peer, each in record.leads().items()
    ]
    skipped = "".join(f"- {kernel}: {', '.join(names)}\n" for kernel, names in record.skipped().items())
    sections = [
        heading(results),
        section("Summary", "".join(facts)),
        section(
            "Head to head, on the kernels that both have valid",
            table(["", "kernels", "geometric mean of ratios", "we are faster on"], leads),
        ),
        section("Times (`-`: no port)", _times(record)),
        section("Streaming kernels and reductions", _shares(record)),
        section("Failures", failures(results)),
        section("Skipped for lack of time", skipped),
    ]
    return "\n".join(filter(None, sections))


def _times(record: Record) -> str:
    def cell(kernel: str, framework: str) -> str:
        found = record.results.get(kernel, framework)
        return number(found.seconds, 1e3) if found.status in ("ok", "no port") else found.status

    names, peers = record.results.frameworks, list(record.leads())
    rows = [
        [kernel, *(cell(kernel, name) for name in names), *(number(record.ratio(kernel, peer)) for peer in peers)]
        for kernel in sorted(record.results.kernels)
    ]
    return table(["kernel", *(f"{name}, ms" for name in names), *(f"{peer} / {OURS}" for peer in peers)], rows)


def _shares(record: Record) -> str:
    if not (limits := record.results.limits):
        return ""
    rate, shares = limits.bytes_per_second, record.shares()
    rows = [[kernel, number(share * rate, 1e-9), f"{share:.0%}"] for kernel, share in shares.items()]
    if shares:
        mean = statistics.geometric_mean(shares.values())
        rows.append(["geometric mean", number(mean * rate, 1e-9), f"{mean:.0%}"])
    measured = f"A copy within the device reads and writes {number(rate, 1e-9)} GB/s."
    return f"{measured} {_SHARE_NOTE}\n\n{table(['kernel', 'GB/s', 'share'], rows)}"
