"""A job that validates NPBench's kernels on every rank, and prints a table of what each splits and sends."""

import re
import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

import sdfgjit
from benchmarks import store
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.gpu.sizes import shrink
from benchmarks.npbench import load_cases
from benchmarks.validation import Outputs, as_list

world = MPI.COMM_WORLD


def check(case):
    # Some kernels draw their inputs without a seed.
    case, data = world.bcast((small := shrink(case), store.compute(small)) if world.rank == 0 else None)
    inputs = {name: data.inputs[name] for name in case.arguments}
    arguments = {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}
    kernel = sdfgjit.jit(target="mpi", strict=True)(case.function.load())
    wrong = FRAMEWORKS["sdfgjit"].check(case, data, Outputs(as_list(kernel(*arguments.values())), arguments))
    wrong = next(filter(None, world.allgather(wrong)), None)
    if world.rank == 0:
        text = str(kernel.explain(*inputs.values()))
        counts = text.count("is split"), text.count("runs replicated")
        sent = re.sub(r"\.shape(\d)", r"\1", text.rpartition("at most ")[2])
        print(f"| {case.name} | {wrong or 'valid'} | {counts[0]} | {counts[1]} | `{sent}` |", flush=True)
    return wrong


if __name__ == "__main__":
    checkout, *names = sys.argv[1:]
    if world.rank == 0:
        print("| Kernel | Result | Lines split | Lines replicated | Bytes sent, at most |\n|---|---|--:|--:|---|")
    faults = [check(case) for case in load_cases(Path(checkout), "S") if case.name in names or not names]
    sys.exit(any(faults))
