import numpy as np
import pytest


def test_python_numbers_are_weak_and_numpy_scalars_are_not(like_numpy):
    def mixed(single, signed, unsigned, mask, x, point, s, n, negative):
        arithmetic = single * s, single * x[0], single * point, signed * n, signed / 300, mask + mask, single[0] * 1j
        comparisons = signed < 300, unsigned > negative, x[0] < [0, 1], 100 in signed
        return arithmetic, comparisons, np.add(1, 2, dtype=np.uint8), mask**n, mask ** (n - 1), x[0] + [1, 2], -point

    like_numpy(mixed)


def test_outputs(like_numpy):
    def outputs(x, y, single, rows, row, index, mask, n):
        np.copyto(rows, row)
        np.copyto(single, n, where=mask)
        np.copyto(y, y[::-1])
        np.add(x, y, out=index, casting="unsafe")
        return np.add(x, y, out=(single,), where=~mask), np.negative(x[::-1], x), np.clip(y, 0, 0.5, y)

    like_numpy(outputs)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda index, x: np.add(index, x, out=index), TypeError),
        (lambda index, x: np.copyto(index, x), TypeError),
        (lambda x, s: np.add(x, 1, out=s), TypeError),
        (lambda mask: mask - mask, TypeError),
        (lambda signed, n: signed + 100 * n, OverflowError),
        (lambda index: index**index, ValueError),
        (lambda x, mask: x[mask] + x, ValueError),
    ],
)
def test_errors(raises_in_compiled_code, function, error):
    raises_in_compiled_code(function, error)


def test_where_clip_and_round(like_numpy):
    def limits(mask, signed, single, special, x, s):
        clipped = np.clip(signed, -300, 50), np.clip(special, -1, s), np.clip(s, 0, 1)
        return np.where(mask, single, s), np.where(s, 1, 2.0), clipped, np.round(single, 2), np.round(x * 100, -1)

    like_numpy(limits)


def test_closeness(like_numpy):
    def close(x, special, unsigned, waves, single, s, n):
        arrays = np.isclose(x, x + 1e-9), np.isclose(special, special), np.isclose(special, special, equal_nan=True)
        others = np.isclose(unsigned, unsigned[::-1], atol=6), np.isclose(waves, x), np.isclose(single, s, atol=1)
        return arrays, others, np.isclose(s, n), np.allclose(x, x), np.array_equal(x, x), np.array_equal(x, x[:2])

    like_numpy(close)


def test_nan_to_num(like_numpy):
    def clean(special, waves, index, negative):
        chosen = np.nan_to_num(special, nan=1, posinf=2, neginf=negative)
        others = np.nan_to_num(special + waves), np.nan_to_num(index), np.nan_to_num(special[4])
        return chosen, others, np.nan_to_num(special, copy=False)

    like_numpy(clean)


def test_formulas(like_numpy):
    def formulas(x, y, columns, index, waves, single, s):
        polynomials = np.polyval(x, y), np.polyval([1, 2, 3], single), np.polyval(index, s)
        return polynomials, np.cross(columns.T, index[:3]), np.sinc(index / 4), np.sinc(s), np.angle(waves)

    like_numpy(formulas, rtol=1e-14)


def test_what_is_not_lowered_is_refused(refused):
    refused(lambda unsigned: np.sqrt(unsigned))
    refused(lambda x, mask: np.add(x, 1, where=mask))
    refused(lambda x: np.cross(x[:2], x[2:4]))
    refused(lambda x: np.pad(x, 1, "median"))
