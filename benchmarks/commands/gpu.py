"""Run the CUDA target's tests on a GPU, time it beside CuPy and JAX, and run it under compute-sanitizer.

The run is made for a borrowed card: it ends by its deadline, and writes results.md, results.json and tests.log as it
goes.

- A time is the best of 1 to 100 calls after a warm-up, with the arguments on the device and a synchronization before
  and after. The port then has the GPU to itself, but later kernels' inputs are being made at low priority.
- A peer gets NPBench's port, or else the NumPy source with its own module as `np`. JAX runs in 64 bits, without TF32.
- A peer that overruns its share of the time left is stopped, which drops some of its slowest kernels from the means.
- At preset L, NumPy alone takes minutes for some kernels, so the deadline may leave them out. They are listed; run them
  with --kernels and a longer --deadline.
- If compute-sanitizer is on PATH, the kernels then run under its memcheck, at the sizes of `check cuda`.

The exit status is 1 if sdfgjit failed at any step, and 2 without a GPU.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.checks import cuda
from benchmarks.checks.common import Checked
from benchmarks.commands.check import needing_cuda
from benchmarks.commands.options import (
    absolute,
    add_kernel_options,
    add_timing_options,
    positive,
    seconds,
    select_cases,
)
from benchmarks.commands.recording import empty_results, recording
from benchmarks.harness import machine
from benchmarks.harness.case import Case
from benchmarks.harness.devices import Gpu
from benchmarks.harness.errors import JobError, UsageError
from benchmarks.harness.frameworks import gpu_frameworks
from benchmarks.harness.jobs import ROOT, Launcher, Pool, Workspace
from benchmarks.harness.results import Verdict
from benchmarks.harness.roofline import measure_gpu_limits

SANITIZER = "compute-sanitizer"
# CuPy probes the driver with calls that are meant to fail.
_MEMCHECK = Launcher(under=(SANITIZER, "--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "9"))
# Of the whole time, the most that each may take.
_TESTS_SHARE, _SANITIZER_SHARE = 0.3, 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernel_options(parser, preset="L", timeout=40.0, output="gpu")
    add_timing_options(parser, budget=0.2)
    add = parser.add_argument
    add("--probe", action="store_true", help="only name the GPU, or say what is missing")
    add("--jobs", type=positive, default=machine.cores(), metavar="N", help="cores to use (default: all)")
    add("--deadline", type=seconds, default=450.0, metavar="S", help="limit for the whole run (default: 450)")
    add("--tests", type=absolute, default=ROOT / "tests/cuda", metavar="PATH", help="to run (default: tests/cuda)")
    add("--no-tests", dest="tests", action="store_const", const=None, help="skip the tests")
    add("--no-sanitizer", action="store_true", help="skip compute-sanitizer, even if it is on PATH")


def run(options: argparse.Namespace) -> int:
    cases, gpu = select_cases(options), _real_gpu()
    with needing_cuda("\n`python -m benchmarks check cuda` needs no GPU."):
        properties = gpu.properties()
    if options.probe:
        print(properties.name)
        return 0

    frameworks = gpu_frameworks(gpu)
    results = empty_results(options, cases, frameworks)
    results.machine = {"gpu": f"{properties.name} with {properties.memory_bytes / 2**30:.0f} GiB"} | results.machine
    sanitizes = not options.no_sanitizer and shutil.which(SANITIZER) is not None
    small_cases = select_cases(options, "S") if sanitizes else []
    half_the_cores = max(1, options.jobs // 2)
    end = time.monotonic() + options.deadline
    with recording(
        options,
        cases,
        results,
        deadline=options.deadline * (1 - _SANITIZER_SHARE) if sanitizes else options.deadline,
        compile_jobs=options.jobs,
        batch_size=max(1, options.jobs // len(frameworks)),
        batch_bytes=properties.memory_bytes / len(frameworks),
        background_jobs=half_the_cores,
    ) as runner:
        # These stand if the run is cut short.
        runner.conclude("tests", Verdict("not run", "not reached" if options.tests else "not asked for"))
        why_not = "not asked for" if options.no_sanitizer else "not on PATH"
        runner.conclude(SANITIZER, Verdict("not run", "not reached" if sanitizes else why_not))
        if options.tests:
            job = partial(run_tests, options.tests, options.output / "tests.log", half_the_cores)
            outcome = runner.run_job(job, "tests", _TESTS_SHARE * options.deadline)
            if not isinstance(outcome, Verdict):
                outcome = Verdict("failed", f"{outcome or 'timed out'} (see tests.log)")
            runner.conclude("tests", outcome)
        runner.measure_limits(partial(measure_gpu_limits, gpu))
        runner.benchmark(frameworks)
        runner.close()  # The sanitizer needs the cores.
        if sanitizes:
            runner.conclude(SANITIZER, sanitize(small_cases, gpu, runner.workspace, options.jobs, end))
    return int(results.has_failed())


def run_tests(tests: Path, log: Path, jobs: int) -> Verdict:
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", str(tests)]
    if jobs > 1 and importlib.util.find_spec("xdist"):
        command += ["-n", str(jobs)]
    with log.open("wb") as output:
        code = subprocess.run(command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, check=False).returncode
    totals = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return Verdict("failed" if code else "passed", f"{totals} (see {log.name})")


def sanitize(cases: list[Case], gpu: Gpu, workspace: Workspace, jobs: int, until: float) -> Verdict:
    """Runs as many kernels under memcheck as there is time for. `until` is a time of the monotonic clock."""
    left = {f"{case.name}.sanitizer": case for case in cases}
    clean, faults = 0, []
    with closing(Pool(workspace, jobs, _MEMCHECK)) as pool:
        for job_name, case in left.items():
            # The job's own limit is later than `until`, so that lack of time is no fault.
            pool.add(partial(_check_unpooled, gpu, case), job_name, until - time.monotonic() + 1)
        for job_name, outcome in pool.drain(until):
            name = left.pop(job_name).name
            if isinstance(outcome, JobError):
                faults.append(f"{name}: {outcome} (see logs/{workspace.log(job_name).name})")
            elif outcome.status in ("ok", "spills"):
                clean += 1
            else:
                faults.append(f"{name}: {outcome.reason}")
    parts = [f"{clean} of {len(cases)} kernels are clean", *faults]
    if left:
        parts.append(f"no time for {', '.join(case.name for case in left.values())}")
    return Verdict("failed" if faults else "passed" if clean else "not run", "; ".join(parts))


def _check_unpooled(gpu: Gpu, case: Case) -> Checked:
    gpu.stop_pooling()
    return cuda.check(case)


def _real_gpu() -> Gpu:
    if os.environ.get("SDFGJIT_CUDA_EMULATE") == "1":
        raise UsageError("the emulator's times say nothing about a GPU: unset SDFGJIT_CUDA_EMULATE, or run check cuda")
    return Gpu()
