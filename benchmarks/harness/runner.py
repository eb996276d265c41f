"""Takes kernels through frameworks, with one process for each port, and within a deadline if there is one."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import inputs
from benchmarks.harness.case import Case, Port
from benchmarks.harness.errors import JobError, UsageError
from benchmarks.harness.frameworks import Framework, Peer
from benchmarks.harness.input_queue import InputQueue
from benchmarks.harness.jobs import DIRECT, POLL_SECONDS, Job, Launcher, Process, Workspace
from benchmarks.harness.measure import measure
from benchmarks.harness.results import Measurement, Results, Verdict, is_peer
from benchmarks.harness.worker import wait_for_turn

# Under a deadline, a peer's turn may take this many times an even share of the time left, but always a few seconds.
_TURN_SHARES, _SHORTEST_TURN = 2, 5.0
# Each background job may be this many kernels ahead of the measurements.
_LOOKAHEAD = 3


@dataclass(frozen=True)
class Settings:
    """How a run is scheduled. By default nothing runs beside a job, and there is no deadline."""

    timeout: float  # seconds for one job
    budget: float  # seconds for one port's repeated calls
    input_cache: Path | None = None
    deadline: float = math.inf  # seconds for the whole run
    rounds: int = 1  # processes for each port, of which the best counts
    # The ports of a batch of kernels may compile side by side, and then sleep until each has its turn.
    compile_jobs: int = 1
    batch_size: int = 1
    batch_bytes: float = math.inf  # the memory that one framework may use for a batch
    background_jobs: int = 0  # jobs that make later kernels' inputs, even during timed calls
    # Measurements that are taken from another run and not made again, by kernel and framework.
    known: Mapping[tuple[str, str], Measurement] = field(default_factory=dict)


class Runner:
    """Fills `results`. It calls `save` after every change, so that a run that is cut short leaves what it has."""

    def __init__(
        self, cases: list[Case], results: Results, settings: Settings, workspace: Workspace, save: Callable[[], None]
    ) -> None:
        self.results, self.workspace = results, workspace
        self._settings, self._save = settings, save
        self._started = time.monotonic()
        self._queue = InputQueue(cases, workspace, settings.input_cache, settings.background_jobs)
        self._ahead: dict[tuple[str, str, str], Process] = {}  # by kernel, framework and variant

    def close(self) -> None:
        """Ends the jobs that still make inputs."""
        self._queue.close()

    def seconds_left(self) -> float:
        return self._started + self._settings.deadline - time.monotonic()

    def run_job(self, job: Job, name: str, timeout: float | None = None, launcher: Launcher = DIRECT) -> Any:
        """The outcome of a job that is not a port's. None if the deadline cut it short, which is no failure."""
        limit = min(timeout or self._settings.timeout, self.seconds_left())
        if limit <= 0:
            return None
        with closing(Process(job, name, self.workspace, limit, launcher)) as process:
            self._wait_for([process])
            return self._finish(process, limit)

    def conclude(self, step: str, verdict: Verdict) -> None:
        self.results.verdicts[step] = verdict
        self._publish(f"{step}: {verdict.status}: {verdict.detail}")

    def measure_limits(self, job: Job) -> None:
        """Records the device's limits, which `job` measures."""
        outcome = self.run_job(job, "limits")
        if isinstance(outcome, JobError):
            self.conclude("measuring the limits", Verdict("failed", str(outcome)))
        else:
            self.results.limits = outcome

    def benchmark(self, frameworks: list[Framework]) -> None:
        """Measures every kernel on those of the frameworks that can run, until the deadline."""
        frameworks = [framework for framework in frameworks if self._is_present(framework)]
        settings, queue = self._settings, self._queue
        while queue and self.seconds_left() > 0:
            queue.poll(max(settings.batch_size, _LOOKAHEAD * settings.background_jobs))
            while queue.failures:
                kernel, reason = queue.failures.popitem()
                for name in self.results.frameworks:
                    self._record(kernel, name, settings.known.get((kernel, name), Measurement("failed", reason=reason)))
            may_measure = settings.background_jobs or not queue.is_busy()
            if may_measure and (batch := queue.take(settings.batch_size, settings.batch_bytes)):
                self._run_batch(batch, frameworks)
            else:
                time.sleep(POLL_SECONDS)

    def _is_present(self, framework: Framework) -> bool:
        """Whether a framework starts. Records its versions, or for a peer why it does not; others must start."""
        name, problem = framework.name, "it is not installed"
        if framework.installed():
            outcome = self.run_job(framework.probe, name, launcher=framework.launcher)
            if not isinstance(outcome, JobError):
                self.results.versions |= outcome or {}
                return True
            problem = f"it does not start: {outcome}"
        if not isinstance(framework, Peer):
            raise UsageError(f"cannot run {name}: {problem}")
        self.results.missing[name] = problem
        self.results.frameworks.remove(name)
        self._publish(f"Skipping {name}: {problem}")
        return False

    def _run_batch(self, cases: list[Case], frameworks: list[Framework]) -> None:
        """Starts side by side the ports that may be. Then each port has the machine to itself, while others sleep."""
        known = self._settings.known
        wanted = [(case, [each for each in frameworks if (case.name, each.name) not in known]) for case in cases]
        with ExitStack() as stack:
            for case, measured in wanted:
                for framework in filter(self._starts_ahead, measured):
                    for port in framework.ports(case):
                        self._wait_for(self._ahead.values(), most_busy=self._settings.compile_jobs - 1)
                        if self.seconds_left() > 0:
                            process = stack.enter_context(closing(self._start(case, framework, port)))
                            self._ahead[case.name, framework.name, port.variant] = process
            self._wait_for(self._ahead.values())
            for case, measured in wanted:
                self._run_kernel(case, measured)
                self._queue.release(case)

    def _starts_ahead(self, framework: Framework) -> bool:
        """Whether a framework's ports compile beside others. sdfgjit's on the CPU never do: it would take longer."""
        return framework.device.is_gpu or (isinstance(framework, Peer) and self._settings.compile_jobs > 1)

    def _run_kernel(self, case: Case, frameworks: list[Framework]) -> None:
        for name in self.results.frameworks:
            if known := self._settings.known.get((case.name, name)):
                self._record(case.name, name, known)
        rounds: dict[str, list[Measurement]] = {framework.name: [] for framework in frameworks}
        for number in range(self._settings.rounds):
            # The order alternates, so that a drift in the machine's speed favours none.
            for framework in frameworks[::-1] if number % 2 else frameworks:
                attempts = [self._turn(case, framework, port) for port in framework.ports(case)]
                rounds[framework.name].append(best_port(attempts))
                self._record(case.name, framework.name, best_round(rounds[framework.name]))

    def _start(self, case: Case, framework: Framework, port: Port) -> Process:
        job = partial(_measure_stored, case, framework, port, self._queue.folder(case), self._settings.budget)
        name = f"{case.name}.{framework.name}.{port.variant}"
        return Process(job, name, self.workspace, self._settings.timeout, framework.launcher)

    def _turn(self, case: Case, framework: Framework, port: Port) -> Measurement:
        """The measurement of one port, which has the machine to itself meanwhile."""
        self._keep_inputs_coming()
        process = self._ahead.pop((case.name, framework.name, port.variant), None)
        if self.seconds_left() <= 0:
            return Measurement("not run")
        limit = self._settings.timeout
        if is_peer(framework.name):
            kernels_left = max(1, sum(not row for row in self.results.kernels.values()))
            limit = min(limit, max(_SHORTEST_TURN, _TURN_SHARES * self.seconds_left() / kernels_left))
        outcome = self._finish(process or self._start(case, framework, port), limit)
        if isinstance(outcome, JobError):
            return Measurement("failed", port.variant, reason=str(outcome))
        return outcome or Measurement("not run")

    def _finish(self, process: Process, limit: float) -> Any:
        """A job's outcome, or None if the deadline cut it short."""
        outcome = process.finish(min(limit, self.seconds_left()))
        return None if isinstance(outcome, JobError) and self.seconds_left() <= 0 else outcome

    def _wait_for(self, processes: Iterable[Process], most_busy: int = 0) -> None:
        # A sum asks them all, and asking is what ends one that is over its limit.
        while sum(process.is_busy() for process in processes) > most_busy and self.seconds_left() > 0:
            self._keep_inputs_coming()
            time.sleep(POLL_SECONDS)

    def _keep_inputs_coming(self) -> None:
        self._queue.poll(_LOOKAHEAD * self._settings.background_jobs)

    def _record(self, kernel: str, framework: str, measurement: Measurement) -> None:
        self.results.kernels[kernel][framework] = measurement
        reached = sum(bool(row) for row in self.results.kernels.values())
        self._publish(f"{reached}/{len(self.results.kernels)} {kernel}, {framework}: {_progress(measurement)}")

    def _publish(self, line: str) -> None:
        print(f"[{time.monotonic() - self._started:.0f} s] {line}", file=sys.stderr)
        self._save()


