"""Rolls, clamps, reshapes and rebinding: ways of naming arrays that would otherwise stop fusion."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import found, heap_arrays, optimized, reals, threaded, whole_numbers

from sdfgjit.analysis.accesses import accesses
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves


def linear_leaves(sdfg):
    """The innermost maps whose every index is linear in their symbol."""
    return [
        leaf
        for leaf in leaves(sdfg.body)
        if all(i.coefficient(leaf.symbol) is not None for a in accesses(leaf) for i in a.memlet.subset)
    ]


def neighbours(cells, far):
    return np.roll(cells, 1, 0) + np.roll(cells, far, 1) - np.roll(cells, (-1, -2), (0, 1))


def test_rolls_are_read_in_place_in_linear_segments():
    sdfg = optimized(neighbours, reals((20, 30), extra=[3]))
    assert len(heap_arrays(sdfg)) == 1 and linear_leaves(sdfg) == leaves(sdfg.body)
    agree_at_every_step(neighbours, reals((4, 5), extra=[3]))
    agree(neighbours, *(reals(shape, extra=[far]) for shape in ((301, 200), (2, 2)) for far in (0, -1, 1000)))


def test_pieces_of_two_arrays_are_not_merged():
    def joined(a, b):
        both = np.concatenate((a[2:], b[:2]))
        return both * both[::-1]

    assert len(heap_arrays(optimized(joined, reals(20, 20)))) == 2
    agree_at_every_step(joined, reals(9, 9))


def test_an_update_from_several_rolls_needs_one_temporary():
    def diffuse(u):
        u += 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) - 3 * u)

    assert len(heap_arrays(optimized(diffuse, reals((20, 30))))) == 1
    agree_at_every_step(diffuse, reals((4, 5)))
    agree(diffuse, reals((301, 200)))


def test_a_reduction_is_not_separated_from_its_store():
    def tally(u):
        up, down = np.roll(u, 1, 0), np.roll(u, -1, 0)
        u[0] += (up * down).sum(axis=0)

    assert not any(each.container.startswith("update") for each in heap_arrays(optimized(tally, reals((20, 30)))))
    agree_at_every_step(tally, whole_numbers((4, 5)))


def test_a_map_is_cut_at_its_clamps():
    def gradient(a, out):
        for i in range(len(a)):
            out[i] = a[min(i + 2, len(a) - 1)] - a[max(i - 2, 0)]

    sdfg = optimized(gradient, reals(20, 20))
    assert len(leaves(sdfg.body)) == 3 and len(linear_leaves(sdfg)) == 1
    agree(gradient, *(reals(n, n) for n in (200_001, 5, 3, 2)))


def test_a_limit_that_changes_with_the_data_is_no_cut():
    def limited(a, out):
        for i in range(len(a)):
            out[i] = a[min(i, int(a[i] * 9))]

    maps = [each for each in leaves(optimized(limited, reals(20, 20)).body) if isinstance(each, nodes.Map)]
    assert sum("out" in each.writes for each in maps) == 1
    agree(limited, reals(100_001, 100_001))


def test_a_producer_fuses_across_a_reshape():
    def pooled(a):
        height, width = a.shape
        return (a * a).reshape(height // 2, 2, width // 2, 2).max(axis=(1, 3))

    sdfg = optimized(pooled, reals((20, 30)))
    assert len(heap_arrays(sdfg)) == 1 and not found(sdfg, nodes.Bind)
    agree_at_every_step(pooled, reals((4, 6)))
    agree(pooled, reals((400, 300)))


def test_a_view_whose_rows_straddle_the_arrays_stays_a_view():
    def diagonal(a):
        doubled = a * 2
        doubled.reshape(-1)[1:] += 1
        return doubled[::-1] + 1

    assert found(optimized(diagonal, reals((20, 30))), nodes.Bind)
    agree_at_every_step(diagonal, reals((4, 6)))


def test_a_loop_that_flattens_each_frame_runs_on_threads():
    def scores(frames, weights, out):
        for i in range(len(frames)):
            out[i] = np.abs(frames[i].ravel() - weights).max()

    assert any("weights" in each.reads and each.writes >= {"out"} for each in threaded(optimized(scores, FRAMES)))
    agree_at_every_step(scores, reals((3, 4, 5), 20, 3))
    agree(scores, FRAMES, reals((0, 12, 11), 132, 0))


FRAMES = reals((900, 12, 11), 132, 900)


def test_a_loop_that_stores_through_overlapping_views_keeps_its_order():
    def spread(frames):
        for i in range(len(frames) - 1):
            pair = frames[i : i + 2].reshape(-1)
            pair[-1] += pair.max()

    assert any(loop.contains(nodes.Bind) for loop in found(optimized(spread, reals((30, 12, 11))), nodes.Loop))
    agree(spread, reals((900, 12, 11)))


def oscillate(x, v, steps):
    for _ in range(steps):
        v = v - 0.01 * x
        x = x + 0.01 * v
    return x, v


def test_rebound_arrays_are_updated_in_place_with_the_loop_inside():
    sdfg = optimized(oscillate, reals(20, 20, extra=[3]))
    assert any(each.contains(nodes.Loop) for each in threaded(sdfg))
    assert not any(loop.contains(nodes.Bind) for loop in found(sdfg, nodes.Loop))
    agree_at_every_step(oscillate, reals(5, 5, extra=[3]))
    agree(oscillate, *(reals(100_001, 100_001, extra=[steps]) for steps in (0, 1, 7)))


def shared(x, v, steps):
    for _ in range(steps):
        x = v = x + v
    return x, v


def stored_to(x, v, steps):
    for _ in range(steps):
        x += 1
        x = x * v
    return x


@pytest.mark.parametrize("function", [shared, stored_to])
def test_arrays_whose_identity_shows_are_still_rebound(function):
    assert any(loop.contains(nodes.Bind) for loop in found(optimized(function, reals(9, 9, extra=[3])), nodes.Loop))
    agree(function, *(reals(1001, 1001, extra=[steps]) for steps in (0, 3)))
