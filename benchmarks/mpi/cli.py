"""Starts the jobs, on the loopback interface, and prints the figures."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import machine
from benchmarks.mpi import model
from benchmarks.mpi.sizes import REDUCTIONS, SOLVER, STENCIL

_MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), "-hosts", "127.0.0.1", "-iface", "lo"]
_ONE_THREAD = {"SDFGJIT_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mpi", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="jobs of each kind, of which the best counts")
    parser.add_argument("--check", type=Path, metavar="NPBENCH", help="validate this checkout's kernels; time nothing")
    parser.add_argument("--ranks", type=int, default=2, help="for --check")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="for --check")
    options = parser.parse_args(argv)
    if options.check:
        return _job(options.ranks, "check", options.check, *options.only).returncode

    rounds = [
        (_times(1, "scaling"), _side_by_side(), _times(2, "scaling"), _times(2, "peers")) for _ in range(options.rounds)
    ]
    one, apart, two, peers = ({key: min(x[key] for x in kind) for key in kind[0]} for kind in zip(*rounds, strict=True))
    print(", ".join(machine.describe().values()))
    for name, unit, scale in (("stencil", "µs a step", 1e6 / STENCIL[2]), ("product", "ms", 1e3)):
        print(
            f"{name}: {one[name] * scale:.1f} {unit} on 1 rank, {two[name] * scale:.1f} on 2: efficiency "
            f"{one[name] / two[name]:.0%}; two jobs of 1 rank side by side reach {one[name] / apart[name]:.0%}"
        )
    for name, peer, count in (("solver", "NumPy", SOLVER[2]), ("allreduce", "mpi4py", REDUCTIONS)):
        ours, theirs = (peers[key] / count * 1e6 for key in (name, f"{name} in {peer}"))
        print(f"{name}: {ours:.2f} µs a step, {theirs:.2f} in {peer}: {theirs / ours:.2f}x")
    for name, found in model.efficiencies(one["stencil"], one["product"]).items():
        print(f"model, {name}:", ", ".join(f"{x:.0%} on {p}" for x, p in zip(found, model.RANKS, strict=True)))
    return 0


def _job(ranks, module, *arguments, **options):
    command = [*_MPIEXEC, "-n", str(ranks), sys.executable, "-m", f"benchmarks.mpi.{module}", *map(str, arguments)]
    # The launcher ends its ranks at this many seconds.
    environment = os.environ | _ONE_THREAD | {"MPIEXEC_TIMEOUT": "1500"}
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, **options)


def _times(ranks, part):
    return json.loads(_job(ranks, "timing", part, stdout=subprocess.PIPE, check=True).stdout)


def _side_by_side():
    """What the machine allows: the cores share caches, memory and a power budget."""
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(_times, (1, 1), ("scaling", "scaling"))
    return {name: max(first[name], second[name]) for name in first}