def best_port(attempts: list[Measurement]) -> Measurement:
    """The fastest valid one of a framework's ports, or else the first."""
    best = min(attempts, key=lambda each: each.seconds or math.inf, default=Measurement("no port"))
    return replace(best, ports={each.variant: each.seconds for each in attempts if each.variant})


def best_round(rounds: list[Measurement]) -> Measurement:
    """The least time and the least compile time of a framework's rounds. A failure in any round stands for them all."""
    if failure := next((each for each in rounds if each.reason), None):
        return failure
    best = min(rounds, key=lambda each: each.seconds or math.inf)
    compile_seconds = min((each.compile_seconds for each in rounds if each.compile_seconds is not None), default=None)
    return replace(best, compile_seconds=compile_seconds, rounds=[each.seconds for each in rounds if each.seconds])


def _progress(measurement: Measurement) -> str:
    if not measurement.seconds:
        return ": ".join(filter(None, [measurement.status, measurement.reason]))
    line = f"{measurement.seconds * 1e3:.4g} ms"
    if measurement.compile_seconds is not None:
        line += f", compiled in {measurement.compile_seconds:.2f} s"
    return f"{line} ({measurement.variant})" if len(measurement.ports) > 1 else line


def _measure_stored(case: Case, framework: Framework, port: Port, folder: Path, budget: float) -> Measurement:
    return measure(case, framework, port, inputs.load(folder), budget, wait_for_turn)
