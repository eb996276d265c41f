import math

import numpy as np
import pytest
from agreement import agree


def test_arithmetic_keeps_pythons_types_and_signs(like_numpy):
    def arithmetic(n, negative, s, x):
        flag, wave = n > 0, complex(s, n)
        divisions = n / negative, n // negative, n % negative, s // negative, divmod(s, negative), -n >> 1
        return divisions, flag + flag, flag & flag, flag.real, wave.conjugate(), s * x[0], max(n, s), min(x[0], 0)

    like_numpy(arithmetic)


def test_an_integer_to_a_negative_power_is_a_float():
    def series(n, exponents):
        total = 0
        for exponent in exponents:
            total += 2 ** int(exponent)
        return total, n**-1, 2**-n

    agree(series, lambda rng: (4, np.array([3, -2])), lambda rng: (-2, np.array([0, 5])))


def test_large_integers_meet_floats_without_leaving_compiled_code():
    def compare(log, big, s):
        log[0] = 1
        return s < 10**18, s < 2**62 + 1, big > s, big / 2**53

    agree(compare, lambda rng: (np.zeros(1), 2**62 + 1, 1.5))


def test_round_to_digits_is_exact():
    def rounded(values):
        out = np.empty((len(values), 3))
        for i in range(len(values)):
            value = float(values[i])
            out[i] = round(value, 0), round(value, 2), round(value, 7)
        return out, round(values[0], 1), round(len(values), 1), round(values[0])

    near_ties = np.concatenate([np.arange(-2000, 2000) / 1000, np.arange(2000) * 5e-8, [np.inf, np.nan, 1e300, -1e-9]])
    agree(rounded, lambda rng: (near_ties,), lambda rng: (rng.normal(size=2000) * 1e4,))


def test_math(like_numpy):
    def functions(s, n, negative, x, rows):
        whole = math.floor(x[0]), math.trunc(-s), math.prod(rows.shape), math.isclose(s, s + 1e-12), math.isclose(s, n)
        return whole, math.pow(negative, n), math.pow(s, 0.3), math.log(s, n), math.log(n), math.atan2(s, negative)

    like_numpy(functions, rtol=1e-15)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda s, negative: math.pow(negative, s), ValueError),
        (lambda negative: math.pow(0, negative), ValueError),
        (lambda s: math.log(s, 1), ZeroDivisionError),
        (lambda s: math.log(s - s), ValueError),
        (lambda s: (s * 1e-200) ** -2, OverflowError),
        (lambda s: abs(complex(s, s) * 1e308), OverflowError),
        (lambda negative: 0**negative, ZeroDivisionError),
        (lambda special: int(special[4]), ValueError),
        (lambda x: bool(x), ValueError),
    ],
)
def test_errors(raises_in_compiled_code, function, error):
    raises_in_compiled_code(function, error)
