"""Takes one kernel through the frameworks, one process for each port."""

import math
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from benchmarks import store
from benchmarks.case import Case, Port
from benchmarks.frameworks import FRAMEWORKS, PEERS
from benchmarks.isolation import JobError, Process, run_isolated
from benchmarks.measure import measure
from benchmarks.results import Measurement
from benchmarks.worker import wait_for_turn

# Some of NPBench's initializers are Python loops over millions of elements.
_PREPARATION_TIMEOUT = 1800.0


@dataclass(frozen=True)
class Runner:
    scratch: Path
    logs: Path
    input_cache: Path | None
    timeout: float
    budget: float
    _compiled: dict[tuple[str, str, str], Process] = field(default_factory=dict)

    def compile_ahead(self, cases: list[Case], frameworks: list[str], at_once: int) -> None:
        """Compiles the peers' ports side by side. On return they all sleep, each until `run` comes to it."""
        ready = [case for case in cases if not self._prepare(case, self._folder(case))]
        for name in (name for name in frameworks if name in PEERS):
            for case in ready:
                for port in FRAMEWORKS[name].ports(case):
                    self._wait_until_busy_at_most(at_once - 1)
                    self._compiled[case.name, name, port.variant] = self._start(case, name, port)
        self._wait_until_busy_at_most(0)

    def close(self) -> None:
        while self._compiled:
            self._compiled.popitem()[1].close()

    def run(self, case: Case, frameworks: list[str]) -> Iterator[tuple[str, Measurement]]:
        folder = self._folder(case)
        failure = self._prepare(case, folder)
        for name in frameworks:
            yield name, failure or self._best_port(case, name)
        if not self.input_cache:
            shutil.rmtree(folder, ignore_errors=True)

    def _wait_until_busy_at_most(self, count: int) -> None:
        while sum(process.is_busy() for process in self._compiled.values()) > count:
            time.sleep(0.05)

    def _folder(self, case: Case) -> Path:
        return (self.input_cache or self.scratch) / store.folder_name(case)

    def _prepare(self, case: Case, folder: Path) -> Measurement | None:
        if not store.exists(folder):
            log = self.logs / f"{case.name}.inputs.log"
            try:
                run_isolated(partial(store.create, case, folder), self.scratch, _PREPARATION_TIMEOUT, log)
            except JobError as error:
                return Measurement("failed", reason=f"no inputs or reference: {error}")
        return None

    def _best_port(self, case: Case, framework: str) -> Measurement:
        attempts = [self._attempt(case, framework, port) for port in FRAMEWORKS[framework].ports(case)]
        if not attempts:
            return Measurement("no port")
        best = min(attempts, key=lambda attempt: attempt.seconds or math.inf)
        return replace(best, ports={str(attempt.variant): attempt.seconds for attempt in attempts})

    def _start(self, case: Case, framework: str, port: Port) -> Process:
        job = partial(_measure_stored, case, framework, port, self._folder(case), self.budget)
        return Process(job, self.scratch, self.timeout, self.logs / f"{case.name}.{framework}.{port.variant}.log")

    def _attempt(self, case: Case, framework: str, port: Port) -> Measurement:
        process = self._compiled.pop((case.name, framework, port.variant), None) or self._start(case, framework, port)
        try:
            return process.finish()
        except JobError as error:
            return Measurement("failed", port.variant, reason=str(error))


def _measure_stored(case: Case, framework: str, port: Port, folder: Path, budget: float) -> Measurement:
    return measure(case, FRAMEWORKS[framework], port, store.load(folder), budget, wait_for_turn)
