import numpy as np
import pytest

import sdfgjit
from benchmarks.harness.counts import count_call
from benchmarks.harness.results import Counts


def counts_of(function, *arguments):
    return count_call(sdfgjit.jit(function, strict=True), *arguments)


def test_arguments_and_results_count_once_and_temporaries_not_at_all():
    def f(a, b, unused):
        return a * b + a

    a, b, unused = np.ones((3, 100), np.float32)
    assert counts_of(f, a, b, unused) == Counts({"float32": 200}, 3 * 400)


def test_a_triangle_is_not_its_bounding_box():
    def f(a):
        for i in range(a.shape[0]):
            for j in range(i):
                a[i, j] *= 3.0

    assert counts_of(f, np.ones((50, 50))) == Counts({"float64": 1225}, 1225 * 8)


def test_a_large_tetrahedron_is_exact():
    def f(a, n):
        for i in range(n):
            for j in range(i):
                for k in range(j):
                    a[k] *= 3.0

    assert counts_of(f, np.ones(2000), 2000) == Counts({"float64": 2000 * 1999 * 1998 // 6}, 1998 * 8)


def test_time_steps_repeat_the_operations_but_not_the_footprint():
    def f(a, steps):
        for _ in range(steps):
            a[::2] *= 3.0

    assert counts_of(f, np.ones(100), 10**9) == Counts({"float64": 50 * 10**9}, 50 * 8)
    assert counts_of(f, np.ones(100), 0) == Counts({}, 0)


def test_invariant_operations_count_once():
    def f(a, x):
        for i in range(a.shape[0]):
            a[i] += x * x

    assert counts_of(f, np.ones(100), 2.0).operations == {"float64": 101}


def test_a_sliding_window_is_not_counted_again():
    def f(a, out):
        for i in range(out.shape[0]):
            for k in range(10):
                out[i] += a[i + k]

    assert counts_of(f, np.ones(109), np.ones(100)).footprint <= 209 * 8


def test_branches_on_indices_are_followed():
    def f(a):
        for i in range(a.shape[0]):
            if i % 4 == 0:
                a[i] *= 3.0

    assert counts_of(f, np.ones(100)) == Counts({"float64": 25}, 25 * 8)


@pytest.mark.parametrize(("dtype", "each"), [("float64", 2), ("complex128", 8)])
def test_library_nodes_count_by_their_work(dtype, each):
    def f(a, b):
        return a @ b

    a, b = np.ones((20, 30), dtype), np.ones((30, 40), dtype)
    assert counts_of(f, a, b) == Counts({"float64": each * 20 * 30 * 40}, (600 + 1200 + 800) * a.itemsize)


def test_overlapping_arguments_are_not_counted_twice():
    def f(a, b):
        a += b

    a = np.ones(100)
    assert counts_of(f, a, a).footprint <= a.nbytes


def branching(a):
    for i in range(a.shape[0]):
        if a[i] > 0:
            a[i] *= 3.0


def converging(a):
    while a[0] > 0.1:
        a *= 0.5


def ranging(a):
    for i in range(int(a[0])):
        a[i] *= 3.0


@pytest.mark.parametrize("function", [branching, converging, ranging])
def test_control_flow_that_depends_on_data_has_no_count(function):
    assert counts_of(function, np.ones(10)) is None
