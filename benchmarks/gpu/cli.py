"""Run the CUDA target's tests on a GPU, and time it beside CuPy and JAX. With --check, no GPU is needed."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from benchmarks import machine
from benchmarks.case import Case
from benchmarks.command_line import kill_as_interrupt, positive, seconds
from benchmarks.gpu.arrays import Gpu
from benchmarks.gpu.benchmark_run import Run, Settings
from benchmarks.gpu.check_run import run_checks
from benchmarks.gpu.contenders import Contender, contenders
from benchmarks.gpu.report import Record, markdown
from benchmarks.isolation import ROOT
from benchmarks.plan import select_cases
from benchmarks.results import Results
from sdfgjit.errors import DeviceUnavailable

_OUT = ROOT / "benchmarks" / "results" / "gpu"


def main(
    argv: list[str] | None = None,
    gpu: Gpu | None = None,
    make_contenders: Callable[[Gpu], dict[str, Contender]] = contenders,
) -> int:
    """Returns 1 if sdfgjit failed, 2 if something that it needs is missing, and 130 if interrupted."""
    parser = _parser()
    options = parser.parse_args(argv)
    options.preset = options.preset or ("S" if options.check else "L")
    options.out = options.out.resolve()  # since the jobs run in folders of their own
    try:
        cases = select_cases(options.npbench, options.preset, options.only)
        options.out.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    if gpu is None and not options.check and os.environ.get("SDFGJIT_CUDA_EMULATE") == "1":
        parser.error("the emulator's times say nothing about a GPU: unset SDFGJIT_CUDA_EMULATE, or use --check")

    suite, gpu = "NPBench" if options.npbench else "Built-in", gpu or Gpu()
    try:
        with kill_as_interrupt():
            if options.check:
                return int(not run_checks(cases, suite, options.out, options.jobs, options.timeout or 120.0))
            if options.probe:
                print(gpu.describe().name)
                return 0
            return int(_benchmark(cases, suite, gpu, make_contenders(gpu), options).has_failed())
    except DeviceUnavailable as error:
        # Its remedy ends by offering the emulator, which this command reaches by another way.
        print(f"Cannot run: {str(error).partition(', or set SDFGJIT_CUDA_EMULATE')[0]}", file=sys.stderr)
        if not options.check:
            print("`python -m benchmarks.gpu --check` needs no GPU.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    mode, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    mode("--check", action="store_true", help="only compile with NVRTC, and run small sizes on the emulator")
    mode("--probe", action="store_true", help="only name the GPU, or say what is missing")
    add("--npbench", type=Path, metavar="DIR", help="run the kernels of this NPBench checkout, not the built-in ones")
    add("--preset", choices=["S", "M", "L"], help="problem size (default: L; --check shrinks it, and starts from S)")
    add("--only", nargs="+", default=[], metavar="NAME", help="only these kernels")
    add("--out", type=Path, metavar="DIR", default=_OUT, help="where results go (default: benchmarks/results/gpu)")
    add("--jobs", type=positive, metavar="N", default=machine.cores(), help="cores to use (default: all)")
    add("--timeout", type=seconds, metavar="S", help="limit for one job (default: 40, or 120 with --check)")

    add = parser.add_argument_group("on a GPU").add_argument
    add("--deadline", type=seconds, metavar="S", default=450.0, help="limit for the whole run (default: 450)")
    add("--budget", type=seconds, metavar="S", default=0.2, help="time to spend on repeated calls (default: 0.2)")
    add("--input-cache", type=Path, metavar="DIR", help="keep inputs and NumPy's results here for later runs")
    add(
        "--tests", type=Path, metavar="PATH", default=ROOT / "tests" / "cuda", help="what to test (default: tests/cuda)"
    )
    add("--no-tests", dest="tests", action="store_const", const=None, help="skip the tests")
    add("--no-sanitizer", action="store_true", help="skip compute-sanitizer, even if it is on PATH")
    return parser


def _benchmark(
    cases: list[Case], suite: str, gpu: Gpu, entered: dict[str, Contender], options: argparse.Namespace
) -> Record:
    hardware = gpu.describe()
    packages = [each.framework.package for each in entered.values() if each.framework.installed()]
    results = Results(
        suite=suite,
        preset=options.preset,
        date=datetime.now().astimezone().isoformat(" ", "minutes"),
        machine={"gpu": f"{hardware.name} with {hardware.memory_bytes / 2**30:.0f} GiB"} | machine.describe(),
        versions=machine.versions(["numpy", *packages]),
        frameworks=list(entered),
    )
    settings = Settings(
        out=options.out,
        tests=options.tests and options.tests.resolve(),
        small_cases=[] if options.no_sanitizer else select_cases(options.npbench, "S", options.only),
        input_cache=options.input_cache and options.input_cache.resolve(),
        jobs=options.jobs,
        seconds=options.deadline,
        timeout=options.timeout or 40.0,
        budget=options.budget,
    )
    record = Record(results, [case.name for case in cases])
    with tempfile.TemporaryDirectory(prefix="sdfgjit-gpu-") as scratch:
        Run(record, gpu, hardware, settings, Path(scratch)).run(cases, entered)
    record.save(options.out)
    print(f"\n{markdown(record)}")
    print(f"Full results are in {options.out}", file=sys.stderr)
    return record
