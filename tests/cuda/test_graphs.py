"""Time loops that replay as graphs, and the numbers that change from trip to trip."""

import math

import numpy as np
import pytest

import sdfgjit
from tests.cuda.running import floats

# Too many elements for the loop to run in one block.
N = 8300


def stepping(*counts):
    return [lambda rng, count=count: (*floats(N, N)(rng), count) for count in counts]


@pytest.mark.parametrize("steps", [0, 5, 32, 45])
def test_a_time_loop_is_replayed_as_a_graph(cuda, steps):
    def function(a, b, source, steps):
        for t in range(3, 3 + steps):
            b[1:-1] = (a[2:] + a[:-2]) / 2
            b[0] = source[t]
            a[1:-1] = (b[2:] + b[:-2]) / 2 + t

    cuda.agree(function, lambda rng: (*floats(8300, 8300, 50)(rng), steps))
    assert cuda.counts["replays"] == (steps // 8 if steps >= 32 else 0)
    assert cuda.counts["launches"] < 45
    text = str(sdfgjit.jit(function, target="cuda").explain(*floats(N, N, 50)(np.random.default_rng(0)), steps))
    assert ("replayed as a CUDA graph" in text, "launches on each trip" in text) == (steps >= 32, steps < 32)


def test_kernels_compute_what_depends_on_the_trip(cuda):
    def function(a, b, steps):
        for t in range(steps):
            scale = t * 0.01 if t % 3 else -0.5
            b[1:] = a[:-1] * scale
            a[:-1] = b[1:] - b[:-1] + scale

    cuda.agree(function, *stepping(40))
    # Two kernels for each recorded trip, and two for the counter.
    assert cuda.counts == {"replays": 5, "launches": 18}
    assert cuda.downloaded == [8 * N] * 2


def test_carried_scalars_are_seen_before_and_after_their_updates(cuda):
    def function(a, b, steps):
        time, p, q, is_odd = 0.0, np.float32(1), 2j, False
        for _ in range(steps):
            b[1:] = a[:-1] + time * p
            time += 0.1
            p, q, is_odd = np.float32(q.imag / 3), q * 0.5 + float(p) * 1j, not is_odd
            a[:-1] = b[1:] - b[:-1] * time * is_odd
        return time, p, q, is_odd

    cuda.agree(function, *stepping(0, 31, 32, 43))
    assert cuda.counts["replays"] == 5


def test_a_short_loop_leaves_its_scalars_on_the_host(cuda):
    def function(a, b, steps):
        time = 0.0
        for _ in range(steps):
            time += 0.1
            b[1:] = a[:-1] + time
            a[:-1] = b[1:] - b[:-1]
        return time

    cuda.agree(function, *stepping(40, 5))
    assert cuda.counts == {"launches": 10} and cuda.downloaded == [8 * N] * 2


def test_what_some_trip_has_set_is_there_after_the_loop(cuda):
    def function(a, b, steps):
        marked, t = -1.0, -1
        for t in range(steps):
            if t % 19 == 17:
                marked = t / 4
            b[1:] = a[:-1] + 1
            a[:-1] = b[1:] - b[:-1]
        return marked, t

    cuda.agree(function, *stepping(0, 40, 43))
    assert cuda.counts["replays"] == 5


def test_an_outer_loop_carries_the_scalar_on(cuda):
    def function(a, b, steps):
        time = 0.0
        for _ in range(2):
            for _ in range(steps):
                time += 0.1
                b[1:] = a[:-1] + time
                a[:-1] = b[1:] - b[:-1]
            a[0] = a.max()

    cuda.agree(function, *stepping(33))
    assert cuda.counts["replays"] == 8


@pytest.mark.parametrize("last", [3, 15, 41, 99])
def test_a_check_on_a_carried_scalar_fails_at_its_trip(cuda, last):
    def function(a, b, left):
        for _ in range(43):
            b[1:] = a[:-1] + 1
            left -= 1
            a[:-1] = (b[1:] - b[:-1]) * math.sqrt(left)

    cuda.agree(function, *stepping(last + 0.5))
    assert cuda.counts["replays"] == 5


def test_a_carried_integer_that_overflows_goes_on_in_python(cuda):
    def function(a, b, steps):
        power = 1
        for _ in range(steps):
            power *= 3
            b[1:] = a[:-1] + power % 5
            a[:-1] = b[1:] - b[:-1]
        return power

    cuda.agree(function, *stepping(45, 33))
    assert cuda.counts["replays"] == 4


def test_a_loop_with_stores_at_repeated_positions_is_replayed(cuda):
    def function(a, b, k):
        for _ in range(35):
            b[k] = a
            a[:-1] = b[1:] - a[:-1] / 2

    cuda.agree(function, lambda rng: (*floats(N, N)(rng), rng.integers(0, N, N)))
    assert cuda.counts["replays"] == 4


def shrinking(a, b, steps):
    for t in range(steps):
        b[t + 1 :] = a[t:-1] + 1
        a[:-1] = b[1:] - b[:-1]


def choosing(a, b, steps):
    time = 0.0
    for _ in range(steps):
        time += 0.1
        if time > 2:
            b[1:] = a[:-1] + 1
        a[:-1] = b[1:] - b[:-1]


def swapping(a, b, steps):
    for _ in range(steps):
        b[1:] = a[:-1] + 1
        a, b = b, a


@pytest.mark.parametrize("function", [shrinking, choosing, swapping])
def test_a_loop_whose_launches_change_is_not_replayed(cuda, function):
    cuda.agree(function, *stepping(41))
    assert not cuda.counts["replays"]


def test_a_kernel_sees_an_operand_as_it_was_when_the_host_read_it(cuda):
    def function(a, b, steps, rate):
        for t in range(steps):
            factor = rate * 2
            scale = factor * t
            if rate > 0:
                factor = rate / 3
            b[1:] = a[:-1] * factor + scale
            a[:-1] = b[1:] - b[:-1]

    cuda.agree(function, lambda rng: (*floats(N, N)(rng), 40, 0.25))
