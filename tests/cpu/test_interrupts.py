"""A signal's handler runs in the middle of a long call, and its exception ends the call."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu import runtime


def time_loop(a, n):
    for _ in range(n):
        a = np.cos(a[::-1]) + a[0]
    return a


def series(a, n):
    total = a[0]
    for k in range(n):
        total += 1 / (k + total * total + 1)
    return total


def searching(a, n):
    while a[0] < n:
        a[0] += 1e-3
    return a


def on_threads(a, n):
    for i in range(len(a)):
        for j in range(n // 10**6 + 1):
            for k in range(min(n, 10**6)):
                a[i] = a[i] * 0.5 + j + k
    return a


@contextmanager
def alarms(handler):
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("function", [time_loop, series, searching, on_threads])
def test_an_endless_call_is_stopped(function):
    compiled, a, calls = sdfgjit.jit(strict=True, threads=2)(function), np.ones(1000), []

    def handler(number, frame):
        calls.append(number)
        if len(calls) == 2:
            raise KeyboardInterrupt

    compiled(a, 3)
    buffers = runtime.live_buffers()
    with pytest.raises(KeyboardInterrupt), alarms(handler):
        compiled(a, 2**30 - 1)
    assert runtime.live_buffers() == buffers
    np.testing.assert_allclose(compiled(np.ones(1000), 3), function(np.ones(1000), 3))


def triangular(n):
    total = 0
    for k in range(3, n):
        total += k
    return total


def test_a_loop_in_strips_makes_every_trip():
    compiled = sdfgjit.jit(strict=True)(triangular)
    for n in (0, 4, 2**22 + 3, 2**22 + 4, 3 * 2**22):
        assert compiled(n) == max(n * (n - 1) // 2 - 3, 0)
