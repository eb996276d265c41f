import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sdfgjit


def test_results_follow_their_operands(like_numpy):
    def results(columns, row, rotated, cube, strided):
        elementwise = columns + row, rotated + cube, strided.T * 2, np.where(columns > 0, columns, 0), np.triu(columns)
        return elementwise, rotated.max(0), rotated.cumsum(1), rotated.argmax(0), np.diff(columns, axis=0)

    like_numpy(results)


def test_a_copy_of_a_broadcast_array_has_that_axis_fastest(like_numpy):
    def copies(x):
        spread = np.broadcast_to(x, (3, 6))
        return spread, np.array(spread), spread.astype(np.float32), np.zeros_like(spread), spread + 1

    like_numpy(copies)


def test_joined_arrays(like_numpy):
    def joins(columns, row, rotated, x, single, s):
        stacks = np.stack([columns, columns], 1), np.stack([rotated, rotated], -1), np.column_stack([x, x])
        return stacks, np.concatenate([columns, row]), np.hstack((0, single)), np.append(single, s)

    like_numpy(joins)


def test_reshape_is_a_view_exactly_when_numpys_is(like_numpy):
    def reshapes(x, rows, columns, rotated, strided, waves):
        views = x[::-1].reshape(2, 3), rows[:, ::2].reshape(6), rotated.reshape(6, 2, 2), waves.real.reshape(2, 3)
        return views, views[2] * 2, columns.reshape(-1), strided.reshape(12), x[::2].ravel(), x.ravel()

    like_numpy(reshapes)


def test_the_order_argument(like_numpy):
    def orders(columns, cube, rotated, strided):
        reshapes = columns.reshape(12, order=None), cube.T.reshape(12, 2, order="A"), columns.reshape(2, 6, order="F")
        lines = columns.ravel(None), columns.ravel("A"), rotated.ravel("K"), columns.flatten("F")
        return reshapes, lines, np.asarray(strided, order="A"), np.asarray(columns, order="C"), columns.copy()

    like_numpy(orders)


def test_scalars_stay_scalars(like_numpy):
    like_numpy(lambda x, s: (x[0].squeeze(), np.transpose(x[0]), x[0].reshape(()), x[0].reshape(1), np.squeeze(s)))


def test_sliding_windows(like_numpy):
    def windows(x, columns, n):
        patches = sliding_window_view(columns, (2, 2))
        return sliding_window_view(x, n), patches, patches.max((2, 3)), sliding_window_view(columns, 2, axis=1) * 2

    like_numpy(windows)


def test_split_gives_views(like_numpy):
    like_numpy(lambda x, rows, n: (np.split(x, n), np.split(rows, [1, 3], 1), np.array_split(x, 4)))


def test_tile_diag_roll_and_repeat(like_numpy):
    def build(x, columns, index, n, negative):
        tiles = np.tile(x, (2, 1)), np.tile(columns, n), np.tile(columns, (1, 1))
        return tiles, np.diag(index, negative), np.diag(columns, 1), np.roll(x, negative), np.repeat(columns, 2, 0)

    like_numpy(build)


def test_padding_with_constants(like_numpy):
    def pad(columns, rows, unsigned, empty, s):
        corners = np.pad(rows, 1, constant_values=((1, 2), (3, s)))
        return np.pad(columns, (0, 2)), corners, np.pad(unsigned, 1, constant_values=-1), np.pad(empty, 1)

    like_numpy(pad)


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_padding_from_the_array(like_numpy, mode):
    like_numpy(lambda rows, n: np.pad(rows, ((1, 2), (n, 0)), mode))


def test_wrapping_more_than_once(like_numpy):
    like_numpy(lambda x, n: np.pad(x, (n, 5 * n), "wrap"))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, huge: np.pad(x, huge),
        lambda x, index: x[:4].reshape(index[0] * 2**61 + 1, 4),
        lambda empty: np.pad(empty, 1, "edge"),
        lambda x: x.reshape(4, -1),
        lambda x: np.split(x, 4),
        lambda x: sliding_window_view(x, 7),
    ],
)
def test_impossible_shapes_raise(raises_in_compiled_code, function):
    raises_in_compiled_code(function, ValueError)


@pytest.mark.parametrize("function", [np.repeat, np.tile])
def test_a_size_that_wraps_around_raises(function):
    @sdfgjit.jit(strict=True)
    def enlarge(x, counts):
        return function(x, counts[0])

    with pytest.raises(ValueError, match="too big"):
        enlarge(np.ones(4), np.array([2**62 + 1]))
