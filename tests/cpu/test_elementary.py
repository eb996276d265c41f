"""Elementary functions stay in their range and are exact where NumPy's are, in vectors and one at a time."""

import math

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import sdfgjit

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def results(ufunc, *operands):
    """From a loop that is vectorized, and from one that is not."""

    def apply(*operands):
        return ufunc(*operands)

    compiled = sdfgjit.jit(strict=True)(apply)
    return compiled(*operands), np.array([compiled(*each) for each in zip(*operands, strict=True)])


def assert_exact(ufunc, want, *operands):
    """Wherever NumPy gives the wanted value."""
    is_exact = ufunc(*operands) == want
    assert is_exact.mean() > 1 / 3, "NumPy leaves too few values to compare"
    for got in results(ufunc, *operands):
        np.testing.assert_array_equal(got[is_exact], want[is_exact])


@pytest.mark.parametrize(("wave", "phase"), [(np.sin, 0.5), (np.cos, 0)])
def test_a_wave_reaches_one_and_no_further(wave, phase, dtype):
    turns = np.arange(-200, 200)
    peaks = (turns + phase) * np.pi
    assert_exact(wave, (-1.0) ** turns, peaks.astype(dtype))
    near = peaks[190:210, None] + np.linspace(-4, 4, 301) * np.sqrt(np.finfo(dtype).eps)
    angles = near.ravel().astype(dtype)
    for got in results(wave, angles):
        assert np.abs(got).max() == 1
        assert np.abs(got - wave(angles.astype(np.longdouble))).max() <= 4 * np.finfo(dtype).epsneg


def test_tanh_and_erf_saturate(dtype):
    def erf(x):
        out = np.empty(len(x))
        for k in range(len(x)):
            out[k] = math.erf(x[k])
        return out

    x = np.linspace(-30, 30, 6001, dtype=dtype)
    assert_exact(np.tanh, np.sign(x), np.sign(x) * 19.1 + x)
    got, want = sdfgjit.jit(strict=True)(erf)(x), erf(x)
    assert np.abs(got).max() == 1 and np.array_equal(got[np.abs(want) == 1], want[np.abs(want) == 1])


def test_cube_roots_of_cubes(dtype):
    roots = np.concatenate([np.arange(-255, 256) * scale for scale in (1, 2.0**-30, 2.0**30)]).astype(dtype)
    cubes = roots * roots * roots
    assert_exact(np.cbrt, roots, cubes)
    # With AVX-512, NumPy has a routine of its own, whose misses are not the C library's.
    want = roots if __cpu_features__.get("AVX512_SKX") and dtype is np.float32 else np.cbrt(cubes)
    assert all(np.array_equal(got.astype(int), want.astype(int)) for got in results(np.cbrt, cubes))


def test_logarithms_and_powers_of_their_base(dtype):
    info = np.finfo(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), twos)
    assert_exact(np.log2, twos, powers)
    assert_exact(np.exp2, powers, twos.astype(dtype))
    tens = np.arange(-int(np.log10(info.max)) + 1, int(np.log10(info.max)) + 1)
    assert_exact(np.log10, tens, np.array([float(f"1e{k}") for k in tens], dtype))


def test_whole_powers_and_right_triangles(dtype):
    m, n = (each.ravel() for each in np.mgrid[1:16, 0:7].astype(dtype))
    assert_exact(np.power, (m.astype(int) ** n.astype(int)).astype(dtype), m, n)
    assert_exact(np.hypot, m * m + n * n, m * m - n * n, 2 * m * n)


def test_the_angles_of_axes_and_diagonals(dtype):
    eighths = np.tile(np.arange(-3, 5), 20)
    lengths = np.repeat(np.arange(1, 21), 8)
    y, x = ((np.rint(wave(eighths * np.pi / 4)) * lengths + 0.0).astype(dtype) for wave in (np.sin, np.cos))
    assert_exact(np.arctan2, (eighths * np.pi / 4).astype(dtype), y, x)
