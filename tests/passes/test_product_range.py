"""No rewrite of a product overflows or underflows where the written order does not."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step

import sdfgjit


def sized(*operands):
    """Each operand is a shape and the size of its elements."""
    return lambda rng: tuple((rng.uniform(0.5, 1, shape) * size).astype(np.float32) for shape, size in operands)


def test_a_scale_is_applied_where_it_is_written():
    def scaled(scale, a, b):
        return (scale * a) @ b, a @ (b * scale)

    agree(scaled, *(sized(((), 1 / size), ((30, 30), size), ((30, 30), size)) for size in (1e20, 1e-25)), rtol=1e-5)


def chain(a, b, c):
    return a @ b @ c


def with_a_zero_row(make):
    def changed(rng):
        operands = make(rng)
        operands[1][0] = 0
        return operands

    return changed


def with_infinity(make):
    def changed(rng):
        a, b, c = make(rng)
        b[0, 0], b[1, 0], c[0] = np.inf, -1, 1
        a[0, 0] = 0
        return a, b, c

    return changed


@pytest.mark.parametrize("last", [(30,), (30, 9)])
@pytest.mark.parametrize(
    "function",
    [
        chain,
        lambda a, b, c: c.T @ (b.T @ a.T),
        lambda a, b, c: np.einsum("ij,jk,k...->i...", a, b, c),
        lambda a, b, c: np.einsum("ij,jk,k...->i...", a, b, c, optimize=["einsum_path", (0, 1), (0, 1)]),
    ],
)
def test_a_chain_falls_back_to_the_written_order(function, last):
    makers = [sized(((30, 30), 1 / size), ((30, 30), size), (last, size)) for size in (1, 1e25, 1e-25)]
    agree(function, *makers, *map(with_a_zero_row, makers), with_infinity(makers[0]), rtol=1e-4)


def test_the_check_holds_at_every_step():
    agree_at_every_step(chain, sized(((6, 6), 1e25), ((6, 6), 1e-25), ((6,), 1e-25)), rtol=1e-5)


def test_a_factor_stays_in_a_sum_that_would_overflow_without_it():
    def weighted(a, w):
        return np.einsum("ij,k->k", a, w)

    a, w = sized(((9, 9), 1e38), ((5,), 1e-20))(np.random.default_rng(0))
    np.testing.assert_allclose(sdfgjit.jit(strict=True)(weighted)(a, w), (a[..., None] * w).sum((0, 1)), 1e-5)


@pytest.mark.parametrize("rows", [3, 9])
def test_a_product_is_complete_before_it_is_added(rows):
    def update(total, a, b):
        total += a @ b

    def make(rng):
        """Each term alone is less than half an ulp of the old value."""
        return np.full((rows, 2), 2.0**53), np.ones((rows, 20)), np.full((20, 2), 0.5)

    agree(update, make, lambda rng: (np.full((rows, 200), 2.0**53), np.ones((rows, 20)), np.full((20, 200), 0.5)))


def test_a_short_filter_rounds_each_product():
    def smooth(signal, taps):
        return np.convolve(signal, taps, "valid")

    agree(smooth, *(sized(((500,), 1), ((n,), 1)) for n in (3, 8)))
