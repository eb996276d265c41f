"""Loop nests, sweeps and time loops: each transformation, and a variant that it has to refuse."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import found, heap_arrays, optimized, reals, threaded, whole_numbers

import sdfgjit
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, walk
from sdfgjit.ir.data import Storage


def test_an_independent_loop_becomes_a_threaded_map():
    def gaps(times, out):
        for i in range(len(out)):
            out[i] = times[i + 1] - times[i]

    sdfg = optimized(gaps, reals(10, 9))
    assert threaded(sdfg) and not found(sdfg, nodes.Loop)
    agree(gaps, reals(200_002, 200_001))


def test_a_recurrence_stays_a_loop():
    def smooth(signal):
        for i in range(1, len(signal)):
            signal[i] = 0.9 * signal[i - 1] + 0.1 * signal[i]

    assert not found(optimized(smooth, reals(9)), nodes.Map)
    agree(smooth, reals(200_001))


def test_a_loop_is_distributed_around_its_recurrence():
    def integrate(angle, force, speed):
        for i in range(1, len(angle)):
            force[i] = angle[i] * angle[i] - 1.0
            speed[i] = speed[i - 1] + force[i]

    assert threaded(optimized(integrate, reals(9, 9, 9)))
    agree(integrate, reals(100_001, 100_001, 100_001))


def test_the_parts_of_a_distributed_loop_are_not_nested_again():
    def fill_and_gather(totals, table, x):
        n = len(totals)
        for i in range(1, n - 1):
            table[i + 1 :, i] = x[i]
            for j in range(1, n - 1):
                totals[j] += table[i, j]

    agree_at_every_step(fill_and_gather, reals(7, (7, 7), 7))
    agree(fill_and_gather, reals(301, (301, 301), 301))


def test_a_loop_with_feedback_is_not_distributed():
    def integrate(angle, force, speed):
        for i in range(1, len(angle)):
            force[i] = angle[i] - 0.5 * speed[i - 1]
            speed[i] = speed[i - 1] + force[i]

    assert len(found(optimized(integrate, reals(9, 9, 9)), nodes.Counted)) == 1
    agree(integrate, reals(100_001, 100_001, 100_001))


def test_a_float_sum_is_regrouped_only_with_leave():
    def ordered(a):
        total = 0.0
        for i in range(len(a)):
            total += a[i]
        return total

    def unordered(a):
        total = 0.0
        for i in sdfgjit.prange(len(a)):
            total += a[i]
        return total

    assert not threaded(optimized(ordered, reals(9)))
    assert threaded(optimized(ordered, reals(9), fastmath=True))
    assert threaded(optimized(unordered, reals(9)))
    agree(ordered, reals(200_001))
    agree(unordered, whole_numbers(200_001), whole_numbers(0))


def test_a_histogram_runs_on_threads():
    def tally(labels, counts):
        for i in range(len(labels)):
            counts[labels[i]] += 1

    def make(rng):
        return rng.integers(0, 40, 400_001), np.zeros(40, np.int64)

    assert threaded(optimized(tally, make))
    agree(tally, make, threads=3)


def test_loops_are_ordered_for_unit_stride():
    def by_columns(a, b):
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                a[i, j] = b[i, j] + j

    (leaf,) = leaves(optimized(by_columns, reals((20, 30), (20, 30))).body)
    assert leaf.symbol == "j"
    agree(by_columns, reals((203, 301), (203, 301)))


def test_a_diagonal_dependence_keeps_the_order():
    def shear(a):
        for j in range(1, a.shape[1]):
            for i in range(a.shape[0] - 1):
                a[i, j] += a[i + 1, j - 1]

    assert {leaf.symbol for leaf in leaves(optimized(shear, reals((20, 30))).body)} == {"i"}
    agree(shear, reals((203, 301)))


def nearest(points, out):
    for i in range(len(points)):
        for axis in range(points.shape[1]):
            for j in range(i):
                out[i, j] += abs(points[i, axis] - points[j, axis])


def test_a_triangular_nest_is_packed_and_register_tiled():
    sdfg = optimized(nearest, reals((30, 20), (30, 30)))
    assert [node.data.order for node in heap_arrays(sdfg)] == [(1, 0)]
    assert max(len(leaf.body) for leaf in leaves(sdfg.body)) >= 4
    agree(nearest, reals((30, 20), (30, 30)), reals((203, 37), (203, 203)))
    agree_at_every_step(nearest, reals((10, 9), (10, 10)))


def test_a_matrix_that_the_nest_writes_is_not_packed():
    def aliased(rng):
        return (rng.random((40, 40)) / 9,) * 2

    assert not heap_arrays(optimized(nearest, aliased))
    agree(nearest, aliased)


def test_a_transpose_is_tiled():
    def symmetrize(a):
        return a + a.T

    assert sum(".tile" in node.symbol for node in found(optimized(symmetrize, reals((40, 40))), nodes.Map)) == 2
    agree(symmetrize, reals((40, 40)), reals((403, 403)))


def has_wavefront(sdfg):
    return any(loop.symbol.startswith("front") for loop in found(sdfg, nodes.Loop))


def test_a_two_dimensional_recurrence_runs_as_a_wavefront():
    def relax(u, source):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j + 1] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) - source[i, j]

    assert has_wavefront(optimized(relax, reals((20, 30), (20, 30))))
    agree(relax, reals((43, 31), (43, 31)), reals((7, 3), (7, 3)))


def test_a_dependence_on_a_far_column_forbids_the_wavefront():
    def relax(u, source):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 2):
                u[i, j] = 0.25 * (u[i - 1, j + 2] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) - source[i, j]

    assert not has_wavefront(optimized(relax, reals((20, 30), (20, 30))))
    agree(relax, reals((43, 31), (43, 31)))


def settle(concentration, velocity):
    """Down each column and up again. The columns are along the first axis."""
    flux = np.zeros_like(concentration)
    for level in range(1, len(concentration)):
        flux[level] = 0.5 * flux[level - 1] + velocity[level] * concentration[level]
    for level in range(len(concentration) - 2, -1, -1):
        concentration[level] = 0.5 * concentration[level + 1] - flux[level]


def test_a_column_sweep_has_its_map_outside_and_a_tile_inside():
    sdfg = optimized(settle, reals((20, 30), (20, 30)))
    sweeps = [loop for loop in found(sdfg, nodes.Loop) if loop.symbol.startswith("level")]
    assert sweeps and all(any(loop in walk([each]) for each in threaded(sdfg)) for loop in sweeps)
    assert all(loop.contains(nodes.Map) for loop in sweeps)
    agree(settle, reals((31, 1203), (31, 1203)))
    agree_at_every_step(settle, reals((4, 5), (4, 5)))


def solve_columns(diagonal, right):
    """A tridiagonal system in each column. The columns are along the last axis."""
    levels, ratio = diagonal.shape[2], np.empty_like(diagonal)
    ratio[:, :, 0] = 1 / diagonal[:, :, 0]
    for level in range(1, levels):
        ratio[:, :, level] = 1 / (3 + diagonal[:, :, level] - ratio[:, :, level - 1] ** 2)
    right[:, :, -1] *= ratio[:, :, -1]
    for level in range(levels - 2, -1, -1):
        right[:, :, level] -= ratio[:, :, level] * right[:, :, level + 1]


def test_the_sweeps_and_the_ends_of_a_column_fuse_so_that_a_temporary_holds_one_column():
    sdfg = optimized(solve_columns, reals((20, 30, 40), (20, 30, 40)))
    assert len(threaded(sdfg)) == 1
    assert {len(node.data.shape) for node in found(sdfg, nodes.Alloc)} == {1}
    agree(solve_columns, reals((61, 43, 37), (61, 43, 37)))
    agree_at_every_step(solve_columns, reals((3, 5, 4), (3, 5, 4)))


def test_a_sweep_that_reads_neighbouring_columns_keeps_its_loop_outside():
    def spread(field):
        for level in range(1, len(field)):
            field[level, 1:] = 0.5 * (field[level - 1, 1:] + field[level - 1, :-1])

    (loop,) = found(optimized(spread, reals((20, 30))), nodes.Loop)
    assert threaded(sdfg := optimized(spread, reals((20, 30)))) and loop.contains(nodes.Map)
    assert not any(each.contains(nodes.Loop) for each in threaded(sdfg))
    agree(spread, reals((5, 100_003)))


def vibrate(height, speed, steps):
    for _ in range(steps):
        speed[1:-1, 1:-1] += 0.1 * (height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] - 3 * height[1:-1, 1:-1])
        height[1:-1] += 0.1 * speed[1:-1]
        height[0] = height[1]
        height[-1] = 0.5 * height[-2]


def is_time_tiled(sdfg):
    return any(loop.symbol.startswith("step") for each in threaded(sdfg) for loop in found(each, nodes.Loop))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_time_loop_is_tiled_inside_the_threads(threads):
    assert is_time_tiled(optimized(vibrate, reals((20, 30), (20, 30), extra=[4])))
    sizes = [((401, 157), 37), ((12, 9), 3), ((3001, 20), 70), ((40, 40), 0)]
    agree(vibrate, *(reals(shape, shape, extra=[steps]) for shape, steps in sizes), threads=threads)


def test_time_tiles_are_right_at_every_step():
    agree_at_every_step(vibrate, reals((9, 4), (9, 4), extra=[3]))


def waves(before, now, after, steps):
    for _ in range(steps):
        after[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.1 * (now[2:] - now[:-2])
        before, now, after = now, after, before
    return now


def test_a_time_loop_that_rotates_its_buffers_is_tiled():
    shapes = [(301, 97)] * 3
    assert is_time_tiled(optimized(waves, reals(*shapes, extra=[7])))
    agree(waves, *(reals(*shapes, extra=[steps]) for steps in (7, 0, 1, 2, 3, 50)))
    agree_at_every_step(waves, reals(6, 6, 6, extra=[5]))


def test_buffers_of_different_layouts_keep_rotating_at_run_time():
    def make(rng):
        return rng.random(50), rng.random(100)[::2], rng.random(50), 7

    assert not is_time_tiled(optimized(waves, make))
    agree(waves, make)


def test_an_uninitialized_cell_still_carries_its_value():
    def delay(signal, out):
        held = np.empty(1)
        for i in range(len(signal)):
            if i > 0:
                out[i] = held[0]
            held[0] = signal[i]

    agree(delay, reals(200_001, 200_001))
    agree_at_every_step(delay, reals(5, 5))


def test_a_jammed_scatter_keeps_its_scalars_apart():
    def votes(table, weights, bins, counts):
        for i in range(len(table)):
            counts[bins[i] % 7] += (table[i] * weights).sum()

    def make(rng):
        return rng.integers(0, 9, (903, 301)), rng.integers(0, 9, 301), rng.integers(0, 99, 903), np.zeros(7, int)

    agree(votes, make, threads=1)
    agree(votes, make, threads=3)


def test_a_periodic_boundary_is_not_tiled():
    def ring(now, then, steps):
        for _ in range(steps):
            then[1:] = 0.5 * (now[1:] + now[:-1])
            then[0] = now[-1]
            now[1:] = 0.5 * (then[1:] + then[:-1])

    make = reals((401, 157), (401, 157), extra=[9])
    assert not is_time_tiled(optimized(ring, make))
    agree(ring, make)


def orbit(states, steps):
    for _ in range(steps):
        for body in range(len(states)):
            pull = states[body] * states[body, ::-1]
            states[body] += 0.01 * pull[::-1] - 0.02 * pull


def test_tiny_temporaries_live_on_the_stack():
    make = reals((50, 3), extra=[20])
    assert all(node.data.storage is Storage.STACK for node in found(optimized(orbit, make), nodes.Alloc))
    agree(orbit, make)


def test_a_tiny_array_that_is_returned_is_not_on_the_stack():
    def centre(states):
        return states.sum(axis=0)

    assert heap_arrays(optimized(centre, whole_numbers((50, 3))))
    agree(centre, whole_numbers((50, 3)))


def test_an_allocation_is_hoisted_out_of_its_loop():
    def mirror(a, steps):
        for _ in range(steps):
            a[:] = 0.5 * a + a[::-1]

    sdfg = optimized(mirror, reals(30, extra=[3]))
    assert heap_arrays(sdfg) and not any(loop.contains(nodes.Alloc) for loop in found(sdfg, nodes.Loop))
    agree(mirror, reals(30, extra=[3]))


def test_a_buffer_that_outlives_its_trip_is_not_hoisted():
    def leapfrog(a, steps):
        before = a
        for _ in range(steps):
            before, a = a, a + before[::-1]
        return before, a

    make = reals(30, extra=[5])
    assert any(loop.contains(nodes.Alloc) for loop in found(optimized(leapfrog, make), nodes.Loop))
    agree(leapfrog, make)


def is_blocked(sdfg):
    return any(each.container.startswith("ahead") for each in found(sdfg, nodes.Alloc))


def test_a_sum_over_all_earlier_results_is_blocked():
    def renewal(kernel, rate):
        for t in range(1, len(rate)):
            rate[t] = (rate[t] + np.sum(kernel[t, :t] * rate[:t])) % 5

    assert is_blocked(optimized(renewal, whole_numbers((20, 20), 20)))
    agree_at_every_step(renewal, whole_numbers((37, 37), 37))
    agree(renewal, *(whole_numbers((n, n), n) for n in (2, 33, 1001)))


def test_a_sum_over_results_that_are_revised_is_not_blocked():
    def revised(kernel, rate):
        for t in range(1, len(rate)):
            rate[t // 2] = np.sum(kernel[t, :t] * rate[:t]) % 5

    assert not is_blocked(optimized(revised, whole_numbers((20, 20), 20)))
    agree(revised, whole_numbers((101, 101), 101))


def test_a_weight_between_two_loops_does_not_keep_their_order():
    def mix(tracks, gains, out):
        for k in range(len(gains)):
            gain = gains[k]
            for i in range(len(out)):
                out[i, k] = gain * tracks[i, k]

    make = reals((30, 20), 20, (30, 20))
    assert all(leaf.symbol.startswith("k") for leaf in leaves(optimized(mix, make).body))
    agree(mix, make)


def test_a_loop_of_at_most_one_trip_is_not_tiled_as_a_map():
    def backwards(a, square, y):
        for i in range(len(a) - 1, 1):
            y[:] = square[:, i] + (a[:, 0] + y[::-1])

    agree_at_every_step(backwards, reals((6, 7), (6, 6), 6))


def test_a_batch_of_large_images_is_split_within_each():
    def blur(images):
        framed = np.zeros((len(images), 402, 402))
        framed[:, 1:-1, 1:-1] = images[:, :400, :400]
        return framed[:, :-2, :-2] + framed[:, 2:, 2:]

    make = reals((9, 400, 400))
    rows = [found(node, nodes.Counted)[0] for node in threaded(optimized(blur, make))]
    assert len(rows) > 1 and all(len(found(node, nodes.Counted)) == 1 for node in rows)
    agree(blur, make)


def test_a_constant_axis_is_split_too_where_rows_may_be_few():
    def scale(heads):
        return np.sqrt(heads[:, :12])

    (chunks,) = threaded(optimized(scale, reals((9, 12, 9))))
    assert not found(chunks, nodes.Map)[1].extent.is_constant
    agree(scale, reals((9, 12, 40_000)))
