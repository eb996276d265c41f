"""A job that writes each example's IR, before and after distribution, and some reports to the JSON file it is given."""

import ctypes
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import sdfgjit
from sdfgjit.extension import NativeFunction
from sdfgjit.passes.manager import recording

VECTOR, MATRIX = np.ones(900), np.ones((90, 90))
EXAMPLES = {}


def example(name, *arguments):
    return lambda function: EXAMPLES.setdefault(name, (function, arguments))[0]


@example("rows", MATRIX, MATRIX)
def double(x, y):
    y[:] = x * 2


@example("halo", MATRIX, MATRIX, 9)
def smooth(a, b, steps):
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a[1:-1] = b[2:] + b[:-2]


@example("reduction", VECTOR)
def largest(x):
    return x.max()


@example("product", MATRIX, MATRIX)
def matrix_product(a, b):
    return a @ b


@example("checks", VECTOR, np.ones(900, int))
def gather(x, k):
    return x[k]


def printed(function, arguments):
    from mpi4py import MPI

    with recording() as runs:
        sdfgjit.jit(function, target="mpi", strict=True).to_sdfg(*arguments)
    deferral, distribution = (run for run in runs if run.name in ("CheckDeferral", "Distribution"))
    serial, spread = deferral.before, distribution.after
    before, after = (str(replace(sdfg, prologue=())) for sdfg in (serial, spread))
    # Each MPI library has a value of its own for this.
    return {"before": before, "after": after.replace(f"Allreduce({int(MPI.IN_PLACE)},", "Allreduce(IN_PLACE,")}


def explained():
    draw = NativeFunction(ctypes.CDLL(None).drand48, [], float, state="drand48")

    def noisy(x):
        x += draw()

    def recurrence(x):
        for i in range(1, len(x)):
            x[i] = x[i - 1] / 2

    return {f.__name__: str(sdfgjit.jit(f, target="mpi", strict=True).explain(VECTOR)) for f in (noisy, recurrence)}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps({name: printed(*each) for name, each in EXAMPLES.items()} | explained()))
