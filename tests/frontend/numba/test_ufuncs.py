"""Numba's ufuncs in compiled code, and our own `vectorize` and `guvectorize`."""

import math
import pickle

import numba
import numpy as np
import pytest
from agreement import assert_same

import sdfgjit

LARGE = np.linspace(-3, 3, 80_000)
BLOCK = np.arange(24.0).reshape(2, 3, 4) - 7
SMALL_INTEGERS = np.array([100, -3, 0, 7], np.int8)


def shrink(x, limit):
    if x > limit:
        return x - limit
    return x * limit // 2


def weighted_sum(row, weight, total, running):
    total[0] = 0
    for i in range(len(row)):
        total[0] += row[i] * weight
        running[i] = total[0]


SIGNATURES = ["i1(i1, i1)", "i8(i8, i8)", "f4(f4, f4)", "f8(f8, f8)"]
ROWS = ["void(f8[:], f8, f8[:], f8[:])"], "(n),()->(),(n)"
shrunk = numba.vectorize(SIGNATURES)(shrink)
summed = numba.guvectorize(*ROWS)(weighted_sum)


def check_native(function, *arguments, reference=None, decorator=sdfgjit.jit):
    """The compiled function gives the reference's results and stores, with no callback."""

    def fresh():
        return [each.copy("K") if isinstance(each, np.ndarray) else each for each in arguments]

    compiled, wanted, given = decorator(function, strict=True), fresh(), fresh()
    assert_same(((reference or function)(*wanted), wanted), (compiled(*given), given))
    assert compiled.signatures and "callback" not in str(compiled.to_sdfg(*arguments, optimize=False)).lower()
    return compiled


def compilations(ufunc):
    return sum(len(each.signatures) for each in ufunc._callers.values())


@pytest.mark.parametrize(
    "arguments",
    [
        (BLOCK, 1.5),
        (BLOCK.T, BLOCK[0, 0, :2]),
        (BLOCK.astype("f4"), 0.1),
        (SMALL_INTEGERS, 100),
        (SMALL_INTEGERS, np.int16(100)),
        (SMALL_INTEGERS, 0.1),
        (3, 7),
        (np.array(2.5), np.float32(1)),
        (np.empty((0, 2)), True),
    ],
)
def test_numpy_picks_the_loop(arguments):
    check_native(lambda a, b: shrunk(a, b), *arguments)


def test_a_ufunc_fuses_with_its_neighbours():
    compiled = check_native(lambda a: (shrunk(a * 2, 1.0) + 1).max(), LARGE)
    arrays = [data for data in compiled.to_sdfg(LARGE).data.values() if getattr(data, "shape", ())]
    assert len([each for each in arrays if not each.shape[0].is_constant]) == 1


def test_outputs_may_overlap_and_convert():
    def stores(a, single):
        return shrunk(a[:-1], 1.0, out=a[1:]), shrunk(a, 2.0, single)

    check_native(stores, BLOCK.ravel(), np.zeros((2, 24), "f4"))


def test_errors_are_numpys():
    compiled = sdfgjit.jit(lambda a, b: shrunk(a, b))
    for error, b in [(OverflowError, 300), (ValueError, BLOCK[0, :, 0]), (TypeError, 1j)]:
        with pytest.raises(error):
            compiled(SMALL_INTEGERS, b)


def test_each_ufunc_that_is_passed_in_is_its_own():
    compiled = sdfgjit.jit(lambda f, a: f(a), strict=True)
    for f in (numba.vectorize(lambda x: x + 1), numba.vectorize(lambda x: 1 / x)):
        assert_same(compiled(f, SMALL_INTEGERS[:2]), f(SMALL_INTEGERS[:2]))


def test_a_kernel_keeps_the_globals_that_numba_froze():
    scale = 2
    scaled = numba.vectorize(["f8(f8)"])(lambda x: x * scale)
    scale = 3
    assert_same(BLOCK * 2, sdfgjit.jit(lambda a: scaled(a))(BLOCK))


def test_methods_and_other_keywords_are_left_to_numba():
    def others(a):
        return shrunk.reduce(a, axis=1), shrunk.accumulate(a[0, 0]), shrunk(a, 1, dtype="f4"), shrunk.nin

    assert_same(others(BLOCK), sdfgjit.jit(others, strict=True)(BLOCK))


@pytest.mark.parametrize("arguments", [(BLOCK, 2), (BLOCK[0, 0], 0.5), (SMALL_INTEGERS, BLOCK[0, :, :1])])
def test_a_gufunc_makes_its_outputs(arguments):
    check_native(lambda a, weight: summed(a, weight), *arguments)


def test_a_gufunc_checks_its_outputs():
    def fill(a, totals, running):
        return summed(a, 2.0, out=(totals, running))

    compiled = check_native(fill, BLOCK[0], np.zeros(3), np.zeros((3, 4)))
    for totals, running in [(np.zeros(3), np.zeros((3, 5))), (np.zeros(1), np.zeros((3, 4)))]:
        with pytest.raises(ValueError):
            compiled(BLOCK[0], totals, running)


def test_code_with_numbas_meaning_calls_both_kinds():
    def both(a, small):
        totals, running = np.empty(a.shape[:2]), np.empty(a.shape)
        summed(a, 0.5, totals, running)
        return shrunk(totals * 2, running[0, 0, 1]) + 1, shrunk(small[0], small[0]), shrunk(small, small)

    check_native(both, BLOCK, SMALL_INTEGERS, reference=numba.njit(both), decorator=sdfgjit.njit)


def test_vectorize_compiles_large_calls():
    ours = sdfgjit.vectorize(["f8(f8, f8)"], target="parallel", identity="reorderable")(shrink)
    out = np.empty_like(LARGE)
    assert_same(shrunk(BLOCK, 1), ours(BLOCK, 1))
    assert compilations(ours) == 0
    assert ours(LARGE, 1, out=out) is out
    assert compilations(ours) == 1
    assert_same([shrunk(LARGE, 1), shrunk.reduce(LARGE[:9])], [out, ours.reduce(LARGE[:9])])
    assert_same(out, numba.njit(lambda a: ours(a, 1.0))(LARGE))
    assert_same(out, pickle.loads(pickle.dumps(ours))(LARGE, 1))


def test_a_lazy_ufunc_calls_our_helpers():
    square = sdfgjit.njit(lambda x: x * x)
    ours = sdfgjit.vectorize(lambda x: square(x) + 1)
    assert_same(np.arange(80_000) ** 2 + 1, ours(np.arange(80_000)))
    assert_same(LARGE * LARGE + 1, ours(LARGE))
    assert compilations(ours) == 2


def test_a_kernel_without_a_translation_is_left_to_numba():
    ours = sdfgjit.vectorize(["f8(f8)"])(lambda x: [x, math.pi][int(x > 0)])
    assert_same(np.where(LARGE > 0, math.pi, LARGE), ours(LARGE))


def test_guvectorize_with_and_without_signatures():
    rows, outputs = LARGE.reshape(-1, 8), (np.empty(10_000), np.empty((10_000, 8)))
    declared, lazy = sdfgjit.guvectorize(*ROWS)(weighted_sum), sdfgjit.guvectorize(ROWS[1])(weighted_sum)
    lazy(rows, 2.0, *outputs)
    assert_same([summed(rows, 2.0), summed(rows, 2.0)], [declared(rows, 2.0), outputs])
    assert compilations(declared) == compilations(lazy) == 1


def test_a_wrong_option_is_named():
    with pytest.raises(TypeError, match="did you mean 'fastmath'"):
        sdfgjit.vectorize(fastmat=True)(shrink)
