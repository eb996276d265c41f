"""Time this checkout's sdfgjit beside another installation, such as an earlier commit's.

The two take turns kernel by kernel, each in a fresh process for every round, and the best round counts. The report has
each kernel's speed-up over the baseline, their geometric mean, and both median compile times. The baseline needs no
benchmarks of its own: it runs these. Both packages are compiled to bytecode first, as pip would.

The exit status is 1 if this checkout failed on a kernel.
"""

import argparse
import os
import shutil

from benchmarks.commands.options import add_kernel_options, add_timing_options, positive, select_cases
from benchmarks.commands.recording import empty_results, recording
from benchmarks.harness.devices import AlignedHost
from benchmarks.harness.frameworks import Framework, PublicSdfgjit
from benchmarks.harness.jobs import Launcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--baseline", type=_interpreter, required=True, metavar="PYTHON", help="an interpreter with the other sdfgjit")
    add("--rounds", type=positive, default=3, metavar="N", help="processes for each side and kernel (default: 3)")
    add_kernel_options(parser, preset="M", timeout=120.0, output="compare")
    add_timing_options(parser, budget=0.5)


def run(options: argparse.Namespace) -> int:
    cases = select_cases(options)
    frameworks: list[Framework] = [
        PublicSdfgjit("baseline", AlignedHost(), Launcher(python=options.baseline)),
        PublicSdfgjit("sdfgjit", AlignedHost()),
    ]
    results = empty_results(options, cases, frameworks)
    results.rounds = options.rounds
    with recording(options, cases, results, rounds=options.rounds) as runner:
        runner.benchmark(frameworks)
    return int(results.has_failed())


def _interpreter(text: str) -> str:
    """The absolute path of a program. Links are not followed, since a virtual environment's interpreter is one."""
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return os.path.abspath(found)
