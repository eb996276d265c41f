"""Sums of up to eight terms, and products of any length, have NumPy's bits."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import found, optimized, threaded

from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Tasklet


def scattered(*shapes, dtype=np.float64, order="C"):
    """Numbers of many magnitudes, whose sum shows its order."""

    def one(rng, shape):
        real, imag = rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-2, 3, (2, *shape))
        return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype, order)

    return lambda rng: tuple(one(rng, shape) for shape in shapes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_the_length_of_a_row_may_be_known_only_at_run_time(dtype):
    def totals(a):
        return a.sum(axis=1), a.sum(axis=1, initial=0.3), a[0].sum(), a[1, ::-1].sum()

    agree(totals, *(scattered((300, n), dtype=dtype) for n in (3, 8, 7, 6, 5, 4, 8, 2, 1, 0)))


def test_a_short_first_call_serves_long_ones():
    def total(a):
        return a.sum()

    compiled = agree(total, *(scattered((n,)) for n in range(9)), lambda rng: (np.arange(1e5),))
    assert len(compiled.signatures) == 1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1])
def test_the_order_follows_the_layout(axis, order):
    def totals(a):
        return a.sum(axis)

    shapes = [(8, 200), (5, 200), (8, 90_000), (7, 90_000), (8, 1)]
    agree(totals, *(scattered(shape[:: -1 if axis else 1], order=order) for shape in shapes))


def test_a_single_column_is_summed_as_a_vector():
    def totals(a):
        return [a[k : k + len(a) - 19].sum(axis=0) for k in range(4)]

    agree(totals, scattered((27, 3)), scattered((27, 2)), scattered((27, 1)), scattered((26, 1)))


@pytest.mark.parametrize("shape", [(2, 50, 4), (4, 50, 2), (2, 50, 3)])
def test_several_axes(shape):
    def totals(a):
        rows = np.ascontiguousarray(a.transpose(1, 0, 2))
        columns = np.ascontiguousarray(a.transpose(0, 2, 1))
        return a.sum((0, 2)), rows.sum((1, 2)), columns.sum((0, 1)), a[:, 3].sum(), a[:, 4].T.sum()

    agree(totals, scattered(shape), scattered((2, 9, 2)), scattered((2, 9, 4)))


def test_an_interchange_does_not_change_the_order():
    def totals(a, b, c):
        out = np.empty(len(a))
        for k in range(len(a)):
            out[k] = (a[k][:, None] * b[k] * c[k]).sum()
        return out

    agree(totals, scattered((90, 2), (90, 4), (90, 4)), scattered((90, 3), (90, 2), (90, 2)))


@pytest.mark.parametrize("n", [3, 8])
def test_rows_that_are_summed_side_by_side(n):
    def products(a, b):
        return (a[:, None, :] * b.T[None, :, :]).sum(axis=2), (a[:, :, None] * b).sum(axis=1)

    agree(products, scattered((40, n), (n, 50)), scattered((40, 5), (5, 50)), scattered((40, 8), (8, 50)))


def test_statistics_rest_on_ordered_sums():
    def statistics(a, w):
        spread = a.var(axis=1), a.std(axis=1), np.nanmean(a, axis=1), np.linalg.norm(a, axis=1)
        return a.mean(axis=1), *spread, np.average(a, axis=1, weights=w), np.trace(a), np.trapezoid(a)

    agree(statistics, *(scattered((100, n), (n,)) for n in (8, 5, 8)))


def test_a_sum_that_is_fused_with_its_neighbours():
    def normalized(a):
        squares = a * a
        return squares / squares.sum(axis=1, keepdims=True), squares.sum(axis=0).shape, np.roll(a, 2, 1).sum(1)

    agree(normalized, *(scattered((100, n)) for n in (6, 8, 7)))
    agree_at_every_step(normalized, scattered((3, 5)), rtol=1e-12)


def test_a_growing_sum_is_in_order_while_it_is_short():
    def solve(lower, x):
        for i in range(1, len(x)):
            x[i] -= (lower[i, :i] * x[:i]).sum()

    def prefixes(a):
        out = np.empty(a.shape)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i, j] = a[i, :j].sum()
        return out

    agree(solve, scattered((9, 9), (9,)))
    agree(solve, lambda rng: (rng.random((70, 70)) / 70, rng.random(70)), rtol=1e-13)
    agree(prefixes, scattered((60, 9)))


@pytest.mark.parametrize("order", "CF")
def test_a_mask_that_keeps_few_elements(order):
    def means(a, labels):
        out = np.zeros(100)
        for k in range(100):
            chosen = labels == k
            out[k] = a[chosen].sum() + a[chosen].mean()
        return out

    def make(rng):
        labels = np.full(1200, -1)
        members = np.repeat(np.arange(100), np.arange(100) % 8 + 1)
        labels[: len(members)] = members
        return *scattered((30, 40), order=order)(rng), rng.permutation(labels).reshape(30, 40).copy(order)

    agree(means, make)
    agree(means, lambda rng: tuple(each.ravel() for each in make(rng)))


def test_a_selection_whose_source_is_overwritten_in_the_same_pass():
    def harvest(a):
        total = a[a > 0].sum()
        a *= -2
        return total

    def both(a):
        a += 0.1
        return harvest(a)

    for function in (harvest, both):
        agree(function, *(scattered((n,)) for n in range(4, 11)))
        agree(function, scattered((9000,)), rtol=1e-13)


@pytest.mark.parametrize("axis", [0, 1])
def test_where_ends_a_run_at_each_gap(axis):
    def totals(a):
        return a.sum(axis, where=a > -20)

    agree(totals, *(scattered((n, 200)[:: -1 if axis else 1]) for n in (8, 6, 8)))


def test_a_product_is_taken_in_order():
    def products(a):
        return a.prod(), a.prod(axis=0), a.prod(axis=1), a.T.prod(), a[a > 1].prod(initial=0.3), a.cumprod()

    agree(products, lambda rng: (rng.uniform(0.5, 1.6, (40, 50)),), lambda rng: (np.arange(2000.0).reshape(40, 50),))


def overlap(left, right):
    return np.sum(left[:, None, :] * right[None, :, :], axis=2)


def test_the_products_in_a_long_sum_are_rounded():
    """A fused step would keep the rounding error of a square, where the rounded squares cancel."""

    def make(rng):
        left, right = np.zeros((2, 30, 64))
        left[:, 0] = left[:, 32] = right[:, 0] = 1 + 2.0**-30
        right[:, 32] = -right[:, 0]
        return left, right

    agree(overlap, make)
    assert not found(optimized(overlap, make), LibraryCall)


def test_long_sums_of_products_keep_their_threads_and_register_tiles():
    sdfg = optimized(overlap, scattered((30, 64), (30, 64)))
    assert threaded(sdfg)
    assert sum(bool(node.wcr) and "left" in node.reads for node in found(sdfg, Tasklet)) >= 4


def sparse_tails(shape):
    """Values of which a few lie far out, and weights for them."""
    return lambda rng: (rng.standard_t(5, shape), *scattered(shape)(rng))


def test_a_bin_with_few_weights_is_added_in_order():
    def totals(x, w):
        return np.bincount(abs(x * 10).astype(int), w), np.histogram2d(x, x * x, 30, weights=w)[0]

    agree(totals, sparse_tails((400_000,)), sparse_tails((50,)), threads=4)


@pytest.mark.parametrize("limits", [None, (-12, 15)])
def test_so_is_that_of_a_histogram(limits):
    def totals(x, w):
        return np.histogram(x.T, 200, limits, weights=w.T)[0]

    agree(totals, sparse_tails((1000, 400)), sparse_tails((30, 20)), threads=4)


def test_a_histogram_does_not_trust_counts_that_have_changed():
    def totals(x, w, is_changed):
        counts = np.histogram(x, 200)[0]
        if is_changed:
            counts += 100
        return counts, np.histogram(x, 200, weights=w)[0]

    for is_changed in (False, True):
        agree(totals, lambda rng, flag=is_changed: (*sparse_tails((400_000,))(rng), flag), threads=4)


def test_fused_sums_each_keep_their_own_order():
    def totals(a):
        block = a[:2, :3] * 1.5
        return block.sum(), block.T.copy().sum(), (a * 2).sum(), (a * 2).T.copy().sum()

    agree(totals, *(lambda rng, k=k: scattered((2, 3))(np.random.default_rng(k)) for k in range(12)))


def test_a_mask_has_a_say_in_the_order():
    def totals(a, stack):
        mask = np.ascontiguousarray(a > -0.5)
        return a.sum(where=mask), a.prod(where=mask), stack.sum(1, where=np.ascontiguousarray(stack > 0)).ravel("K")

    make = scattered((2, 4), (3, 4, 5), order="F")
    agree(totals, *(lambda rng, k=k: make(np.random.default_rng(k)) for k in range(12)))
