"""New arrays whose interior is overwritten at once."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import optimized, reals

from sdfgjit.ir.bodies import leaves


def fills_only_borders(function, make):
    """Whether some innermost map is limited to the first few of its range."""
    innermost = leaves(optimized(function, make).body)
    return any(str(leaf.stop).startswith(("min(1, ", "min(2, ")) for leaf in innermost)


def cool(u, steps):
    for _ in range(steps):
        new = u.copy()
        new[2:-1, 1:-1] = 0.25 * (u[3:, 1:-1] + u[:-3, 1:-1] + u[2:-1, 2:] + u[2:-1, :-2])
        u = new
    return u


def slopes(u, _):
    result = np.ones_like(u)
    result[:-1, 1:] = u[1:, 1:] - u[:-1, :-1]
    return result


@pytest.mark.parametrize("function", [cool, slopes])
def test_only_the_border_is_filled(function):
    assert fills_only_borders(function, reals((20, 30), extra=[3]))
    agree_at_every_step(function, reals((6, 5), extra=[2]))
    agree(function, *(reals(shape, extra=[3]) for shape in ((301, 200), (3, 9), (9, 2), (3, 2))))


def added_to(u):
    new = u.copy()
    new[1:-1, 1:-1] += u[2:, 2:]
    return new


def with_gaps(u):
    new = u.copy()
    new[1:-1, 1:-1:2] = 0
    return new


def masked(u):
    new = u.copy()
    new[1:-1, 1:-1][u[2:, 2:] > 0.5] = 0
    return new


def read_before(u):
    new = np.sqrt(u)
    middle = new[2, 2]
    new[1:-1, 1:-1] = middle
    return new


@pytest.mark.parametrize("function", [added_to, with_gaps, masked, read_before])
def test_an_interior_that_shows_is_filled(function):
    assert not fills_only_borders(function, reals((20, 30)))
    agree_at_every_step(function, reals((6, 7)))
