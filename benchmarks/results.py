"""The record of a run, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchmarks.frameworks import BASELINE
from benchmarks.limits import Limits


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
    operations: dict[str, int] | None = None  # by dtype, where the SDFG gives counts
    footprint_bytes: int = 0


@dataclass
class Results:
    suite: str
    preset: str
    date: str
    machine: dict[str, str]
    versions: dict[str, str]
    frameworks: list[str]
    kernels: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    stored: dict[str, str] = field(default_factory=dict)  # for a framework taken from another run: which run
    limits: Limits | None = None
    compile_jobs: int = 1

    def get(self, kernel: str, framework: str) -> Measurement:
        return self.kernels.get(kernel, {}).get(framework) or Measurement("not run")

    def speedup(self, kernel: str, framework: str) -> float | None:
        baseline, seconds = self.get(kernel, BASELINE).seconds, self.get(kernel, framework).seconds
        return baseline / seconds if baseline and seconds else None

    def label(self, framework: str) -> str:
        return f"{framework} (other run)" if framework in self.stored else framework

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
            if record.get("limits"):
                record["limits"] = Limits(**record["limits"])
            return cls(**record)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path} as benchmark results: {error}") from error


def write_json(path: Path, record: dict[str, Any]) -> None:
    draft = path.with_suffix(".part")  # so that a reader never meets half a file
    draft.write_text(json.dumps(record, indent=1) + "\n")
    draft.replace(path)
