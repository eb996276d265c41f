"""Each schedule gives NumPy's answer, and is the one that runs."""

import numpy as np
import pytest

from tests.cuda.running import floats, integers


def test_an_expression_is_one_kernel_with_numpys_bits(cuda):
    def function(a, b):
        return a[1:-1, ::-1] * b[2:] + np.sqrt(abs(a[:-2])) / 3

    cuda.agree(function, floats((2, 5), (2, 5)), floats((70, 301), (70, 301)))
    assert cuda.counts == {"launches": 1}


def test_denormals_and_signed_zeros_are_kept(cuda):
    def function(a, b):
        return a * b + a, -(a - a), (a * b).sum()

    cuda.agree(function, lambda rng: (np.full(3000, 1e-42, np.float32), np.full(3000, 2, np.float32)))


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (0, 1)])
def test_a_reduction_over_any_axes_needs_no_atomics(cuda, axis):
    def function(a):
        return a.sum(axis=axis), a.max(axis=axis)

    cuda.agree(function, integers((2, 3, 5)), integers((2, 9000, 3)), integers((31, 33, 65)))
    assert "Atomic" not in cuda.features and cuda.counts["launches"] <= 6


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int8, np.bool_])
def test_reductions_of_each_width(cuda, dtype):
    def function(a):
        return a.sum(), a.any(axis=1), a.sum(axis=0)

    cuda.agree(function, integers((40, 500), dtype=dtype))


def test_a_nan_wins_a_maximum_and_its_position(cuda):
    def make(rng):
        a = rng.random((9, 5000))
        a[4, 77] = a[7, 3] = np.nan
        return (a,)

    cuda.agree(lambda a: (a.max(), a.argmax(), a.argmin(axis=1), np.nanmin(a)), make)


def test_rows_are_shared_among_lanes_and_long_ones_among_blocks(cuda):
    def softmax(a):
        e = np.exp(a - a.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    cuda.agree(softmax, floats((900, 3)), floats((200, 40)), floats((20, 1500)), rtol=1e-13)
    assert cuda.counts["launches"] == 1 and "Combine" in cuda.features
    cuda.agree(softmax, floats((2, 40_000)), rtol=1e-13)
    assert cuda.counts["launches"] > 3


def test_products_with_a_matrix_and_its_transpose_need_no_atomics(cuda):
    def function(a, p, r):
        return r @ a, a @ p, (a @ p) @ a

    cuda.agree(function, integers((130, 170), 170, 130, dtype=float))
    assert "Atomic" not in cuda.features


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.complex128])
def test_a_running_sum_is_a_scan(cuda, dtype):
    makers = (integers(n, dtype=dtype) for n in (1, 2, 33, 2049, 20_001))
    cuda.agree(lambda x: np.cumsum(x), *makers)
    assert "Scan" in cuda.features


def test_scans_along_each_axis(cuda):
    def function(a):
        return a.cumsum(axis=0), np.maximum.accumulate(a, axis=1), np.bitwise_xor.accumulate(a.ravel())

    cuda.agree(function, integers((3, 700)), integers((700, 3)), integers((40, 21)))
    assert "Scan" in cuda.features


def test_a_loops_own_running_sum_keeps_its_rounding(cuda):
    def function(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i]
            x[i] = total
        return total

    def other(x, y):
        for i in range(1, len(x)):
            y[i] = y[i - 1] + x[i]

    cuda.agree(function, floats(5000))
    assert cuda.counts["launches"] == 1
    cuda.agree(other, floats(5000, 5000))
    assert "Scan" not in cuda.features
    cuda.agree(other, integers(5000, 5000, dtype=float), fastmath=True)
    assert "Scan" in cuda.features


def test_a_variable_that_totals_integers_is_a_scan(cuda):
    def function(x, before, after):
        total = x[0]
        for i in range(len(x)):
            total += x[i]
            before[i], after[i] = total - x[i], total
        return total

    cuda.agree(function, integers(3, 3, 3), integers(9000, 9000, 9000))
    assert "Scan" in cuda.features


def test_a_running_maximum_by_pythons_max_is_a_scan(cuda):
    def function(a, out):
        for i in range(len(a)):
            best = a[i, 0]
            for j in range(a.shape[1]):
                best = max(best, a[i, j] * j)
                out[i, j] = best

    cuda.agree(function, integers((5, 700), (5, 700)))
    assert "Scan" in cuda.features


def test_a_scan_leaves_no_other_variable_unset(cuda):
    def function(x, out):
        total = doubled = x[0]
        for i in range(len(x)):
            total += x[i]
            out[i] = doubled = total * 2
        return doubled

    cuda.agree(function, integers(9000, 9000))


def test_a_total_that_is_read_before_and_after_its_update(cuda):
    def function(x, out):
        total = x[0]
        for i in range(len(x)):
            new = total + x[i]
            out[i] = new * total
            total = new
        return total

    cuda.agree(function, integers(9000, 9000))


def test_a_running_total_beside_other_updates_loses_none(cuda):
    def function(x, out, counts):
        total = x[0]
        for i in range(len(x)):
            total += x[i]
            out[i] = total
            counts[0] += x[i] * i
        return total

    cuda.agree(function, integers(9000, 9000, 1))


def test_a_running_total_over_a_triangle(cuda):
    def function(a, out):
        total = a[0, 0]
        for i in range(len(a)):
            for j in range(i):
                total += a[i, j]
                out[i, j] = total

    cuda.agree(function, integers((90, 90), (90, 90)))


