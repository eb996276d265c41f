from decimal import Decimal, localcontext

import numpy as np
import pytest

import sdfgjit

EXPONENTS = (-6, -5, -4, -3, -2.5, -2, -1.5, -0.5, 1.5, 2.5, 3, 4, 5, 6, 7, 8)


@sdfgjit.jit(strict=True)
def powers(*bases):
    return [base**exponent for base, exponent in zip(bases, EXPONENTS)]  # noqa: B905


def spread_over_the_range(rng, dtype, exponent):
    """Bases whose powers are ordinary, subnormal, or close to overflow."""
    info = np.finfo(dtype)
    edges = (info.minexp - info.nmant - 2, info.minexp + 2), (-8, 8), (info.maxexp - 4, info.maxexp - 0.01)
    logarithms = np.concatenate([rng.uniform(low, high, 100) for low, high in edges]) / exponent
    return np.exp2(np.clip(logarithms, info.minexp - info.nmant, info.maxexp - 1)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_exponents_stay_within_four_ulp(dtype):
    rng = np.random.default_rng(0)
    bases = [spread_over_the_range(rng, dtype, exponent) for exponent in EXPONENTS]
    with localcontext(prec=30):
        for exponent, base, result in zip(EXPONENTS, bases, powers(*bases), strict=True):
            exact = [float((+Decimal(float(each))) ** Decimal(exponent)) for each in base]
            np.testing.assert_array_max_ulp(result, np.array(exact).astype(dtype), 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_are_those_of_pow(dtype):
    info = np.finfo(dtype)
    base = np.array([0, np.inf, np.nan, 1, 4, info.max, info.smallest_subnormal], dtype)
    base = np.concatenate([base, -base])
    for exponent, result in zip(EXPONENTS, powers(*(base.copy() for _ in EXPONENTS)), strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(base, np.full_like(base, exponent))
        is_number = ~np.isnan(expected)
        assert np.array_equal(np.isnan(result), ~is_number)
        assert np.array_equal(np.signbit(result[is_number]), np.signbit(expected[is_number]))
        np.testing.assert_array_max_ulp(result[is_number], expected[is_number], 4)


def test_constant_exponents_need_no_call_of_pow():
    def forces(r, scale):
        return r**-1.5 + r**6 + r[0] ** -3, scale**1.5

    assert "power" not in str(sdfgjit.jit(forces).to_sdfg(np.ones(4), 2.0))


def test_one_half_is_a_square_root_for_arrays_but_not_for_scalars(like_numpy):
    def roots(special, half):
        edge = special[:4]
        return edge**0.5, edge**half, np.power(edge, half), np.float_power(edge, 0.5), edge[1] ** 0.5, edge[3] ** 0.5

    like_numpy(roots)
