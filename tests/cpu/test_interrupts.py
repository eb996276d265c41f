"""A signal's handler runs in the middle of a long call, and its exception ends the call."""

import re
import signal
from contextlib import contextmanager

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu import runtime
from sdfgjit.cpu.codegen import interrupts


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


def innermost_while(a, n):
    total = 0.0
    for i in range(len(a)):
        for j in range(len(a)):
            x = 0.3 * a[i] * a[j]
            while x * (n - 3) > 1:
                x = 3.9 * x * (1 - x)
            total += x
    return total


def inside_short_loops(a, n):
    x = 0.3 * a[0]
    for _ in range(3):
        for _ in range(3):
            for _ in range(n * n):
                x = 3.9 * x * (1 - x)
    return x


def deep_time_loop(a, n):
    for p in range(3):
        for q in range(4):
            for _ in range(n):
                a[1:-1] = 0.5 * (a[2:] + a[:-2]) + p * q
    return a


def ring(a, n):
    for t in range(n * n):
        a[t % 100] = np.cos(a[(t + 1) % 100])
    return a


def seldom_indexing(a, n):
    x = 0.3
    for t in range(n * n):
        x = 3.9 * x * (1 - x)
        if t < len(a):
            a[t] = x
    return a


def quick_then_slow(a, n):
    """After many empty trips, each is a long pass."""
    b = np.ones(min(n, 10**6))
    for t in range(n):
        for k in range(len(b) if t > 10**6 else 0):
            b[k] = np.cos(b[k - 1])
    return a + b[0]


def solving(a, n):
    matrix, x = np.eye(40) + a[:40] / 99, a[:40].copy()
    for _ in range(n):
        x[:] = np.linalg.solve(matrix, x) + 1
    return x


def fibonacci(k):
    return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)


def recursing(a, n):
    return fibonacci(min(n + 12, 80))


def last_chunk_only(a, n):
    """The calling thread is soon done with its own share, and then waits for a worker."""
    for i in range(len(a)):
        x, trips = 0.3 * a[i], n * n if i == len(a) - 1 else min(n, 10**4)
        for _ in range(trips):
            x = 3.9 * x * (1 - x)
        a[i] = x
    return a


@contextmanager
def alarms(handler):
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # Drops one that is pending, which would end the process.
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize(
    "function",
    [
        time_loop,
        series,
        searching,
        on_threads,
        innermost_while,
        inside_short_loops,
        deep_time_loop,
        ring,
        seldom_indexing,
        quick_then_slow,
        solving,
        recursing,
        last_chunk_only,
    ],
)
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


def test_a_loop_in_strips_makes_every_trip(monkeypatch):
    monkeypatch.setattr(interrupts, "_WORK_OF_A_STRIP", 100)
    monkeypatch.setattr(interrupts, "_work_of_a_trip", lambda node: 1)
    compiled = sdfgjit.jit(strict=True)(triangular)
    for n in (0, 4, 102, 103, 104, 203, 5000):
        assert compiled(n) == max(n * (n - 1) // 2 - 3, 0)


def test_a_loop_in_strips_may_count_to_the_largest_integer():
    def first_multiple(bounds):
        for k in range(bounds[0], bounds[1]):
            if k % 7 == 6:
                return k
        return -1

    compiled, largest = sdfgjit.jit(first_multiple, strict=True), 2**63 - 1
    for bounds in (0, largest), (3, largest), (largest - 9, largest), (0, -largest):
        assert compiled(np.array(bounds)) == first_multiple(bounds)


def test_a_loop_in_strips_is_still_vectorized():
    def checksum(a, n):
        for p in range(len(a)):
            for q in range(len(a)):
                total = 0
                for k in range(n):
                    total ^= (k & 255) * (k >> 3 & 255)
                a[p, q] = total

    code = sdfgjit.jit(checksum).generate_code(np.zeros((5, 5), int), 99)["program.ll"]
    assert re.search(r"call .*@sdfgjit_poll_for", code) and re.search(r"xor <\d+ x i\d+>", code)
