"""The record of a run, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchmarks.harness.errors import UsageError

NUMPY = "numpy"


def is_ours(framework: str) -> bool:
    """Whether a name is that of this checkout's sdfgjit, with any options."""
    return framework.startswith("sdfgjit")


def is_peer(framework: str) -> bool:
    """Whether a name is that of a rival, whose failure is a result and not an error."""
    return framework != NUMPY and not is_ours(framework)


@dataclass(frozen=True)
class Counts:
    """The least work that a call needs."""

    operations: dict[str, int]  # floating-point operations, by the name of the real dtype
    footprint: int  # the bytes of arguments and results that are read or written, each once


@dataclass(frozen=True)
class Limits:
    """What a device can do at best."""

    bytes_per_second: float
    cache_bytes: int
    operations_per_second: dict[str, float]  # by dtype; not measured on a GPU


@dataclass(frozen=True)
class Measurement:
    """One framework on one kernel. Only a valid result has figures."""

    status: Literal["ok", "invalid", "failed", "no port", "not run"]
    variant: str | None = None
    seconds: float | None = None
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    calls: int = 0
    reason: str | None = None
    ports: dict[str, float | None] = field(default_factory=dict)  # the seconds of every variant tried
    rounds: list[float] = field(default_factory=list)  # the seconds of every round
    operations: dict[str, int] | None = None  # by dtype, where the SDFG gives counts
    footprint_bytes: int = 0


@dataclass(frozen=True)
class Verdict:
    """The outcome of a step beside the measurements, such as the tests."""

    status: Literal["passed", "failed", "not run"]
    detail: str


@dataclass
class Results:
    """A run so far. `kernels` has a row for each kernel that was asked for, which fills as the run goes on."""

    suite: str
    preset: str
    date: str
    machine: dict[str, str]
    versions: dict[str, str]
    frameworks: list[str]  # Speed-ups are over the first.
    kernels: dict[str, dict[str, Measurement]]
    stored: dict[str, str] = field(default_factory=dict)  # for a framework taken from another run: which run
    missing: dict[str, str] = field(default_factory=dict)  # for a peer that cannot run: why
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by step
    limits: Limits | None = None
    compile_jobs: int = 1
    rounds: int = 1

    def get(self, kernel: str, framework: str) -> Measurement:
        return self.kernels.get(kernel, {}).get(framework) or Measurement("not run")

    def speedup(self, kernel: str, framework: str) -> float | None:
        """The first framework's time over this one's, if both are valid."""
        reference, seconds = self.get(kernel, self.frameworks[0]).seconds, self.get(kernel, framework).seconds
        return reference / seconds if reference and seconds else None

    def label(self, framework: str) -> str:
        return f"{framework} (other run)" if framework in self.stored else framework

    def has_failed(self) -> bool:
        """Whether a step, sdfgjit or NumPy failed. Running out of time is no failure, once something is measured."""
        required = [name for name in self.frameworks if not is_peer(name) and name not in self.stored]
        statuses = {self.get(kernel, name).status for kernel in self.kernels for name in required}
        if statuses and statuses - {"not run"} != {"ok"}:
            return True
        return any(each.status == "failed" for each in self.verdicts.values())

    def save(self, path: Path, summary: dict[str, Any]) -> None:
        write_json(path, asdict(self) | {"summary": summary})

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            record = json.loads(path.read_text())
            del record["summary"]
            record["kernels"] = {
                kernel: {framework: Measurement(**fields) for framework, fields in row.items()}
                for kernel, row in record["kernels"].items()
            }
            record["verdicts"] = {step: Verdict(**fields) for step, fields in record.get("verdicts", {}).items()}
            if record.get("limits"):
                record["limits"] = Limits(**record["limits"])
            return cls(**record)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {path} as benchmark results: {error}") from error


def write_json(path: Path, record: dict[str, Any]) -> None:
    draft = path.with_suffix(".part")  # so that a reader never meets half a file
    draft.write_text(json.dumps(record, indent=1) + "\n")
    draft.replace(path)
