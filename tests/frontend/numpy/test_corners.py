"""Forms in which the sweep has found a difference from NumPy."""

import numpy as np
import pytest


def frozen(x):
    return np.broadcast_to(x, x.shape)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda square, x: np.fill_diagonal(frozen(square), x), ValueError),
        (lambda x, mask, y: np.putmask(frozen(x), mask, y[:2]), ValueError),
        (lambda empty, index: np.put(frozen(empty), index, 1), ValueError),
        (lambda index, x: np.copyto(frozen(index), x), ValueError),
        (lambda index, x: np.add(x, 1, out=frozen(index)), ValueError),
        (lambda x, empty: np.interp(x, empty, empty), ValueError),
        (lambda x, index: np.ravel_multi_index((x, index), (3, 3)), TypeError),
    ],
)
def test_errors(raises_in_compiled_code, function, error):
    raises_in_compiled_code(function, error)


def test_a_broadcast_axis_is_the_fastest_of_a_copy(like_numpy):
    def copies(x, index):
        reals, integers = np.broadcast_to(x, (3, 2, 6)), np.broadcast_to(index, (3, 6))
        return np.concatenate((reals, reals), -1), np.column_stack((integers, integers)), np.round(integers, 1)

    like_numpy(copies)


def test_flat_indices_keep_their_layout(like_numpy):
    like_numpy(lambda pairs: (np.unravel_index(pairs.T, (2, 2)), np.ravel_multi_index((pairs.T, 1), (2, 2), "wrap")))


def test_take_from_no_rows_checks_no_index(like_numpy):
    like_numpy(lambda no_rows, index: np.take(no_rows, index * 9, 1))


def test_a_copy_in_another_order_of_extents_that_the_data_decides(like_numpy):
    like_numpy(lambda rows, x: rows[x[:3] < 0.5].T.copy())


def test_a_search_of_a_generator_behind_a_branch(like_numpy):
    def search(x):
        return any(each > 0.5 for each in x) if x[0] > 0 else all(each < 0 for each in x)

    like_numpy(search)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_of_many_runs_of_keys(like_numpy, side):
    def search(table, rising, special):
        return [np.searchsorted(table, keys, side) for keys in (rising, rising[::-1], np.tile(special, 99), table)]

    table = np.append(np.repeat(np.linspace(-3, 3, 300), 2), [np.inf, np.nan])
    like_numpy(search, table=table, rising=np.append(np.linspace(-9, 9, 1500), np.full(600, np.nan)))


def test_the_imaginary_part_of_reals_is_in_c_or_fortran_order(like_numpy):
    like_numpy(lambda rotated, columns, strided: (rotated.imag, columns.imag, strided.T.imag))
