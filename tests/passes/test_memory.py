"""How long buffers live, and which of them share memory."""

import numpy as np
from agreement import agree, agree_at_every_step
from inspection import found, heap_arrays, optimized, reals, threaded, whole_numbers

from sdfgjit.ir import nodes


def test_a_result_takes_the_buffer_of_a_dead_temporary():
    def squashed(a, b):
        return np.abs(a @ b) + 1

    assert len(heap_arrays(optimized(squashed, reals((30, 40), (40, 50))))) == 1
    agree(squashed, whole_numbers((30, 40), (40, 50)), whole_numbers((300, 40), (40, 500)))
    agree_at_every_step(squashed, whole_numbers((9, 10), (10, 11)))


def test_a_temporary_that_is_read_elsewhere_keeps_its_buffer():
    def mirrored(a, b):
        c = a @ b
        return c[::-1] + c

    def kept(a, b):
        c = a @ b
        return np.abs(c), c

    def viewed(a, b):
        c = a @ b
        flat = c.ravel()
        magnitudes = np.abs(c)
        return magnitudes, flat[::-1].cumsum()

    for function in (mirrored, kept, viewed):
        assert len(heap_arrays(optimized(function, reals((30, 40), (40, 50))), ndim=2)) == 2
        agree_at_every_step(function, whole_numbers((9, 10), (10, 11)))


def survivors(x, rounds):
    for i in range(rounds):
        if not len(x):
            break
        before = x
        x = x[x > 0.1 * i] * 1.05
        if i == 3:
            return before
    return x


def test_a_loop_lets_go_of_buffers_before_its_trip_ends():
    loop = found(optimized(survivors, reals(50, extra=[3])), nodes.Loop)[0]
    assert loop.contains(nodes.Free)
    for rounds in (0, 2, 6):
        agree_at_every_step(survivors, reals(9, extra=[rounds]))
    agree(survivors, reals(9, extra=[6]), reals(90_000, extra=[3]), reals(90_000, extra=[6]))


def test_a_buffer_that_a_later_trip_reads_is_held():
    def lagging(x, rounds):
        old = older = x
        for i in range(rounds):
            new = older[::-1] + old
            if i % 2:
                continue
            older, old = old, new
        return older

    agree_at_every_step(lagging, reals(9, extra=[7]))
    agree(lagging, reals(9, extra=[7]), reals(40_000, extra=[7]))


def test_selections_by_one_mask_do_not_hold_all_their_arrays_at_once():
    def thin(x, y, rounds):
        for i in range(rounds):
            keep = x > 0.1 * i
            x, y = x[keep], y[keep]
        return x, y

    selections = [each for each in threaded(optimized(thin, reals(50, 50, extra=[3]))) if each.contains(nodes.Loop)]
    assert len(selections) == 2
    agree(thin, reals(90_000, 90_000, extra=[3]))
