"""Check the CUDA target on the benchmark's kernels, without a GPU."""

import argparse
import sys
from pathlib import Path

from benchmarks.command_line import kill_as_interrupt, positive, seconds
from benchmarks.gpu.check_run import run_checks
from benchmarks.plan import select_cases
from sdfgjit.errors import DeviceUnavailable


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--check", action="store_true", required=True, help="compile with NVRTC and run small sizes on the emulator")
    add("--npbench", type=Path, metavar="DIR", help="run the kernels of this NPBench checkout, not the built-in ones")
    add("--only", nargs="+", default=[], metavar="NAME", help="only these kernels")
    add("--out", type=Path, metavar="DIR", required=True, help="where results go")
    add("--jobs", type=positive, metavar="N", default=1, help="processes to run at once")
    add("--timeout", type=seconds, metavar="S", default=120.0, help="limit for one job")
    options = parser.parse_args(argv)
    try:
        cases = select_cases(options.npbench, "S", options.only)
        options.out.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    suite = "NPBench" if options.npbench else "Built-in"
    try:
        with kill_as_interrupt():
            return int(not run_checks(cases, suite, options.out, options.jobs, options.timeout))
    except DeviceUnavailable as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
