"""Sparse rows, reshapes, exceptions and callbacks under the target "mpi"."""

import ast
import functools

import numpy as np
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi import DistributedArray
from sdfgjit_mpi.runtime.agreement import require_same_call
from tests.mpi.jobs.distributed import jit, random, scattered
from tests.mpi.jobs.serial import RANK, SIZE, all_bytes, floats, spread


def check_a_sparse_product_is_split_and_raises_on_all_ranks():
    def csr(values, columns, starts, x, y):
        x *= 2
        for i in range(len(y)):
            for k in range(starts[i], starts[i + 1]):
                y[i] += values[k] * x[columns[k]]

    def sliced(values, columns, starts, x, y):
        y = y.copy()
        for i in range(len(y)):
            row = slice(starts[i], starts[i + 1])
            y[i] += values[row] @ x[columns[row]]
        return y

    def make(rng, rows=30):
        return (
            rng.random(3 * rows),
            rng.integers(0, 30, 3 * rows),
            np.arange(rows + 1) * 3,
            rng.random(30),
            np.ones(rows),
        )

    def faulty(rng):
        (arguments := make(rng))[1][-1] = 30
        return arguments

    assert "`loop.exits`" in spread(csr, make, faulty, lambda rng: make(rng, 1))[1]
    assert "`has_failed`" in spread(sliced, make, faulty, rtol=1e-14)[1]


def check_a_sum_into_an_element_that_does_not_exist():
    def add(a, out, k):
        for i in sdfgjit.prange(len(a)):
            if a[i] > 1:
                out[k] += a[i]

    makers = (lambda rng, k=k, s=s: (rng.random(30) * s, np.ones(3), k) for k, s in ((1, 2), (2**29, 1), (2**29, 2)))
    spread(add, *makers, rtol=1e-14)


def check_reshapes_that_keep_the_rows():
    def flattened(a):
        flat = a.reshape(len(a), -1)
        flat[:, 3:] += 1
        a[1:-1, 0] = flat[2:, 10:20] + flat[:-2, 20:30]
        return flat.sum(1)

    spread(flattened, floats((20, 9, 10)), floats((2, 9, 10)), rtol=1e-14)


def check_arguments_are_whole_when_a_library_raises():
    def fail(a, k):
        a *= 2
        return np.partition(a[0], k[0])

    spread(fail, lambda rng: (rng.random((20, 9)), np.array([50])))


def check_all_ranks_get_the_first_ones_shuffle():
    @sdfgjit.jit(target="mpi", strict=True)
    def shuffled(a, rng):
        rng.shuffle(a)
        noise = np.empty(len(a))
        rng.random(out=noise)
        return a * noise

    for _ in range(2):
        expected = shuffled.py_func(np.arange(30.0), np.random.default_rng(0))
        assert np.array_equal(shuffled(np.arange(30.0), np.random.default_rng(RANK)), expected)


def check_a_function_with_pickling_calls_is_left_alone():
    total = sdfgjit.jit(target="mpi", strict=True)(lambda comm, block: comm.allreduce(block.sum() + block[0]))
    assert total(MPI.COMM_WORLD, np.full(30, RANK**2)) == 31 * sum(rank**2 for rank in range(SIZE))


def check_the_ranks_use_equally_many_threads():
    assert require_same_call("f", 0, (), threads=SIZE + 1 - RANK) == 2


def check_sparse_rows_in_a_sequential_loop_cost_no_message():
    @sdfgjit.jit(target="mpi", strict=True)
    def sweep(values, columns, starts, x):
        for i in range(len(x)):
            row = slice(starts[i], starts[i + 1])
            x[i] -= values[row] @ x[columns[row]]

    assert str(sweep.explain(np.ones(90), np.zeros(90, int), np.arange(31) * 3, np.ones(30))).endswith("at most 0")


def check_results_that_share_memory():
    def with_view(a):
        doubled = a * 2
        return doubled, doubled[1:]

    whole = random(20, 3, 4)
    doubled, rest = jit(with_view)(array := scattered(whole))
    assert np.array_equal(doubled, whole * 2) and np.shares_memory(doubled, rest)
    flat = jit(lambda a: a.reshape(len(a), -1))(array)
    array.local[:] += 1
    assert np.array_equal(flat.gather(), whole.reshape(20, 12) + 1)


def check_views_outlast_a_callback_that_gives_a_new_type():
    def scaled(u, texts):
        inner = u[1:-1]
        for text in texts:
            inner += ast.literal_eval(text) * u[2:]

    scaled(whole := random(20, 10), ("2", "1.5"))
    jit(scaled)(array := scattered(random(20, 10)), ("2", "1.5"))
    assert np.array_equal(array.gather(), whole)


def check_a_result_that_may_be_the_argument():
    @jit
    def reversed_often(u, times):
        for _ in range(times):
            u = np.sort(u)[::-1]
        return u

    array = scattered(whole := random(20))
    assert reversed_often(array, 0) is array and np.array_equal(reversed_often(array, 2), np.sort(whole)[::-1])


def check_a_callback_gathers_nothing_and_may_store_to_blocks():
    array = scattered(whole := random(20, 10))

    @functools.lru_cache(0)  # So that it is not followed.
    def double():
        array.local[:] *= 2

    @jit
    def sums(u, out):
        for _ in range(2):
            out[1:] += u[:-1]
            double()

    out = DistributedArray.zeros((20, 10))
    assert all_bytes(sums, array, out) == 2 * (SIZE - 1) * whole[0].nbytes
    assert np.array_equal(out.gather()[1:], whole[:-1] + 2 * whole[:-1])


def check_what_python_keeps_is_whole_after_the_call():
    kept = []

    @jit
    def keep(u):
        kept.append(u)
        u *= 2

    keep(scattered(whole := random(20, 10)))
    assert np.array_equal(kept[0], whole * 2)
