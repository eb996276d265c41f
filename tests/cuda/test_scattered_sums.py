"""Sums at repeated positions and running totals: NumPy's bits for a few terms, and the same bits on every call."""

import math

import numpy as np
import pytest

import sdfgjit


def spread(rng, shape, dtype=np.float64):
    """Numbers of many magnitudes, whose sum shows its order."""
    real, imag = rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-4, 5, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def few_each(rng, cells):
    return rng.permutation(np.repeat(np.arange(cells), np.arange(cells) % 8))


def added_at(out, k, w):
    np.add.at(out, k, w)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("row", [(), (5,)])
def test_a_few_terms_are_added_in_order(cuda, dtype, row):
    def making(cells):
        def make(rng):
            k = few_each(rng, cells)
            return spread(rng, (cells, *row), dtype), k, spread(rng, (len(k), *row), dtype)

        return make

    cuda.agree(added_at, making(16), making(800))
    assert "Atomic" in cuda.features


def test_so_are_the_weights_of_a_bin(cuda):
    def totals(k, w):
        return np.bincount(k, w), np.histogram(k, 700, (0, 700), weights=w)

    cuda.agree(totals, lambda rng: (k := few_each(rng, 800), spread(rng, k.shape)))


@pytest.mark.parametrize("scale", [1.0, 1e-310, 1e301])
@pytest.mark.parametrize(
    "totals",
    [
        lambda k, w: np.bincount(k, w),
        lambda k, w: np.histogram(k.reshape(90, 100), 7, (0, 7), weights=w.reshape(90, 100))[0],
    ],
)
def test_many_terms_give_the_same_bits_in_any_order(cuda, totals, scale):
    rng = np.random.default_rng(0)
    k, w = np.arange(9000) % 7, spread(rng, (9000,)) * scale
    w[[0, 1, 8, 2]] = np.inf, np.inf, -np.inf, np.nan
    compiled = sdfgjit.jit(totals, target="cuda", strict=True)
    first, *others = (compiled(k[order], w[order]) for order in (rng.permutation(9000) for _ in range(3)))
    assert all(np.array_equal(each, first, equal_nan=True) for each in others)
    exact = [np.inf, np.nan, np.nan, *(math.fsum(w[k == cell]) for cell in range(3, 7))]
    np.testing.assert_allclose(first, exact, rtol=3e-16)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_many_terms_of_other_dtypes(cuda, dtype):
    def make(rng):
        return np.ones(5, dtype), rng.integers(-5, 5, (30, 40)), np.round(spread(rng, (30, 40), dtype))

    cuda.agree(added_at, make)


def test_the_first_running_totals_are_in_order(cuda):
    def first_totals(a):
        return np.cumsum(a, axis=1)[:, :8], np.cumsum(a[0])[:8], np.cumsum(a)[:8]

    cuda.agree(first_totals, *(lambda rng, n=n: (spread(rng, (40, n)),) for n in (300, 8, 9, 5, 1, 0)))


def over_all_pairs(out, k, w):
    for i in sdfgjit.prange(len(k)):
        for j in sdfgjit.prange(len(k)):
            out[abs(k[i] - k[j])] += w[i] * w[j]


def over_each_pair_once(out, k, w):
    for i in sdfgjit.prange(len(k)):
        for j in sdfgjit.prange(i):
            out[abs(k[i] - k[j])] += w[i] * w[j]


@pytest.mark.parametrize("function", [over_all_pairs, over_each_pair_once])
def test_a_nest_over_pairs_adds_no_rounded_term_atomically(cuda, function):
    rng = np.random.default_rng(0)
    k, w = rng.integers(0, 7, 60), spread(rng, (60,))
    compiled, got, wanted = sdfgjit.jit(function, target="cuda", strict=True), np.zeros(7), np.zeros(7)
    compiled(got, k, w)
    function(wanted, k, w)
    np.testing.assert_allclose(got, wanted, rtol=1e-10)
    assert "atomic out" not in str(compiled.to_sdfg(got, k, w))
