import numpy as np
import pytest
from agreement import agree


def test_result_types(like_numpy):
    def totals(signed, unsigned, mask, single, waves, point):
        sums = signed.sum(), unsigned.prod(), mask.sum(), signed.cumsum(), mask.max(), np.count_nonzero(signed)
        return sums, signed.mean(), single.var(), waves.var(), np.ptp(signed), point.sum(), point.argmax(0)

    like_numpy(totals, rtol=1e-6)


def test_axes_masks_and_outputs(like_numpy):
    def totals(cube, rows, x, y, mask):
        along = cube.sum((0, 2)), cube.sum(()), cube.max((-1, 0), keepdims=True), cube.argmin(1, keepdims=True)
        masked = x.max(where=mask, initial=-9), x.mean(where=mask), x[mask].mean()
        return along, masked, rows.sum(0, out=rows[0]), x.cumsum(out=y)

    like_numpy(totals, rtol=1e-14)


def test_empty_and_special_values(like_numpy):
    def totals(empty, no_rows, special):
        of_nothing = empty.sum(), empty.prod(), empty.mean(), empty.all(), no_rows.max(1), no_rows.cumsum(0)
        return of_nothing, special.max(), special.argmin(), np.nanmax(special), np.nanmean(special[4:])

    like_numpy(totals)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda no_rows: no_rows.argmax(0), ValueError),
        (lambda x: x[x > 9].max(), ValueError),
        (lambda cube: cube.sum(3), np.exceptions.AxisError),
        (lambda rows, x: rows.sum(0, out=x), ValueError),
        (lambda x: np.average(x, weights=x * 0), ZeroDivisionError),
        (lambda index: np.bincount(index), ValueError),
        (lambda special: np.histogram(special), ValueError),
    ],
)
def test_errors(raises_in_compiled_code, function, error):
    raises_in_compiled_code(function, error)


def test_statistics(like_numpy):
    def statistics(x, y, rows, index):
        means = np.average(x), np.average(index, weights=index), np.average(rows, 0, y[:3], keepdims=True)
        return means, rows.std(1, ddof=1), np.cov(x, y), np.linalg.norm(rows, "fro"), np.argwhere(rows > 0)

    like_numpy(statistics, rtol=1e-13)


def test_values_on_the_edges_of_bins():
    def count(values, bins):
        return np.histogram(values, bins), np.histogram(values, bins, (0.1, 0.7))

    def near_edges(rng):
        edges = np.linspace(0, 1, 31)
        return np.concatenate([edges, np.nextafter(edges[1:], 0), np.nextafter(edges[:-1], 1)]), 30

    agree(count, near_edges, lambda rng: (np.full(5, 0.3), 4), lambda rng: (rng.random(5000), 77))


def test_histograms_share_bins_only_while_the_data_is_the_same(like_numpy):
    def count(x, y, unsigned):
        first = np.histogram(x)
        first[1][0] = 5
        second = np.histogram(x, weights=y)
        x[0] = 8
        return first, second, np.histogram(x), np.bincount(unsigned, y)

    like_numpy(count, rtol=1e-14)


@pytest.mark.parametrize("first", [0, 16383, 16384, 39999, None])
def test_scans_of_a_long_mask_that_stop_early(like_numpy, first):
    def scans(some, most):
        return some.any(), some.all(), most.all(), some.argmax(), most.argmin(), some.argmin(), most.ravel().all()

    some = np.isin(np.arange(40000), [] if first is None else [first, 39999]).reshape(200, 200)
    like_numpy(scans, some=some, most=~some)
