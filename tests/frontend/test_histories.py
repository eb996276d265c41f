"""Lists that arrays are appended to, and that are then made into one array."""

import numpy as np
import pytest
from agreement import agree


def rows(count):
    return lambda rng: (rng.random((count, 4)),)


def filtered(inputs):
    x, states = np.ones(4), []
    for z, m in zip(inputs, [np.eye(4) / 2] * len(inputs), strict=True):
        x = m @ x + z
        states.append(x)
    return np.array(states)


def copies(inputs):
    x = np.zeros((2, 4))
    path = [x.copy()]
    for z in inputs:
        x += z
        if z[0] > 0.3:
            path.append(x.copy())
    return np.stack(path), len(path)


def restarted(inputs):
    total = 0.0
    for count in range(1, len(inputs)):
        picked = []
        for row in inputs[:count]:
            picked.append(row[1:])
        total += np.vstack(picked).max()
    return total


@pytest.mark.parametrize("function", [filtered, copies, restarted])
def test_a_history_needs_no_callback(function):
    compiled = agree(function, rows(70), rows(300), rtol=1e-12)
    assert not compiled.explain(*rows(70)(np.random.default_rng(0))).callbacks


def changed_in_place(inputs):
    x, states = np.zeros(4), []
    for z in inputs:
        x += z
        states.append(x)
    return np.array(states)


def changed_on_the_next_trip(inputs):
    x, states = np.zeros(4), []
    for z in inputs:
        x[0] = 7.0
        x = x + z
        states.append(x)
    return np.array(states)


def changed_after_the_loop(inputs):
    x, states = np.zeros(4), []
    for z in inputs:
        x = x + z
        states.append(x)
    x[1:] *= 2
    return np.array(states)


def changed_through_an_argument(inputs):
    states = []
    for k in range(len(inputs)):
        states.append(inputs[k])
        inputs[k // 2] += 1
    return np.array(states)


def changed_by_python(inputs):
    x, states = np.zeros(4), []
    for z in inputs:
        x = z + 1
        states.append(x)
        x.sort()
    return np.array(states)


def of_two_dtypes(inputs):
    states = []
    for z in inputs:
        states.append(z > 0.5 if z[0] > 0.5 else z)
    return np.array(states)


@pytest.mark.parametrize(
    "function",
    [
        *(changed_in_place, changed_on_the_next_trip, changed_after_the_loop, changed_through_an_argument),
        *(changed_by_python, of_two_dtypes),
    ],
)
def test_a_member_that_changes_later_shows_it(function):
    agree(function, rows(30), rtol=1e-12)


def test_an_empty_history_is_a_vector():
    def large(inputs):
        kept = []
        for z in inputs:
            if z[0] > 2:
                kept.append(z + 1)
        return np.array(kept)

    agree(large, rows(30))
