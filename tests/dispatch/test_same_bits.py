"""A call gives the same bits on its first run as on later ones, also where Python has to finish a part of it."""

import math

import numpy as np
import pytest

import sdfgjit


def overflows_before_any_effect(a, n):
    key = n * n * n * n // 7
    return np.exp(a).sum(), np.log(a), key


def overflows_after_an_effect(a, n):
    a[0] = 0.5
    key = n * n * n * n // 7
    return np.exp(a).sum(), np.log(a), key


def overflows_in_a_loop(a, n):
    waves, key = np.log(a) * np.exp(a), 1
    for _ in range(len(a) // 500):
        key = key * n // 7
    return waves, key


def identity(value):
    return value


def has_a_loop_on_cells(a, n):
    total = 0.0

    def add(value):
        nonlocal total
        total += math.log(value)

    scale = eval_later(0.75)
    out = np.empty_like(a)
    for k in range(len(a)):
        add(a[k] * scale)
        add(a[k])
        out[k] = math.exp(a[k] * scale) + math.log(a[k])
    return total, out


def eval_later(value):
    return np.vectorize(identity)(value).item()


@pytest.mark.parametrize(
    "function", [overflows_before_any_effect, overflows_after_an_effect, overflows_in_a_loop, has_a_loop_on_cells]
)
def test_every_call_has_the_same_bits(function):
    compiled = sdfgjit.jit(function)
    calls = [each(np.random.default_rng(0).random(3000) + 0.1, 10**6) for each in [function, *[compiled] * 3]]
    for plain, first, *later in zip(*calls, strict=True):
        assert np.allclose(float(plain) if type(plain) is int else plain, float(first) if type(first) is int else first)
        assert all(np.array_equal(first, each) for each in later)
