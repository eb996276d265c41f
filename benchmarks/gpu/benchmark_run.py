"""The tests, the benchmark and the sanitizer on a GPU, within a deadline. Results are saved as they come."""

import math
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import store
from benchmarks.case import Case, Port
from benchmarks.gpu import verdicts
from benchmarks.gpu.arrays import Gpu, Hardware
from benchmarks.gpu.bandwidth import measure_limits
from benchmarks.gpu.contenders import OURS, Contender
from benchmarks.gpu.measure import measure
from benchmarks.gpu.pool import POLL_SECONDS, outcome_of
from benchmarks.gpu.references import References
from benchmarks.gpu.report import Record, Verdict
from benchmarks.isolation import JobError, Process
from benchmarks.markdown import number
from benchmarks.results import Measurement
from benchmarks.worker import wait_for_turn

# Of the whole time, the most that each may take.
_TESTS_SHARE, _SANITIZER_SHARE = 0.3, 0.1
# A peer's turn may take this many times an even share of the time that is left, but always a few seconds.
_TURN_SHARES, _SHORTEST_TURN = 2, 5.0


@dataclass(frozen=True)
class Settings:
    out: Path
    tests: Path | None
    small_cases: list[Case]  # for the sanitizer; none if it is not wanted
    input_cache: Path | None
    jobs: int
    seconds: float
    timeout: float
    budget: float


