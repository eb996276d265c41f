"""The index algebra against Python's integers."""

import itertools
import operator
from random import Random

import pytest

from sdfgjit.ir.index import ONE, ZERO, as_index, maximum, minimum, symbol

NAMES = "abc"
a, b, c = map(symbol, NAMES)
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, lambda left, right: left // right if right else 0),
    (operator.mod, lambda left, right: left % right if right else left),
    (minimum, min),
    (maximum, max),
]


def formula(random, depth=3):
    """A random index, and the same as a Python function of the symbols' values."""
    if not depth or random.random() < 0.15:
        if random.random() < 0.4:
            number = random.randint(-4, 6)
            return as_index(number), lambda _: number
        name = random.choice(NAMES)
        return symbol(name), operator.itemgetter(name)
    symbolic, plain = random.choice(OPERATIONS)
    (left, of_left), (right, of_right) = formula(random, depth - 1), formula(random, random.randrange(depth))
    return symbolic(left, right), lambda values: plain(of_left(values), of_right(values))


def samples(count=400):
    for seed in range(count):
        random = Random(seed)
        points = [{name: random.randint(-9, 9) for name in NAMES} for _ in range(8)]
        yield random, *formula(random), points


def test_normal_forms_keep_their_value():
    for _, index, plain, points in samples(1500):
        assert [index.evaluate(point) for point in points] == list(map(plain, points)), index


def test_the_text_is_python_with_the_same_value():
    for _, index, plain, points in samples():
        assert eval(str(index), {"floordiv": OPERATIONS[3][1], **points[0]}) == plain(points[0]), index


def test_substitution_is_simultaneous_composition():
    for random, index, plain, points in samples():
        (new_a, of_a), (new_b, of_b) = formula(random, 1), formula(random, 1)
        replaced = index.substitute({"a": new_a, "b": new_b})
        for point in points:
            assert replaced.evaluate(point) == plain(point | {"a": of_a(point), "b": of_b(point)}), index


def test_intervals_hold_every_value():
    for random, index, plain, _ in samples():
        bounds = {name: (low := random.randint(-5, 4), low + random.randint(0, 3)) for name in NAMES}
        low, high = index.interval(bounds.get)
        for point in itertools.product(*(range(first, last + 1) for first, last in bounds.values())):
            assert low <= plain(dict(zip(NAMES, point, strict=True))) <= high, (index, bounds)


def test_intervals_are_tight_when_each_symbol_occurs_once():
    assert (2 * a - b // 3 + minimum(c, 4)).interval({"a": (0, 5), "b": (-4, 7), "c": (1, 9)}.get) == (-1, 16)


def test_a_coefficient_is_the_growth_per_step():
    linear = 0
    for _, index, plain, points in samples():
        if (slope := index.coefficient("a")) is not None:
            linear += slope is not ZERO
            assert "a" not in slope.symbols
            assert all(plain(p | {"a": p["a"] + 1}) - plain(p) == slope.evaluate(p) for p in points), index
    assert linear > 20


@pytest.mark.parametrize("index", [a * a, a // 2, minimum(a, b), b // a])
def test_what_is_not_linear_has_no_coefficient(index):
    assert index.coefficient("a") is None


def test_an_exact_quotient_multiplies_back():
    for random, index, _, _ in samples():
        term = random.choice([ONE, a, a * b, a * a, minimum(b, c)]) * random.choice([1, 2, -3])
        assert (index * term).exact_quotient(term) is index
        for divisor in (term, formula(random, 1)[0]):
            quotient = index.exact_quotient(divisor)
            assert quotient is None or quotient * divisor is index


@pytest.mark.parametrize(("index", "divisor"), [(a + 1, a), (3 * a, as_index(2)), (a, a * a), (a, ZERO), (a, b + 1)])
def test_a_remainder_leaves_no_exact_quotient(index, divisor):
    assert index.exact_quotient(divisor) is None


def test_the_ring_laws_give_the_same_object():
    for random, x, _, _ in samples(200):
        y, z = formula(random, 2)[0], formula(random, 2)[0]
        assert x + y is y + x and x * y is y * x and x - x is ZERO
        assert x * (y + z) is x * y + x * z
        assert minimum(x, y) is minimum(y, x)


def test_evident_simplifications():
    assert (4 * a + 6) // 2 is 2 * a + 3
    assert (4 * a + 1) % 4 is ONE
    assert minimum(a + 1, a + 3) is a + 1
    assert maximum(maximum(a, b), a) is maximum(a, b)
    assert (minimum(a, b // c) - a + a).symbols == set(NAMES)
    assert (a.name, (a + 1).name, (2 * a).name) == ("a", None, None)
