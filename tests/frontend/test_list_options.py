"""`max`, `min` and `sorted` with options, and real lists that a loop hands to NumPy."""

import numpy as np
import pytest
from agreement import agree

import sdfgjit


def distance(t):
    return abs(t - 0.5)


def extremes(x):
    nearest = min(range(len(x)), key=lambda k: distance(x[k]))
    above = max((t for t in x if t > 9), default=-1), min((t for t in x if t > 0), key=distance, default=None)
    return nearest, above, max(x[0], x[1], x[2], key=abs), max(enumerate(x), key=lambda pair: round(pair[1]))


def sorted_generator(x):
    return sorted((t for t in x if t > 0), key=distance, reverse=True)


@pytest.mark.parametrize("function", [extremes, sorted_generator])
def test_keys_and_defaults_are_compiled(function):
    def make(rng):
        return (rng.standard_normal(50),)

    assert not agree(function, make).explain(*make(np.random.default_rng(0))).callbacks


def test_an_empty_iterable_has_no_extreme():
    agree(lambda x: max((t for t in x if t > 9), key=abs), lambda rng: (rng.random(20),))


def spread(x, ends, weights, rows):
    force = np.zeros_like(x)
    for _ in range(len(x)):
        np.add.at(force, ends, x[ends] * weights)
        force[ends] -= np.array(rows)[:, 1]
    return force


def edges(rng):
    return rng.random(9), rng.integers(9, size=600).tolist(), rng.random(600).tolist(), rng.random((600, 2)).tolist()


def test_a_list_operand_needs_no_callback():
    assert not agree(spread, edges, edges, rtol=1e-12).explain(*edges(np.random.default_rng(0))).callbacks


def test_each_call_sees_the_list_as_it_is_then():
    compiled, arguments = sdfgjit.jit(spread), edges(np.random.default_rng(0))
    for position, member in [(1, 3), (1, True), (2, 7), (2, np.float32(0.25))]:
        compiled(*arguments)
        arguments[position][5] = member
        np.testing.assert_allclose(compiled(*arguments), spread(*arguments), rtol=1e-12)


def assigned(x, ends, same, rng):
    total = 0.0
    for k in range(len(x)):
        total += x[ends].sum()
        same[k] = 0
    return total


def shuffled(x, ends, same, rng):
    total = 0.0
    for _ in x:
        rng.shuffle(same)
        total += x[ends][0]
    return total


def changed_before(x, ends, same, rng):
    same.sort()
    total = 0.0
    for _ in x:
        total += x[ends][0]
    return total


@pytest.mark.parametrize("function", [assigned, shuffled, changed_before])
def test_a_list_that_changes_is_converted_each_time(function):
    def make(rng):
        ends = rng.integers(9, size=600).tolist()
        return rng.random(9), ends, ends, rng

    agree(function, make, make, rtol=1e-12)
