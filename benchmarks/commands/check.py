"""Validate the kernels on another target without its hardware, and count what each becomes. Nothing is timed.

Each kernel runs once, with strict=True and NumPy's arrays, at sizes shrunk from the preset's. The results go to
TARGET.md and TARGET.json. The exit status is 1 after a wrong result, a crash, a fallback or a spill.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial

from benchmarks.checks import cuda
from benchmarks.checks.common import Checked, check_target
from benchmarks.commands.options import add_kernel_options, make_output_folder, positive, select_cases, suite_name
from benchmarks.harness import machine
from benchmarks.harness.errors import JobError, UsageError
from benchmarks.harness.jobs import Launcher, Pool, on_ranks, temporary_workspace
from benchmarks.harness.results import write_json
from benchmarks.report.tables import bullets, document, section, table
from sdfgjit import DeviceUnavailable
from sdfgjit_cuda.devices import nvrtc

_NOTES = {
    "cuda": (
        f"Compiled by NVRTC for {cuda.ARCHITECTURE}, and run on the emulator, not on a GPU. A launch that a graph "
        "records counts once. Registers are the most that a thread of any kernel uses. Larger sizes can choose other "
        "schedules: a time loop that is one launch here then makes some for each step."
    ),
    "fpga": "Run in the simulator. Regions are the loops that became streams between processing elements.",
    "mpi": "Run on one node, and validated on every rank. In the bytes sent, `P` is the number of ranks.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", choices=list(_NOTES))
    add_kernel_options(parser, preset="S", timeout=120.0, output="check")
    add("--jobs", type=positive, default=machine.cores(), metavar="N", help="cores to use (default: all)")
    add("--ranks", type=positive, default=2, metavar="N", help="for mpi (default: 2)")


def run(options: argparse.Namespace) -> int:
    target, cases, output = options.target, select_cases(options), make_output_folder(options)
    versions, at_once = machine.versions(["numpy", "sdfgjit"]), options.jobs
    launcher = Launcher(environment={"SDFGJIT_CUDA_EMULATE": "1", "SDFGJIT_FPGA_MODE": "sim"})
    if target == "cuda":
        with needing_cuda():
            versions["nvrtc"] = ".".join(map(str, nvrtc.version()))
    elif target == "mpi":
        launcher, at_once = on_ranks(options.ranks, options.timeout), max(1, options.jobs // options.ranks)

    header = {"suite": suite_name(options), "versions": versions}
    found: dict[str, Checked] = {}
    started = time.monotonic()
    with temporary_workspace(output) as workspace, closing(Pool(workspace, at_once, launcher)) as pool:
        for case in cases:
            pool.add(partial(check_target, target, case), f"{case.name}.{target}", options.timeout)
        for job_name, outcome in pool.drain():
            name = job_name.removesuffix(f".{target}")
            checked = Checked("failed", str(outcome)) if isinstance(outcome, JobError) else outcome
            found = dict(sorted((found | {name: checked}).items()))
            line = ": ".join(filter(None, [name, checked.status, checked.reason]))
            print(f"[{time.monotonic() - started:.0f} s] {len(found)}/{len(cases)} {line}", file=sys.stderr)
            kernels = {kernel: asdict(each) for kernel, each in found.items()}
            write_json(output / f"{target}.json", header | {"kernels": kernels})
            (output / f"{target}.md").write_text(_report(options, found, len(cases)))
    print(f"\n{_report(options, found, len(cases))}")
    return int(any(each.status != "ok" for each in found.values()))


@contextmanager
def needing_cuda(hint: str = "") -> Iterator[None]:
    """Turns the lack of a GPU or of NVRTC into a usage error, which ends with `hint`."""
    try:
        yield
    except DeviceUnavailable as error:
        # The error's remedy ends by offering the emulator, which these commands reach by another way.
        raise UsageError(str(error).partition(", or set SDFGJIT_CUDA_EMULATE")[0] + hint) from error


def _report(options: argparse.Namespace, found: dict[str, Checked], wanted: int) -> str:
    passed = sum(each.status == "ok" for each in found.values())
    columns = list(dict.fromkeys(column for each in found.values() for column in each.figures))
    header = ["kernel", "status", *(column.replace("_", " ") for column in columns)]
    rows = [[name, each.status, *(_cell(each.figures.get(key)) for key in columns)] for name, each in found.items()]
    sizes = {name: ", ".join(f"{key}={n}" for key, n in each.parameters.items()) for name, each in found.items()}
    return document(
        f"# {suite_name(options)} kernels for {options.target.upper()}, at small sizes\n",
        f"**{passed} of {wanted} pass.** The counts are those of one call. {_NOTES[options.target]}\n",
        table(header, rows),
        section("Failures", bullets(f"{name}: {each.reason}" for name, each in found.items() if each.reason)),
        section("Sizes", bullets(f"{name}: {text}" for name, text in sizes.items() if text)),
    )


def _cell(figure: int | str | None) -> str:
    return f"{figure:,}" if isinstance(figure, int) else figure or "-"
