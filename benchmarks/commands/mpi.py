"""Time MPI programs on one and two ranks of this node, and project their weak scaling to larger jobs.

Each rank has one thread. A time is the slowest rank's, and the best of several jobs.
"""

import argparse
import importlib
from contextlib import closing
from functools import partial

from benchmarks.commands.options import RESULTS, positive
from benchmarks.harness import machine
from benchmarks.harness.errors import JobError
from benchmarks.harness.jobs import Pool, Workspace, on_ranks, temporary_workspace
from benchmarks.suites.mpi import model
from benchmarks.suites.mpi.sizes import REDUCTIONS, SOLVER, STENCIL

_TIMEOUT = 1500.0

_Times = dict[str, float]  # seconds, by program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=positive, default=5, metavar="N", help="jobs of each kind (default: 5)")


def run(options: argparse.Namespace) -> None:
    # Two jobs of one rank side by side show what the machine allows: the cores share caches, memory and power.
    kinds = [("scaling", 1, 1), ("scaling", 1, 2), ("scaling", 2, 1), ("peers", 2, 1)]
    with temporary_workspace(RESULTS / "mpi") as workspace:
        rounds = [[_times(workspace, *kind) for kind in kinds] for _ in range(options.rounds)]
    one, apart, two, peers = map(_least, zip(*rounds, strict=True))

    print(", ".join(machine.describe().values()))
    for name, unit, scale in (("stencil", "µs a step", 1e6 / STENCIL.steps), ("product", "ms", 1e3)):
        print(
            f"{name}: {one[name] * scale:.1f} {unit} on 1 rank, {two[name] * scale:.1f} on 2: efficiency "
            f"{one[name] / two[name]:.0%}; two jobs of 1 rank side by side reach {one[name] / apart[name]:.0%}"
        )
    for name, peer, count in (("solver", "NumPy", SOLVER.steps), ("allreduce", "mpi4py", REDUCTIONS)):
        ours, theirs = (peers[key] / count * 1e6 for key in (name, f"{name} in {peer}"))
        print(f"{name}: {ours:.2f} µs a step, {theirs:.2f} in {peer}: {theirs / ours:.2f}x")
    for name, found in model.efficiencies(one["stencil"], one["product"]).items():
        print(f"projected, {name}:", ", ".join(f"{share:.0%} on {ranks}" for ranks, share in found.items()))


def _times(workspace: Workspace, part: str, ranks: int, copies: int) -> _Times:
    """The times of the slowest of `copies` equal jobs that run side by side."""
    outcomes = []
    with closing(Pool(workspace, copies, on_ranks(ranks, _TIMEOUT))) as pool:
        for copy in range(copies):
            pool.add(partial(_time_part, part), f"{part}.{copy}", _TIMEOUT)
        for name, outcome in pool.drain():
            if isinstance(outcome, JobError):
                raise SystemExit(f"{part} on {ranks} ranks: {outcome} (see {workspace.log(name)})")
            outcomes.append(outcome)
    return {program: max(each[program] for each in outcomes) for program in outcomes[0]}


def _least(rounds: tuple[_Times, ...]) -> _Times:
    return {program: min(each[program] for each in rounds) for program in rounds[0]}


def _time_part(part: str) -> _Times:
    """The job that calls a function of `timing`. It imports that module itself, since importing mpi4py starts MPI."""
    return getattr(importlib.import_module("benchmarks.suites.mpi.timing"), part)()
