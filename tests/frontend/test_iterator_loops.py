"""`filter`, `accumulate` and `pairwise` as plain loops, and the functions of modules that are imported late."""

import itertools
import sys
import warnings
from unittest import mock

import numpy as np
import pytest
from agreement import agree

from sdfgjit.frontend.core.registry import ENTRIES


def vector(rng):
    return (rng.standard_normal(40),)


def loops(x):
    total, bound = 0.0, 0.0
    for t in filter(lambda t: t > bound, x):
        total, bound = total + t, t / 2
    for k in filter(None, range(-2, len(x))):
        total += 1 / k
    for peak in itertools.accumulate(x, max):
        total += peak
    for count in itertools.accumulate(x > 0):
        total += count
    for k, (low, high) in enumerate(itertools.pairwise(range(len(x)))):
        total += k * x[low] * high
    for earlier, later in itertools.pairwise(x):
        if later > 1.5:
            break
        x += earlier
    else:
        total = -total
    return total


def test_a_loop_over_an_iterator_needs_no_callback():
    assert not agree(loops, vector).explain(*vector(np.random.default_rng(0))).callbacks


def lists(x):
    return list(filter(lambda t: t > 0, x)), list(itertools.accumulate(range(len(x)))), sum(filter(None, x))


def outgrows_64_bits(x):
    x[0] = 0.0
    for product in itertools.accumulate(range(1, len(x)), lambda left, right: left * right):
        x[1] += product % 7
    return list(itertools.accumulate(range(1, len(x)), lambda left, right: left * right))


@pytest.mark.parametrize("function", [lists, outgrows_64_bits])
def test_iterators_agree_with_python(function):
    agree(function, vector)


@pytest.fixture
def repmat():
    """The function. Its module and its entry are forgotten afterwards, since other tests list the registry."""
    with warnings.catch_warnings(action="ignore"):
        from numpy import matlib
    with mock.patch.dict(ENTRIES):
        yield matlib.repmat
    del sys.modules["numpy.matlib"], np.matlib


def test_repmat_is_compiled_once_its_module_is_imported(repmat):
    def tiles(x):
        return repmat(x, 3, 1).T, repmat(x.reshape(5, 8).T, 1, 1), repmat(x.reshape(5, 8), 2, 3), repmat(x[0], 0, 2)

    assert not agree(tiles, vector).explain(*vector(np.random.default_rng(0))).callbacks
