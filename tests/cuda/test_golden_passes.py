"""The printed IR around each of the GPU's passes and schedules. `--update-golden` rewrites the files in golden/."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import sdfgjit
from sdfgjit import prange
from sdfgjit.passes.manager import recording
from sdfgjit.passes.pipeline import PASSES
from sdfgjit_cuda.backend import CudaBackend
from sdfgjit_cuda.passes.pipeline import DEVICE
from tests.golden.test_golden import assert_golden  # noqa: F401

FOLDER = Path(__file__).with_name("golden")
VECTOR, MATRIX, INTEGERS, GRID = np.ones(900), np.ones((90, 90)), np.ones(900, int), np.ones((90, 90), int)
# By the name of a pass, which may be followed by a dot and the name of one of its cases.
EXAMPLES = {}


def example(name, *arguments):
    return lambda function: EXAMPLES.setdefault(name, (function, arguments))[0]


@example("ScatteredSums", VECTOR, INTEGERS, VECTOR)
def add_at(y, k, x):
    np.add.at(y, k, x)


@example("Extrema", INTEGERS, INTEGERS)
def largest(x, best):
    for i in range(len(x)):
        best[0] = max(best[0], x[i])


@example("MapLifting", MATRIX, VECTOR)
def sweep(a, weights):
    for k in range(1, len(a)):
        weight = weights[k] / 2
        a[k] = a[k - 1] * weight


@example("Scans", INTEGERS, INTEGERS)
def running_total(x, out):
    total = x[0]
    for i in range(len(x)):
        total += x[i]
        out[i] = total


@example("Scatters", VECTOR, INTEGERS, VECTOR)
def scatter(y, k, x):
    y[k] = x


@example("FirstFailures", VECTOR, INTEGERS)
def gather_and_divide(x, k):
    y = np.empty(len(k))
    for i in prange(len(k)):
        y[i] = x[k[i]] + 1 // int(k[i])
    return y


@example("DryRuns", VECTOR, 50, 3)
def growing_counter(a, steps, n):
    for _ in range(steps):
        a += n
        n = n * 3
    return n


@example("Hosting", np.ones((20, 90, 90)), MATRIX)
def stacked_products(a, b):
    out = np.empty_like(a)
    for k in prange(len(a)):
        out[k] = a[k] @ b
    return out


@example("ArgumentCopies", VECTOR, VECTOR)
@example("KernelScheduling.elementwise", MATRIX, MATRIX)
def double(x, y):
    y[:] = x * 2


@example("Offloading", VECTOR)
def report_total(x):
    if x.max() > 1:
        print("large")


@example("KernelScheduling.lanes", MATRIX, MATRIX)
def subtract_row_maxima(a, out):
    out[:] = a - a.max(axis=1, keepdims=True)


@example("KernelScheduling.reduction", INTEGERS)
def total(x):
    return x.sum()


@example("KernelScheduling.transposition", MATRIX, MATRIX)
def transpose(a, out):
    out[:] = a.T


@example("KernelScheduling.contraction", GRID, GRID)
def integer_product(a, b):
    return a @ b


@example("KernelScheduling.fission", GRID, GRID[0])
def both_products(a, x):
    return (a @ x) @ a


@example("DefinitionHoisting", MATRIX, MATRIX, 50, 0.1)
@example("Graphs", MATRIX, MATRIX, 50, 0.1)
def timed_steps(a, b, steps, dt):
    time = 0.0
    for _ in range(steps):
        time += dt
        b[1:] = a[:-1] + time
        a[:] = b[::-1]


def runs_of(function, arguments):
    """The passes of a real call, since no other has exits to Python. It ends where it would need a device."""
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    generate = mock.Mock(side_effect=sdfgjit.DeviceUnavailable("the test ends here"))
    without_device = mock.patch.multiple(CudaBackend, check=mock.Mock(), generate=generate)
    with without_device, recording() as runs, pytest.raises(sdfgjit.DeviceUnavailable, match="ends here"):
        sdfgjit.jit(function, target="cuda", strict=True, cache=False)(*copies)
    return runs


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pass_changes_its_example_as_recorded(name, assert_golden):  # noqa: F811
    (run,) = (run for run in runs_of(*EXAMPLES[name]) if run.name == name.partition(".")[0])
    assert str(run.before) != str(run.after)
    assert_golden(
        FOLDER / f"{name}.txt", before=replace(run.before, prologue=()), after=replace(run.after, prologue=())
    )


def test_each_pass_has_an_example_and_no_file_is_left_over():
    assert {name.partition(".")[0] for name in EXAMPLES} == set(DEVICE.names) - set(PASSES.names)
    assert {path.stem for path in FOLDER.iterdir()} == EXAMPLES.keys()
