"""Runs a kernel on every rank of an MPI job, and tells what it splits and sends."""

import re
from dataclasses import replace

from mpi4py import MPI

from benchmarks.checks.common import Checked, explain, run_once
from benchmarks.harness import inputs
from benchmarks.harness.case import Case
from benchmarks.harness.shrinking import shrink


def check(case: Case) -> Checked:
    """The outcome, which is the same on every rank: a failure on any rank fails them all."""
    world, data = MPI.COMM_WORLD, None
    # Some kernels draw their inputs without a seed, so one rank makes them for all.
    if world.rank == 0:
        case = shrink(case)
        data = inputs.compute(case)
    case, data = world.bcast((case, data))
    checked, kernel = run_once(case, data, "mpi")
    checked = next((each for each in world.allgather(checked) if each.reason), checked)
    if world.rank == 0 and checked.status != "fell back":
        text = str(explain(kernel, case, data))
        sent = re.sub(r"\.shape(\d)", r"\1", text.rpartition("at most ")[2])
        figures = {
            "lines_split": text.count("is split"),
            "lines_replicated": text.count("runs replicated"),
            "most_bytes_sent": f"`{sent}`",
        }
        checked = replace(checked, figures=figures)
    return world.bcast(checked)