class Run:
    def __init__(self, record: Record, gpu: Gpu, hardware: Hardware, settings: Settings, scratch: Path) -> None:
        self._record, self._gpu, self._hardware, self._settings = record, gpu, hardware, settings
        self._scratch, self._logs = scratch, settings.out / "logs"
        self._started = time.monotonic()
        self._sanitizes = bool(settings.small_cases) and verdicts.has_sanitizer()
        self._deadline = self._started + settings.seconds * (1 - _SANITIZER_SHARE * self._sanitizes)

    def run(self, cases: list[Case], contenders: dict[str, Contender]) -> None:
        settings, record = self._settings, self._record
        record.verdicts["tests"] = Verdict("not run", "not reached" if settings.tests else "not asked for")
        why_not = "not reached" if self._sanitizes else "not on PATH" if settings.small_cases else "not asked for"
        record.verdicts[verdicts.SANITIZER] = Verdict("not run", why_not)
        record.save(settings.out)

        storage, half = settings.input_cache or self._scratch, max(1, settings.jobs // 2)
        self._references = References(cases, storage, self._scratch, self._logs, half, settings.seconds)
        with closing(self._references):
            if settings.tests:
                self._test(settings.tests, half)
            present = self._present(contenders)
            self._measure_limits()
            self._benchmark(present)
        if self._sanitizes:
            until = self._started + settings.seconds
            found = verdicts.sanitize(settings.small_cases, self._gpu, self._scratch, self._logs, settings.jobs, until)
            self._conclude(verdicts.SANITIZER, found)

    def _test(self, tests: Path, jobs: int) -> None:
        job = partial(verdicts.run_tests, tests, self._settings.out / "tests.log", jobs)
        outcome = self._alone(job, "tests", _TESTS_SHARE * self._settings.seconds)
        is_cut_short = isinstance(outcome, JobError)
        self._conclude("tests", Verdict("failed", f"{outcome} (see tests.log)") if is_cut_short else outcome)

    def _present(self, contenders: dict[str, Contender]) -> dict[str, Contender]:
        """Starting a peer is the only way to tell whether it was installed with support for CUDA."""
        missing = self._record.missing
        for name, each in contenders.items():
            if not each.framework.installed():
                missing[name] = "it is not installed"
            elif name != OURS and self._has_failed(outcome := self._alone(each.framework.start, name)):
                missing[name] = f"it does not start: {outcome}"
        self._record.results.frameworks = [name for name in contenders if name not in missing]
        return {name: contenders[name] for name in self._record.results.frameworks}

    def _measure_limits(self) -> None:
        if self._has_failed(outcome := self._alone(partial(measure_limits, self._gpu), "bandwidth")):
            self._conclude("copy bandwidth", Verdict("failed", str(outcome)))
        elif not isinstance(outcome, JobError):
            self._record.results.limits = outcome

    def _benchmark(self, contenders: dict[str, Contender]) -> None:
        references, count = self._references, len(contenders)
        while references and self._left() > 0:
            references.poll()
            batch = references.take(max(1, self._settings.jobs // count), self._hardware.memory_bytes // count)
            if batch:
                self._run_batch(batch, contenders)
            else:
                time.sleep(POLL_SECONDS)
        for kernel, reason in references.failures.items():
            for name in contenders:
                self._note(kernel, name, [Measurement("failed", reason=reason)])

    def _run_batch(self, cases: list[Case], contenders: dict[str, Contender]) -> None:
        """All ports warm up side by side. Then each has the GPU to itself, while the others sleep."""
        with ExitStack() as stack:
            started = {
                (case.name, name): {
                    port.variant: stack.enter_context(closing(self._start(case, each, port)))
                    for port in each.framework.ports(case)
                }
                for case in cases
                for name, each in contenders.items()
            }
            self._wait_for([process for ports in started.values() for process in ports.values()])
            for (kernel, name), ports in started.items():
                self._note(kernel, name, [self._turn(name, variant, process) for variant, process in ports.items()])
        if not self._settings.input_cache:
            for case in cases:
                shutil.rmtree(self._references.folder(case))

    def _start(self, case: Case, contender: Contender, port: Port) -> Process:
        job = partial(_measure_stored, case, contender, port, self._references.folder(case), self._settings.budget)
        log = self._logs / f"{case.name}.{contender.framework.name}.{port.variant}.log"
        return Process(job, self._scratch, self._settings.timeout, log)

    def _turn(self, framework: str, variant: str, process: Process) -> Measurement:
        self._references.poll()
        limit = self._settings.timeout
        if framework != OURS:
            kernels_left = max(1, len(self._record.wanted) - len(self._record.results.kernels))
            limit = min(limit, max(_SHORTEST_TURN, _TURN_SHARES * self._left() / kernels_left))
        if self._left() <= 0:
            return Measurement("not run")
        if self._has_failed(outcome := outcome_of(process, min(limit, self._left()))):
            return Measurement("failed", variant, reason=str(outcome))
        return Measurement("not run") if isinstance(outcome, JobError) else outcome

    def _has_failed(self, outcome: object) -> bool:
        """Being cut short by the deadline is no failure."""
        return isinstance(outcome, JobError) and self._left() > 0

    def _alone(self, job: Callable[[], Any], name: str, timeout: float | None = None) -> Any:
        limit = max(0.0, min(timeout or self._settings.timeout, self._left()))
        with closing(Process(job, self._scratch, limit, self._logs / f"{name}.log")) as process:
            while process.is_busy():
                self._pause()
            return outcome_of(process)

    def _wait_for(self, processes: list[Process]) -> None:
        # A sum asks them all, and asking is what ends one that is over its limit.
        while sum(process.is_busy() for process in processes) and self._left() > 0:
            self._pause()

    def _pause(self) -> None:
        self._references.poll()
        time.sleep(POLL_SECONDS)

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _note(self, kernel: str, framework: str, attempts: list[Measurement]) -> None:
        best = min(attempts, key=lambda each: each.seconds or math.inf, default=Measurement("no port"))
        self._record.results.kernels.setdefault(kernel, {})[framework] = best
        outcome = f"{number(best.seconds, 1e3)} ms" if best.seconds else best.reason or best.status
        self._publish(f"{kernel}, {framework}: {outcome}")

    def _conclude(self, step: str, verdict: Verdict) -> None:
        self._record.verdicts[step] = verdict
        self._publish(f"{step}: {verdict.status}: {verdict.detail}")

    def _publish(self, line: str) -> None:
        print(f"[{time.monotonic() - self._started:.0f} s] {line}", file=sys.stderr)
        self._record.save(self._settings.out)


def _measure_stored(case: Case, contender: Contender, port: Port, folder: Path, budget: float) -> Measurement:
    return measure(case, contender, port, store.load(folder), budget, wait_for_turn)
