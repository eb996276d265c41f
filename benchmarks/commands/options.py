"""The options that several subcommands share, and what they select."""

import argparse
import math
from collections.abc import Collection
from pathlib import Path

from benchmarks.harness.case import Case
from benchmarks.harness.errors import UsageError
from benchmarks.harness.frameworks import Framework
from benchmarks.harness.jobs import ROOT
from benchmarks.suites import builtin, npbench

RESULTS = ROOT / "benchmarks" / "results"


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def absolute(text: str) -> Path:
    """A path that also holds in the jobs, which run in folders of their own."""
    return Path(text).resolve()


def add_kernel_options(parser: argparse.ArgumentParser, preset: str, timeout: float, output: str) -> None:
    """Adds the options of every subcommand that runs kernels, with these defaults."""
    add = parser.add_argument
    add("--npbench", type=Path, metavar="DIR", help="run the kernels of this NPBench checkout, not the built-in ones")
    add("--preset", choices=["S", "M", "L"], default=preset, help="problem size (default: %(default)s)")
    add("--kernels", type=names, default=[], metavar="A,B", help="only these kernels")
    add("--output", type=absolute, default=RESULTS / output, metavar="DIR", help="for results (default: %(default)s)")
    add("--timeout", type=seconds, default=timeout, metavar="S", help="limit for one job (default: %(default)g)")


def add_timing_options(parser: argparse.ArgumentParser, budget: float) -> None:
    """Adds the options of every subcommand that times kernels, with this default."""
    add = parser.add_argument
    add("--budget", type=seconds, default=budget, metavar="S", help="time for repeated calls (default: %(default)g)")
    add("--input-cache", type=absolute, metavar="DIR", help="keep inputs and NumPy's results here for later runs")


def suite_name(options: argparse.Namespace) -> str:
    return "NPBench" if options.npbench else "Built-in"


def select_cases(options: argparse.Namespace, preset: str | None = None) -> list[Case]:
    """The kernels that the options ask for, at their preset or at this one."""
    preset = preset or options.preset
    cases = npbench.load_cases(options.npbench, preset) if options.npbench else builtin.load_cases(preset)
    _reject_unknown("kernel", options.kernels, [case.name for case in cases])
    return [case for case in cases if not options.kernels or case.name in options.kernels]


def select_frameworks(frameworks: list[Framework], wanted: Collection[str]) -> list[Framework]:
    _reject_unknown("framework", wanted, [framework.name for framework in frameworks])
    return [framework for framework in frameworks if framework.name in wanted]


def make_output_folder(options: argparse.Namespace) -> Path:
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(str(error)) from error
    return options.output


def _reject_unknown(kind: str, wanted: Collection[str], known: Collection[str]) -> None:
    if unknown := sorted(set(wanted) - set(known)):
        raise UsageError(f"unknown {kind} {', '.join(unknown)}; choose from {', '.join(known)}")
