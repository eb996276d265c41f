"""The steps beside the benchmark that pass or fail: the tests, and compute-sanitizer."""

import importlib.util
import shutil
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.case import Case
from benchmarks.gpu.arrays import Gpu
from benchmarks.gpu.check import Checked, check
from benchmarks.gpu.pool import Pool
from benchmarks.gpu.report import Verdict
from benchmarks.isolation import ROOT, JobError, Process

SANITIZER = "compute-sanitizer"
# CuPy probes the driver with calls that are meant to fail.
_SANITIZER_OPTIONS = ("--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "9")


def run_tests(tests: Path, log: Path, jobs: int) -> Verdict:
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", str(tests)]
    if jobs > 1 and importlib.util.find_spec("xdist"):
        command += ["-n", str(jobs)]
    with log.open("wb") as output:
        code = subprocess.run(command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, check=False).returncode
    totals = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return Verdict("failed" if code else "passed", f"{totals} (see {log.name})")


def has_sanitizer() -> bool:
    return shutil.which(SANITIZER) is not None


def sanitize(cases: list[Case], gpu: Gpu, scratch: Path, logs: Path, jobs: int, until: float) -> Verdict:
    """Runs the kernels at small sizes, as many as there is time for. `until` is a time of the monotonic clock."""
    clean, faults = set[str](), list[str]()
    with closing(Pool[str](jobs)) as pool:
        for case in cases:
            job, log = partial(_check_unpooled, gpu, case), logs / f"{case.name}.sanitizer.log"
            timeout = until - time.monotonic() + 1  # later than `until`, so that lack of time is no fault
            pool.add(case.name, partial(Process, job, scratch, timeout, log, (SANITIZER, *_SANITIZER_OPTIONS)))
        left = dict.fromkeys(case.name for case in cases)
        for name, outcome in pool.drain(until):
            del left[name]
            if isinstance(outcome, JobError):
                faults.append(f"{name}: {outcome} (see {logs.name}/{name}.sanitizer.log)")
            elif outcome.status in ("ok", "spills"):
                clean.add(name)
            else:
                faults.append(f"{name}: {outcome.reason}")
    parts = [f"{len(clean)} of {len(cases)} kernels are clean", *faults]
    if left:
        parts.append(f"no time for {', '.join(left)}")
    return Verdict("failed" if faults else "passed" if clean else "not run", "; ".join(parts))


def _check_unpooled(gpu: Gpu, case: Case) -> Checked:
    gpu.stop_pooling()
    return check(case)
