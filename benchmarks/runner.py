"""Takes one kernel through the frameworks, one process for each port."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks import store
from benchmarks.case import Case, Port
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.isolation import JobError, run_isolated
from benchmarks.measure import measure
from benchmarks.results import Measurement

# Some of NPBench's initializers are Python loops over millions of elements.
_PREPARATION_TIMEOUT = 1800.0


@dataclass(frozen=True)
class Runner:
    scratch: Path
    logs: Path
    input_cache: Path | None
    timeout: float
    budget: float

    def run(self, case: Case, frameworks: list[str]) -> Iterator[tuple[str, Measurement]]:
        folder = (self.input_cache or self.scratch) / store.folder_name(case)
        failure = self._prepare(case, folder)
        for name in frameworks:
            yield name, failure or self._best_port(case, name, folder)
        if not self.input_cache:
            shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, case: Case, folder: Path) -> Measurement | None:
        if not store.exists(folder):
            log = self.logs / f"{case.name}.inputs.log"
            try:
                run_isolated(partial(store.create, case, folder), self.scratch, _PREPARATION_TIMEOUT, log)
            except JobError as error:
                return Measurement("failed", reason=f"no inputs or reference: {error}")
        return None

    def _best_port(self, case: Case, framework: str, folder: Path) -> Measurement:
        attempts = [self._attempt(case, framework, port, folder) for port in FRAMEWORKS[framework].ports(case)]
        if not attempts:
            return Measurement("no port")
        best = min(attempts, key=lambda attempt: attempt.seconds or math.inf)
        return replace(best, ports={str(attempt.variant): attempt.seconds for attempt in attempts})

    def _attempt(self, case: Case, framework: str, port: Port, folder: Path) -> Measurement:
        job = partial(_measure_stored, case, framework, port, folder, self.budget)
        log = self.logs / f"{case.name}.{framework}.{port.variant}.log"
        try:
            return run_isolated(job, self.scratch, self.timeout, log)
        except JobError as error:
            return Measurement("failed", port.variant, reason=str(error))


def _measure_stored(case: Case, framework: str, port: Port, folder: Path, budget: float) -> Measurement:
    return measure(case, FRAMEWORKS[framework], port, store.load(folder), budget)
