"""Code that is traced again after a hint, or only once on the strength of a guess, gives Python's results."""

import logging
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree

from sdfgjit.frontend.interpreter import control, rewinding
from sdfgjit.frontend.interpreter.loops import Loops

SQUARES = tuple(k * k + 0.5 for k in range(100))
CUBES = tuple(k**3 + 0.5 for k in range(100))


def vector(rng):
    return (rng.normal(size=6),)


@pytest.fixture
def trips(monkeypatch):
    """The loops whose bodies have been traced, once for each pass. Every loop counts as large."""
    traced, trace = [], Loops._trip
    monkeypatch.setattr(Loops, "_trip", lambda self, node, *rest: traced.append(node) or trace(self, node, *rest))
    monkeypatch.setattr(control, "_LARGE_BODY", 0)
    return traced


def rewinds_over_a_table(a):
    pairs = enumerate(SQUARES)
    b = np.cumsum(a) + np.roll(a, 1)
    c = np.cumsum(b) + np.roll(b, 1)
    d = np.cumsum(c) + np.roll(c, 1)
    found = []
    for (k, square), cube in zip(pairs, CUBES):  # noqa: B905
        d[k % 6] += square - cube
        found.append(square)
    return d, found


def test_a_table_that_abandoned_code_has_filled_is_filled_again(monkeypatch):
    monkeypatch.setattr(rewinding, "_LEAST_STEPS", 0)
    agree(rewinds_over_a_table, vector)


def relax(a, dt):
    a -= dt * a
    return a


def adaptive_steps(a):
    t, end = 0, 2.0
    while t < end:
        dt = 0.25 / np.abs(a).max()
        if t + dt > end:
            dt = end - t
        a = relax(a, dt)
        t += dt
    return a, t


def steps_that_stay_floats(a):
    t = 0.0
    while t < 3.0:
        dt = float(np.abs(a).max())
        a *= 1.5
        t += dt
    return a, t


def logs_through_an_object(a):
    for step in range(len(a)):
        a[step] += 1
        if a[step] > 1:
            logger = logging.getLogger("retracing")
            logger.debug("step %d", step)
    return a


def finds_extents_equal(b, a):
    for _ in range(len(a)):
        a = b * 0.5 + a
    return a


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (adaptive_steps, vector),
        (steps_that_stay_floats, vector),
        (logs_through_an_object, vector),
        (finds_extents_equal, lambda rng: vector(rng) + vector(rng)),
    ],
)
def test_a_common_loop_is_traced_in_one_pass(function, make, trips):
    agree(function, make)
    assert len(trips) == 1


def test_a_held_object_lives_until_its_variable_is_assigned_again(tmp_path, trips):
    folder = str(tmp_path)

    def count_files():
        return len(list(tmp_path.iterdir()))

    def holds_a_file(a):
        for step in range(len(a)):
            a[step] = count_files()
            if step % 3 == 1:
                file = tempfile.NamedTemporaryFile(dir=folder)  # noqa: SIM115
                file.flush()
        return a

    agree(holds_a_file, vector)


def stores_without_reading(state, a):
    for _ in range(len(a)):
        a = a * 0.5
        state.latest = a
        state.total = a.sum()
    return a


def test_an_attribute_that_a_loop_only_assigns_is_no_input():
    first = (SimpleNamespace(latest=each, total=each) for each in (None, None, 1.5, 1.5))
    compiled = agree(stores_without_reading, *[lambda rng: (next(first), *vector(rng))] * 2)
    assert len(compiled.stats.compilations) == 1
