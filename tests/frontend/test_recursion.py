"""Recursive functions are native functions of the SDFG."""

import sys
from collections import namedtuple

import numpy as np
import pytest
from agreement import agree, agree_at_every_step

import sdfgjit

Span = namedtuple("Span", "low high")


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def parity(a):
    return is_even(int(a[0])), is_odd(int(a[1]))


def quicksort(a, low, high):
    if low >= high:
        return
    pivot, split = a[high], low
    for k in range(low, high):
        if a[k] < pivot:
            a[k], a[split] = a[split], a[k]
            split += 1
    a[split], a[high] = a[high], a[split]
    quicksort(a, low, split - 1)
    quicksort(a, split + 1, high)


def sorted_by_masks(a):
    if len(a) <= 1:
        return a
    pivot = a[0]
    return np.concatenate([sorted_by_masks(a[a < pivot]), a[a == pivot], sorted_by_masks(a[a > pivot])])


def fourier(x):
    n = len(x)
    if n == 1:
        return x
    even, odd = fourier(x[::2]), fourier(x[1::2])
    turned = np.exp(-2j * np.pi * np.arange(n // 2) / n) * odd
    return np.concatenate([even + turned, even - turned])


def extremes(a):
    if len(a) == 1:
        return Span(a[0], a[0])
    left, right = extremes(a[: len(a) // 2]), extremes(a[len(a) // 2 :])
    return Span(min(left.low, right.low), max(left.high, right.high))


def flood(image, i, j):
    filled = np.zeros(image.shape, bool)

    def visit(i, j):
        if not (0 <= i < image.shape[0] and 0 <= j < image.shape[1]) or filled[i, j] or image[i, j] > 0.7:
            return 0
        filled[i, j] = True
        return 1 + visit(i + 1, j) + visit(i - 1, j) + visit(i, j + 1) + visit(i, j - 1)

    return visit(i, j), filled


def relay(source, target, depth):
    """The two arrays change places at each level, and one of them comes back."""
    if depth[0] == 0:
        return source
    depth[0] -= 1
    target[1:] = source[:-1] + 1
    last = relay(target, source, depth)
    last[1:] = source[:-1] * 2
    return last


def find(a, wanted):
    if len(a) == 0:
        return None
    return a if a[0] == wanted else find(a[1:], wanted)


def halvings(a):
    found = []

    def walk(part):
        found.append(part * 2)
        if len(part) > 1:
            walk(part[: len(part) // 2] + 1)

    walk(a)
    return found


class Tally:
    def __init__(self):
        self.calls = 0

    def ackermann(self, m, n):
        self.calls += 1
        if m == 0:
            return n + 1
        return self.ackermann(m - 1, 1 if n == 0 else self.ackermann(m, n - 1))


def counted(tally, a):
    return tally.ackermann(int(a[0]), int(a[1])), tally.calls


def follow(links, k):
    return 0 if links[k] == k else 1 + follow(links, links[k])


def twice(a):
    return a, a, np.array([5])


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (fibonacci, lambda rng: (11,)),
        (parity, lambda rng: (np.array([7, 9]),)),
        (quicksort, lambda rng: (rng.normal(size=30), 0, 29)),
        (sorted_by_masks, lambda rng: (rng.integers(20, size=30),)),
        (fourier, lambda rng: (rng.normal(size=128),)),
        (extremes, lambda rng: (rng.normal(size=150),)),
        (flood, lambda rng: (rng.random((5, 6)) * (np.arange(6) > 0), 2, 0)),
        (relay, lambda rng: (rng.normal(size=9), rng.normal(size=9), np.array([5]))),
        (relay, lambda rng: twice(rng.normal(size=9))),
        (find, lambda rng: (np.arange(99), 66)),
        (find, lambda rng: (np.arange(99), 111)),
        (counted, lambda rng: (Tally(), np.array([2, 2]))),
        (follow, lambda rng: (np.array([1, 2, 3, 3]), 0)),
        (follow, lambda rng: (np.array([1, 2, 9, 3]), 0)),
    ],
)
def test_recursion_needs_no_callback(function, make):
    report = agree(function, make, rtol=1e-12).explain(*make(np.random.default_rng(0)))
    assert report.callbacks == ()
    assert agree_at_every_step(function, make, rtol=1e-12).functions


def test_arrays_that_a_recursive_function_keeps_in_a_list_stay_as_they_were():
    agree(halvings, lambda rng: (rng.normal(size=2**15),), lambda rng: (rng.normal(size=77),))


def test_one_compilation_serves_every_depth():
    compiled = agree(fibonacci, *(lambda rng, n=n: (n,) for n in range(15, 22)))
    assert len(compiled.signatures) == 1


def test_endless_recursion_raises():
    with pytest.raises(RecursionError):
        sdfgjit.jit(strict=True)(follow)(np.array([1, 0]), 0)


def test_a_raised_limit_allows_more_depth_than_the_stack_does():
    compiled, limit = sdfgjit.jit(strict=True)(follow), sys.getrecursionlimit()
    chain = np.minimum(np.arange(1, 200_001), 199_999)
    with pytest.raises(RecursionError):
        compiled(chain, 0)
    sys.setrecursionlimit(300_000)
    try:
        assert compiled(chain, 0) == 199_999
    finally:
        sys.setrecursionlimit(limit)


def marks_and_triples(marks, n):
    marks[n] = 1
    return 3 * marks_and_triples(marks, n - 1) if n else 1


def test_an_integer_may_outgrow_64_bits_after_a_store_to_a_local_array():
    agree(lambda n: marks_and_triples(np.zeros(n + 1), n), lambda rng: (60,))
