"""Extremes are found with several accumulators."""

import re

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu.machine import host


def extremes(m):
    return m.max(axis=1), m.min(axis=1), np.fmax.reduce(m, axis=1), m.argmax(axis=1)


def test_a_maximum_has_four_vectors_of_candidates():
    def largest_change(new, old):
        return np.abs(new - old).max()

    code = sdfgjit.jit(largest_change, threads=1).generate_code(np.zeros(5000), np.ones(5000))["program.ll"]
    assert max(map(int, re.findall(r"@llvm\.maximum\.v(\d+)f64", code))) >= 4 * host().vector_bits // 64


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nan_or_an_extreme_counts_at_every_place(dtype):
    compiled = sdfgjit.jit(extremes, strict=True)
    for length in (33, 64, 100, 157):
        for special in (np.nan, np.inf, -2.0):
            m = np.random.default_rng(length).random((length, length)).astype(dtype)
            np.fill_diagonal(m, special)
            for found, expected in zip(compiled(m), extremes(m), strict=True):
                np.testing.assert_array_equal(found, expected, strict=True)
