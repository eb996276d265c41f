"""The decorator as Numba's users write it, and Numba's functions as helpers."""

import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from agreement import agree, assert_same
from numba.extending import register_jitable

import sdfgjit as nb
from sdfgjit import njit, prange


def total(a):
    result = 0.0
    for i in prange(len(a)):
        result += a[i]
    return result


def identity(x):
    return x


def axpy(a, x, y=1):
    return a * x + y


@pytest.mark.parametrize(
    "decorator",
    [
        njit,
        njit(),
        nb.jit(nopython=True, parallel=True, nogil=True, cache=True, boundscheck=False, locals={}),
        nb.njit(fastmath={"nsz"}, error_model="numpy", inline="always", parallel={"reduction": False}),
        nb.jit(forceobj=True, looplift=False, parallel=False),
    ],
)
def test_a_decorator_compiles(decorator):
    compiled = decorator(total)
    assert (compiled(np.arange(5.0)), len(compiled.signatures)) == (10, 1)


@pytest.mark.parametrize(
    ("flags", "is_relaxed"), [({"fast"}, True), ({"reassoc", "contract", "arcp"}, True), ({"nnan", "arcp"}, False)]
)
def test_fastmath_uses_no_more_than_the_flags_permit(flags, is_relaxed):
    code = njit(fastmath=flags)(axpy).generate_code(2.0, 3.0)
    assert ("reassoc" in code["program.ll"]) == is_relaxed


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((), {"paralel": True}, TypeError, "no option 'paralel'; did you mean 'parallel'"),
        ((), {"pipeline_class": None}, TypeError, "its options are target, target_options, strict"),
        ((), {"locals": {"x": numba.float32}, "nopython": False}, ValueError, "convert where you assign"),
        ((), {"nopython": True, "forceobj": True}, ValueError, "only one of"),
        ((), {"error_model": "c"}, ValueError, "'python' or 'numpy'"),
        ((), {"inline": "often"}, ValueError, "inline must be"),
        ((), {"fastmath": {"quick"}}, ValueError, "a set of"),
        (("double(duble)",), {}, TypeError, "is not a signature.*duble"),
        ((numba.float64,), {}, TypeError, "is not a signature"),
        (("f8(f8, f8)",), {}, TypeError, "identity has 1 parameters, but a signature lists 2"),
    ],
)
def test_a_bad_decorator_names_the_cause(arguments, options, error, message):
    with pytest.raises(error, match=message):
        njit(*arguments, **options)(identity)


@pytest.mark.parametrize(
    ("signature", "values"),
    [
        ("float64(float64)", [3, True, np.float32(0.1)]),
        (numba.int32(numba.float64), [2.7, -2.7]),
        ("float32(float64)", [0.1]),
        ((numba.float32,), [0.5]),
        (["i8(i8)", "f8(f8)", "c16(c16)"], [2, 2.5, np.int8(3), np.float32(1), 1j]),
        ("UniTuple(f8, 2)(Tuple((i8, f4)))", [(1.5, 2)]),
        ("f4[:](f4[:])", [np.ones(4, "f4")[::2]]),
    ],
)
def test_a_signature_converts_as_in_numba(signature, values):
    ours, theirs = njit(signature, strict=True)(identity), numba.njit(signature)(identity)
    for value in values:
        expected = theirs(value)
        assert_same(expected, ours(value))
        assert_same(expected, ours.traced_function(value))
    assert ours.signatures and ours.py_func is identity


def test_numbas_other_names_are_its_own():
    for name in (*nb._NUMBAS_NAMES, *set(nb._NUMBAS_MODULES) - {"cuda"}):
        assert getattr(nb, name) is getattr(numba, name)
    with pytest.raises(AttributeError, match="'float65'"):
        nb.float65  # noqa: B018


def test_a_signature_covers_keywords_and_leaves_defaults():
    compiled = njit("f8(i8, f8, i8)", strict=True)(axpy)
    assert_same([8.0, 6.0], [compiled(2.9, y=3.9, x=2.5), compiled(2, 2.5)])


@pytest.mark.parametrize(
    ("signature", "value", "message"),
    [
        ("f8[:](f8[:])", np.ones(2, int), r"matches \(int64\[:\]\); it takes \(float64\[:\]\)"),
        ("f8[:](f8[:])", np.ones((2, 2)), r"matches \(float64\[:, :\]\)"),
        ("f8[:](f8[:])", [1.0], r"matches \(list\)"),
        ("f8(f8)", 1j, "complex128"),
        ("f4[:](f8[:])", np.ones(2), r"returns float64\[:\], but its signature says float32\[:\]"),
        ("void(f8)", 1.0, "says none"),
    ],
)
def test_a_signature_rejects(signature, value, message):
    with pytest.raises(TypeError, match=message):
        njit(signature)(identity)(value)


@pytest.mark.parametrize("decorator", [njit, numba.njit])
def test_a_helper_keeps_its_signature(decorator):
    truncate, widen = decorator("i8(f8)")(identity), decorator("f8(f8)")(identity)
    apply = njit(strict=True)(lambda helper, x: helper(x) * 2)
    assert_same([4, 5.0], [apply(truncate, 2.5), apply(widen, 2.5)])


def test_numbas_helpers_are_traced():
    @register_jitable
    def square(x):
        return x * x

    @numba.njit
    def norm(row):
        return np.sqrt(square(row[0]) + square(row[1])) + numba.float32(0.1)

    def norms(a):
        out = np.empty(len(a))
        for i in numba.prange(len(a)):
            out[i] = norm(a[i])
        return out

    a = np.arange(8.0).reshape(4, 2)
    result = njit(strict=True)(norms)(a)
    assert not norm.signatures
    np.testing.assert_array_equal(result, norms(a))


def test_numbas_prange_permits_regrouping():
    def summed(a, loop):
        result = 0.0
        for i in loop(len(a)):
            result += a[i]
        return result

    ours, theirs, plain = (str(njit(summed).to_sdfg(np.ones(9), loop)) for loop in (prange, numba.prange, range))
    assert ours == theirs != plain


def test_jit_on_top_of_numba():
    compiled = agree(numba.njit(axpy), lambda rng: (2.0, rng.random(3)))
    assert compiled.signatures and compiled.py_func is axpy
    assert_same(2, nb.jit(numba.njit("i8(f8)")(identity), strict=True)(2.5))


@pytest.mark.filterwarnings("ignore::sdfgjit.FallbackWarning")
def test_what_only_numba_can_run_is_left_to_it():
    @numba.vectorize(["f4(f4)"])
    def positive(x):
        return x if x > 0 else 0

    @numba.njit(locals={"y": numba.int64})
    def truncate(x):
        y = x
        return y

    assert_same(np.array([0, 2], "f4"), njit(lambda a: positive(a))(np.array([-1, 2], "f4")))
    assert njit(lambda x: truncate(x))(2.5) == 2


def test_a_plain_call_does_not_import_numba():
    program = "import sys, sdfgjit\nf = sdfgjit.jit(lambda x: x + 1, strict=True, parallel=True)\n"
    program += "print(f(1), 'numba' in sys.modules)"
    root = Path(nb.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True, timeout=120) == "2 False\n"
