"""A program does not grow with the length of the lists that it walks or makes."""

from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree, agree_at_every_step

import sdfgjit
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk

Pair = namedtuple("Pair", "place weight")
WEIGHTS = tuple(0.5 + k * k for k in range(40))
PAIRS = [Pair(k * k % 7, 1 / (k + 1)) for k in range(40)]


def size(function, *arguments):
    return len(list(walk(sdfgjit.jit(function).to_sdfg(*arguments, optimize=False).body)))


def horner(coefficients, x):
    total = 0.0
    for k, c in enumerate(reversed(coefficients)):
        total = total * x + c - k
    return total


def picks(numbers, x):
    total = 0.0
    for k in range(int(x * 40)):
        total += numbers[-k] * numbers[k]
    return total, np.array(numbers) * x, numbers[3], numbers


def walks_a_listed_range(numbers, x):
    for k in list(range(len(numbers))):
        x += k
    return x


def comprehends(numbers, x):
    return np.array([np.sqrt(x + abs(each)) for each in numbers]).max()


@pytest.mark.parametrize("function", [horner, picks, walks_a_listed_range, comprehends])
def test_a_list_of_numbers_is_not_unrolled(function):
    agree(function, lambda rng: (rng.random(40).tolist(), 0.5), lambda rng: (list(range(9, 49)), 0.25))
    assert size(function, [0.5] * 40, 0.5) == size(function, [0.5] * 400, 0.5)


def test_an_index_past_the_end_of_a_long_list_raises():
    agree(picks, lambda rng: (rng.random(40).tolist(), 1.5))


def test_constants_and_their_tuples_are_read_from_tables():
    def spreads(a):
        for (place, weight), other in zip(PAIRS, WEIGHTS, strict=True):
            a[place] += weight * other
        return [a[k % 7] * k for k in range(40)]

    sdfg = agree_at_every_step(spreads, lambda rng: (rng.random(7),))
    assert any(isinstance(node, nodes.Loop) for node in walk(sdfg.body))
    agree(spreads, lambda rng: (rng.random(7),))


def test_a_list_is_read_afresh_by_each_call_and_after_a_callback():
    def sums(numbers, change):
        total = 0.0
        for each in numbers:
            total += each
            change(numbers)
        return total

    def grows(numbers):
        try:
            numbers[-1] += 1.0
        finally:
            numbers.extend([2.0] * (len(numbers) < 42))

    agree(sums, *[lambda rng: (rng.random(40).tolist(), grows)] * 2)


def test_python_goes_on_with_a_table_after_an_overflow():
    def multiplies(factors, out):
        product = 1
        for each in factors:
            out[0] += 1
            product *= each
        return product

    for kind in (list, tuple):
        agree(multiplies, lambda rng, kind=kind: (kind(rng.integers(9, 99, 40).tolist()), np.zeros(1)))


def test_nested_loops_share_one_budget():
    def nest(a, members):
        for _ in members:
            for _ in members:
                a[0] += 1

    agree(nest, lambda rng: (np.zeros(1), (None,) * 90))
    assert size(nest, np.zeros(1), (None,) * 90) < 300


def test_nested_lists_count_together():
    def scatter(groups, n):
        labels = np.zeros(n)
        for label, group in enumerate(groups):
            for member in group:
                labels[member] = label
        return labels

    def groups(rng):
        return [list(range(k, 600, 30)) for k in range(30)], 600

    agree(scatter, groups, groups)
    assert size(scatter, *groups(None)) < 100


@pytest.mark.parametrize("make", [lambda n: [0.5] * n, lambda n: list(range(n))])
def test_a_long_list_is_compiled_for_at_most_one_length(make):
    def total(n):
        return np.array(make(n)).sum()

    compiled = agree(total, *(lambda rng, n=n: (n,) for n in range(20, 26)))
    assert len(compiled.signatures) <= 2


def test_a_repeated_list_of_any_length_is_not_made_while_tracing():
    assert size(lambda: len([0] * 10**12)) < 20


def test_a_loop_that_hands_every_result_back_runs_in_python():
    def filters(state, steps):
        for step in [steps[0], steps[0]] * 300:
            state.a, state.b, state.c, state.d = step @ step, step + 1, step + 2, step + 3
            state.e, state.f, state.g, state.h = step + 4, step + 5, step + 6, step + 7

    def make(rng):
        return SimpleNamespace(), np.eye(2)[None]

    compiled = agree(filters, make, make)
    assert any(name.startswith("the loop around") for name in compiled.explain(*make(None)).callbacks)


def test_a_long_list_of_arrays_is_walked_by_a_loop():
    def network(x, layers):
        for weights, bias in layers:
            x = np.maximum(x * weights + bias, 0)
            bias += 1
        return x

    def make(rng, count=40):
        return rng.random(3), [(rng.random(3), rng.random(3)) for _ in range(count)]

    assert len(agree(network, make, lambda rng: make(rng, 50)).stats.compilations) <= 3
    assert size(network, *make(np.random.default_rng())) < 60


@pytest.mark.parametrize("make", [iter, reversed, lambda a: zip(a, a, strict=True), lambda a: enumerate(set(a)), deque])
def test_the_items_of_pythons_own_iterators_are_foreseen(make):
    def last(items):
        for item in items:  # noqa: B007
            pass
        return item

    compiled = sdfgjit.jit(strict=True)(last)
    assert compiled(make([0.5, 1.5])) == last(make([0.5, 1.5]))
    assert len(compiled.stats.compilations) == 1