def test_compaction_scans_its_offsets(cuda):
    def function(a, k):
        return a[a > 0.3] * 2, np.nonzero(a < 0), np.repeat(a[0], abs(k))

    makers = [lambda rng, m=m, n=n: (*floats((m, n))(rng), *integers(n)(rng)) for m, n in [(2, 3), (4200, 70)]]
    cuda.agree(function, *makers)
    assert "Scan" in cuda.features


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.complex128])
def test_updates_at_repeated_positions_are_atomic(cuda, dtype):
    def function(k, w):
        out = np.zeros(19, w.dtype)
        np.add.at(out, k, w)
        return out, np.bincount(k + 9)

    cuda.agree(function, lambda rng: (*integers(9000)(rng), *integers(9000, dtype=dtype)(rng)))
    assert "Atomic" in cuda.features


def test_the_last_store_to_a_position_wins(cuda):
    def function(y, z, k, x):
        y[k] = x
        z[k] = x[:, None] * z[0]

    def make(n):
        return lambda rng: (*floats(12, (12, 3))(rng), *integers(n)(rng), *floats(n)(rng))

    cuda.agree(function, make(20), make(9000))
    assert "Atomic" in cuda.features


def test_stores_of_a_value_that_an_inner_loop_carries_keep_their_order(cuda):
    def function(y, k, x):
        for i in range(k.shape[0]):
            value = x[i]
            for j in range(k.shape[1]):
                value = value * 0.5 + 1
                y[k[i, j] % 16] = value

    cuda.agree(function, lambda rng: (*floats(16)(rng), *integers((30, 40))(rng), *floats(30)(rng)))


def test_a_transpose_passes_through_shared_memory(cuda):
    def function(a, b, out):
        out[...] = a.transpose(0, 2, 1) * 2 + b

    cuda.agree(function, floats((2, 5, 4), (2, 4, 5), (2, 4, 5)))
    assert "shared" not in cuda.features
    cuda.agree(function, floats((3, 70, 45), (3, 45, 70), (3, 45, 70)))
    assert "shared" in cuda.features and cuda.counts["launches"] == 1


def integer_product(a, b):
    return a @ b.T


def distances(a, b):
    return abs(a[:, None] - b[None]).sum(axis=2) * 2


def shortest_paths(a, b):
    return (a[:, None] + b[None]).min(axis=2)


@pytest.mark.parametrize("function", [integer_product, distances, shortest_paths])
def test_whatever_is_like_a_matrix_product_is_tiled(cuda, function):
    cuda.agree(function, integers((3, 4), (5, 4)), integers((70, 37), (131, 37)))
    assert "shared" in cuda.features


def test_a_triangular_update_is_tiled_and_keeps_its_rounding(cuda):
    def function(c, a):
        for i in range(len(c)):
            c[i, : i + 1] *= 0.3
            for k in range(a.shape[1]):
                c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]

    cuda.agree(function, floats((140, 140), (140, 21)))
    assert "shared" in cuda.features and cuda.counts["launches"] == 2


def test_a_convolution_is_tiled(cuda):
    def function(x, w):
        out = np.empty((len(x), x.shape[1] - 2, x.shape[2] - 2, w.shape[3]), x.dtype)
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[:, i, j] = (x[:, i : i + 3, j : j + 3, :, None] * w).sum(axis=(1, 2, 3))
        return out

    cuda.agree(function, integers((2, 11, 12, 5), (3, 3, 5, 20), dtype=np.float32))
    assert "shared" in cuda.features


def test_a_sweep_runs_inside_one_kernel(cuda):
    def function(a, b):
        for k in range(1, len(a)):
            a[k] = a[k - 1] * 0.5 + b[k]

    cuda.agree(function, floats((50, 9000), (50, 9000)))
    assert cuda.counts == {"launches": 1}


def test_a_small_factorization_is_one_launch(cuda):
    def function(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
            a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])

    cuda.agree(function, lambda rng: (rng.random((20, 20)) + 20 * np.eye(20),), rtol=1e-12)
    assert cuda.counts == {"launches": 1}


def test_a_small_iteration_that_ends_early_is_one_launch(cuda):
    def function(x, limit):
        for trip in range(limit):  # noqa: B007
            x[1:-1] = (x[2:] + x[:-2]) / 4
            if abs(x[1:-1]).max() < 0.3:
                break
        else:
            x[0] = 7
        return trip

    cuda.agree(function, *(lambda rng, n=n, k=k: (rng.random(n), k) for n, k in [(9000, 50), (700, 1), (700, 50)]))
    assert cuda.counts == {"launches": 1}


def test_a_loop_over_pythons_max_is_a_reduction(cuda):
    def function(x, out):
        for i in range(len(x)):
            out[0] = max(out[0], x[i] * i)

    cuda.agree(function, integers(20_000, 1))
    assert "Combine" in cuda.features


def test_a_few_large_simulations_each_get_the_whole_device(cuda):
    def function(a, b, steps):
        for k in range(len(a)):
            for _ in range(steps):
                b[k, 1:] = a[k, :-1] / 2
                a[k, :-1] += b[k, 1:] + b[k, :-1]

    cuda.agree(function, lambda rng: (*floats((2, 70_000), (2, 70_000))(rng), 2))
    assert cuda.counts["launches"] == 8
    cuda.agree(function, lambda rng: (*floats((30, 70), (30, 70))(rng), 2))
    assert cuda.counts["launches"] == 1


def test_products_and_solvers_call_the_libraries(cuda):
    def function(a, b):
        square = a @ b + 40 * np.eye(len(a))
        return np.linalg.solve(square, a), np.linalg.cholesky(square @ square.T)

    cuda.agree(function, floats((40, 30), (30, 40)), rtol=1e-11)
    assert {"dgemm", "dgesv", "dpotrf"} <= cuda.counts.keys()
