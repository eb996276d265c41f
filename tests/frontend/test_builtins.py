"""Python's functions on functions, and iterators over index spaces, are lowered."""

import itertools
import operator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pytest
from agreement import agree

WEIGHTS = (0.5, 2, np.float32(3))


def scaled(x, factor, offset=0):
    return x * factor + offset


def mapped(a):
    low, high = map(np.abs, (a[0], a[1]))
    return low + high, sum(map(scaled, a[0], a[1])), list(map(float, a.shape))


def curried(a):
    double = partial(scaled, factor=2)
    return double(a), partial(double, a[0])(offset=1), double(a, factor=3), callable(double), callable(a)


def folded(a):
    return reduce(np.maximum, a), reduce(operator.mul, a.shape, 1), reduce(lambda x, y: x - y, [a, 1, a[0]])


def folds_nothing(a):
    return reduce(operator.add, a[:0])


def inspected(a):
    return getattr(a, "ndim"), getattr(a, "mask", None), hasattr(a[0, 0], "__len__"), type(a) is np.ndarray  # noqa: B009


def by_index(a):
    for index in np.ndindex(a.shape):
        if a[index] > 1:
            continue
        if a[index] < -1.5:
            break
        a[index] = index[0] - a[index[0] - 1, index[1]]
    return index


def enumerated(a):
    total = 0
    for (i, j), value in np.ndenumerate(a.T):
        total += i * value - j
    return total, [pair for pair in np.ndindex(2, 2)]  # noqa: C416


def combined(a):
    for count, (i, j) in enumerate(itertools.product(range(1, len(a)), range(2))):
        a[i, j] += count
    for di, dj in itertools.product((-1, 1), repeat=2):
        a[di, dj] *= 2


def chosen(a):
    rows, total = [a[0], a[1] * 2, a[2]], 0
    for value in a.ravel():
        total += WEIGHTS[int(value)] * rows[-int(abs(value))]
    return total


def chosen_badly(a):
    return WEIGHTS[int(a[0, 0]) + 5]


@pytest.mark.parametrize(
    "function",
    [mapped, curried, folded, folds_nothing, inspected, by_index, enumerated, combined, chosen, chosen_badly],
)
def test_no_callback_is_needed(function):
    makers = [lambda rng, shape=shape: (rng.normal(size=shape).clip(-2, 2),) for shape in ((3, 4), (30, 20))]
    compiled = agree(function, *makers)
    if function is not folds_nothing:
        assert compiled.explain(np.ones((30, 20))).callbacks == ()


def hands_over(a):
    made = partial(scaled, a, offset=1)
    return type(made), made.keywords, list(map(str, a.shape)), next(itertools.product(range(len(a)), "ab"))


def test_python_gets_the_real_objects():
    agree(hands_over, lambda rng: (np.ones(3),))


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray

    @property
    def gap(self):
        return self.right - self.left

    def shifted(self, by):
        return self._replace(left=self.left + by)


def paired(a):
    pair = Pair(*(row * 2 for row in a[:2]))
    for _ in range(len(a)):
        pair = pair.shifted(pair.gap / 3)
    return pair._asdict()


def test_a_named_tuple_has_its_methods():
    assert agree(paired, lambda rng: (rng.normal(size=(9, 4)),)).explain(np.ones((9, 4))).callbacks == ()


def test_a_key_keeps_its_class():
    def keys(n):
        table = {}
        table[np.int64(n)], table[n > 0] = 0, 0
        return list(table)

    agree(keys, lambda rng: (3,))
