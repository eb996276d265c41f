import numpy as np
from agreement import agree


def test_slices_clamp_and_stay_views(like_numpy):
    def views(x, rows, point, negative, n, huge):
        ends = x[::negative], x[negative:n:negative], x[huge:], x[-huge::-1], x[:0][::-1]
        return ends, x[0, ...], rows[None, -1, 1:], point[()], point[...]

    like_numpy(views)


def test_an_index_without_axes_makes_a_copy(like_numpy):
    like_numpy(lambda rows, point: (rows[point], rows[point, 1:], rows[point, point]))


def test_gathers_take_numpys_shape_and_layout(like_numpy):
    def gathers(x, columns, cube, rotated, index, pairs, mask):
        by_integers = columns[:, index], cube[:, pairs.T], x[pairs.T], cube[0, :, index], rotated[[0, 1], :, [1, 2]]
        return by_integers, columns[:, mask[:4]], cube[:, columns > 0], np.take(columns, pairs), x[[]]

    like_numpy(gathers)


def test_ranges_and_open_meshes_index(like_numpy):
    like_numpy(lambda rows, index, n: (rows[range(n), index[:n]], rows[np.ix_(index, index)], rows[[9], []]))


def test_the_largest_integers_are_out_of_bounds():
    def look_up(table, keys):
        return table[keys[0]], table[keys[1:]]

    extremes = [[key, 0][::order] for key in (2**63 - 1, -(2**63), 4, -5, -4) for order in (1, -1)]
    agree(look_up, *(lambda rng, keys=keys: (rng.random(4), np.array(keys)) for keys in extremes))


def test_a_scatter_that_raises_stores_nothing(raises_in_compiled_code):
    def scatter(x, index):
        x[index + 4] = 1.0

    raises_in_compiled_code(scatter, IndexError)


def test_overlapping_stores_read_first(like_numpy):
    def stores(x, y, square, rows, index, mask, waves):
        x[1:] = x[:-1]
        y[::-1] = y
        square += square.T
        rows /= rows[:, :1]
        rows[[0, 1]] = rows[[1, 0]]
        y[index] += y
        index[index] = index
        mask[mask[::-1]] = True
        waves.real = waves.imag[::-1]

    like_numpy(stores)


def test_masked_stores(like_numpy):
    def stores(x, y, mask, rows, index):
        x[x > 0] *= 2
        y[mask] = y[::-1][mask]
        x[mask] = x[:3]
        y[mask] += x[mask]
        rows[mask[:3]] += rows[0]
        index[mask] = [1.5, 2.5, 3.5]

    like_numpy(stores)


def test_selections_keep_the_values_that_they_were_made_with(like_numpy):
    def outlive(x, y, mask):
        early = x[mask]
        x[0] = 9.0
        same_mask = y[mask]
        early[1:] += 1
        y[mask] = early
        mask[1] = True
        return early * 2, same_mask, y[mask], x[mask] + np.add(x, 1, out=x)[mask]

    like_numpy(outlive)


def test_expressions_are_evaluated_before_a_later_store(like_numpy):
    def interleaved(x, y, square, index):
        return (
            x + 1,
            x.fill(0),
            y * 2,
            np.copyto(y, x),
            -square,
            np.fill_diagonal(square, 0),
            x[index],
            np.add.at(x, index, 1),
        )

    like_numpy(interleaved)


def test_compaction_at_every_density():
    def compact(a, b, limit):
        keep = a < limit
        return a[keep], b[keep], np.exp(b)[a > limit], np.nonzero(keep)[1] + 0, a[np.exp(a) < 1 + limit]

    limits = (0.0, 0.01, 0.5, 0.99, 1.0)
    agree(compact, *(lambda rng, p=p: (rng.random((40, 50)), rng.random((50, 40)).T, p) for p in limits), rtol=1e-14)


def test_a_packed_mask_lasts_until_it_changes():
    def thin(a, b, keep, alias):
        first = a[keep]
        b[0] = 1
        second = b[keep]
        alias[5] = True
        return first, second, a[keep]

    def make(rng):
        keep = np.arange(500) % 100 == 0
        return rng.random(500), rng.random(500), keep, keep[::-1]

    traced = agree(thin, make).to_sdfg(*make(np.random.default_rng(0)), optimize=False)
    assert str(traced).count("alloc words") == 2


def test_stored_scalars_are_range_checked_where_numpy_does(like_numpy, raises_in_compiled_code):
    def wrapping(signed, unsigned, index, mask):
        signed[mask] = index[0] * 200
        unsigned[0] = index[2]
        return np.array(index[0] * 200, np.int8)

    def element(signed, index):
        signed[0] = index[0] * 200

    like_numpy(wrapping)
    raises_in_compiled_code(element, OverflowError)
    raises_in_compiled_code(lambda index: np.array([index[0] * 200], np.int8), OverflowError)


def test_unbuffered_updates(like_numpy):
    def updates(x, y, rows, signed, index):
        np.maximum.at(x, index, y)
        np.subtract.at(rows, (index, index), 1)
        np.add.at(signed, index, 300)

    like_numpy(updates)


def test_fill_diagonal(like_numpy, refused):
    def fill(rows, square, columns, no_rows, x, s):
        np.fill_diagonal(rows, s)
        np.fill_diagonal(square, x[:3])
        np.fill_diagonal(columns.T, [1, 2])
        np.fill_diagonal(no_rows, 1)

    like_numpy(fill)
    refused(lambda square: np.fill_diagonal(square, square[::-1, 0]))
