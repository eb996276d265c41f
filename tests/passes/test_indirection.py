"""Index arrays: scatters on threads, and checks that a loop need not repeat."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import found, optimized, threaded

from sdfgjit.ir import nodes


def labelled(count, width, last=3):
    def make(rng):
        labels = rng.integers(-7, 7, count)
        labels[-1] = last
        return rng.random((7, width)), labels, rng.random((count, width))

    return make


def is_shared_out(sdfg):
    return any(each.symbol.startswith("owner") for each in threaded(sdfg))


def added(sums, labels, rows):
    np.add.at(sums, labels, rows)


def stored(sums, labels, rows):
    sums[labels] = rows


def blended(sums, labels, rows):
    for i in range(len(labels)):
        sums[labels[i], :] *= rows[i]


@pytest.mark.parametrize("function", [added, stored, blended])
def test_threads_own_the_rows_of_a_scatter_and_keep_its_bits(function):
    assert is_shared_out(optimized(function, labelled(20, 30)))
    agree_at_every_step(function, labelled(9, 5))
    agree(function, labelled(900, 300), labelled(900, 0), threads=3)


@pytest.mark.parametrize("label", [7, -8])
def test_a_row_that_no_thread_owns_is_an_error(label):
    with pytest.raises(IndexError):
        agree(blended, labelled(900, 300), threads=3)(*labelled(900, 300, label)(np.random.default_rng(0)))


def from_a_neighbour(sums, labels, rows):
    for i in range(len(labels)):
        sums[labels[i], :] += sums[0] * rows[i] / 1e3


def counted(sums, labels, rows):
    total = 0.0
    for i in range(len(labels)):
        sums[labels[i], :] += rows[i]
        total += rows[i, 0]
    return total


@pytest.mark.parametrize("function", [from_a_neighbour, counted])
def test_a_scatter_that_touches_more_than_its_row_is_not_shared(function):
    assert not is_shared_out(optimized(function, labelled(20, 30)))
    agree(function, labelled(900, 300), threads=3)


def links(last, rounds):
    return lambda rng: (rng.random(9), np.array([*rng.integers(0, 4, 8), last]), rounds)


def has_flag(sdfg):
    return any(name.startswith("unchecked") for each in found(sdfg, nodes.Branch) for name in each.reads)


def test_an_index_array_is_checked_on_the_first_trip_only():
    def follow(values, targets, rounds):
        for _ in range(rounds):
            values += 1
            values += values[targets]

    assert has_flag(optimized(follow, links(0, 3)))
    agree_at_every_step(follow, links(0, 3))
    agree(follow, links(0, 3), links(9, 3), links(9, 0))


def test_an_index_array_that_changes_is_checked_on_every_trip():
    def drift(values, targets, rounds):
        for _ in range(rounds):
            values += values[targets]
            targets += 1

    def drift_in_python(values, targets, rounds):
        for _ in range(rounds):
            values += values[targets]
            list(map(np.ndarray.fill, [targets], [9]))

    for function in (drift, drift_in_python):
        assert not has_flag(optimized(function, links(7, 3)))
        agree(function, links(7, 1), links(7, 3))


def test_threads_do_not_own_planes_whose_elements_alternate_in_memory():
    def planes(target, order, source):
        for i in order:
            target[:, :, i] = source * i

    sdfg = optimized(planes, lambda _: (np.zeros((100, 400, 9)), np.arange(9), np.ones((100, 400))))
    assert threaded(sdfg)
    assert not is_shared_out(sdfg)
