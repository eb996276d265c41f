"""Jitted functions, called by code that Numba compiles."""

import ctypes
import gc
import itertools
import pkgutil
import subprocess
import sys
import tomllib
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from agreement import assert_same, observe
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys
from numpy.lib.stride_tricks import as_strided

import sdfgjit
from sdfgjit.cpu import loader
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.runtime import live_buffers
from sdfgjit.cpu.writer import ModuleWriter
from sdfgjit.dispatch.native.writer import NativeWriter
from sdfgjit.dispatch.numba.callee import Callee
from sdfgjit.dispatch.numba.layouts import array_like
from sdfgjit.frontend.boundary.fingerprint import fingerprint
from sdfgjit.frontend.introspection.classes import strided_layout

strict = sdfgjit.jit(strict=True)
ROOT = Path(sdfgjit.__file__).parent.parent
Pair = namedtuple("Pair", "values weight")
TABLE = np.arange(4.0)
GAIN = 2.0


@pytest.fixture
def slow_calls(monkeypatch):
    """Grows by one for each call that goes through Python."""
    calls, original = [], Callee.call_in_python
    monkeypatch.setattr(Callee, "call_in_python", lambda *given: calls.append(None) or original(*given))
    return calls


def through_numba(function, decorator=strict):
    compiled = decorator(function)
    return numba.njit(lambda *arguments: compiled(*arguments))


def agree_natively(slow_calls, function, *makers):
    """The first round may compile. The second must not touch Python."""
    caller = through_numba(function)
    for _ in range(2):
        slow_calls.clear()
        for make in makers:
            assert_same(observe(function, make), observe(caller, make))
    assert not slow_calls


def test_effects_scalars_and_tuples(slow_calls):
    def update(pair, bounds, flag, nothing):
        low, high = bounds
        pair.values[low:high] *= pair.weight
        return (float(pair.values[0]), high - low, 7), Pair(not flag, pair.weight * 1j), nothing

    cases = [(5, (1, 3), True), (9, (0, 9), False), (4, (-2, 2**40), True)]
    makers = [lambda rng, c=c: (Pair(rng.random(c[0]), 2.5), *c[1:], None) for c in cases]
    agree_natively(slow_calls, update, *makers)


def test_new_arrays_and_views(slow_calls):
    def pieces(a, z):
        fresh = a * 2
        return (
            fresh,
            fresh[::-1, 1],
            fresh[1:],
            a,
            a.T[1:],
            z.imag,
            (z * 2).real,
            np.broadcast_to(a[0], (2, a.shape[1])),
        )

    agree_natively(slow_calls, pieces, lambda rng: (rng.random((3, 4)), rng.random(3) + 1j))


def test_narrow_scalars_keep_their_types(slow_calls):
    compiled = strict(lambda x, k: (x / 3, k + k))

    @numba.njit
    def caller(floats, integers):
        third, twice = compiled(floats[0], integers[0])
        return np.full(1, third), np.full(1, twice)

    for _ in range(2):
        assert_same((np.ones(1, "f4") / 3, np.array([144], "u1")), caller(np.ones(1, "f4"), np.array([200], "u1")))
    assert len(slow_calls) == 1


def test_each_layout_reaches_its_own_code(slow_calls):
    compiled = strict(lambda a: (a + 1).ravel("K"))
    caller = numba.njit("f8[:](f8[:, :])")(lambda a: compiled(a))
    a = np.arange(24.0).reshape(4, 6)
    repeated = as_strided(a, (3, 4), (0, 8))
    views = [a, a.T, a[:, :4], a[::2, ::-2], a[::2, ::2].T, a[:, :4].T, a[:1].T, a[:, :1], a[:0], repeated]
    for _ in range(2):
        slow_calls.clear()
        for view in views:
            assert_same(compiled.py_func(view), caller(view))
    assert not slow_calls


def test_a_failed_guard_compiles_and_is_native_again(slow_calls):
    def shift(out, a):
        out[:] = a + 1

    def overlapping(rng):
        a = rng.random(9)
        return a[1:], a[:-1]

    sizes = [lambda rng, n=n: (rng.random(8), rng.random(n)) for n in (8, 1)]
    agree_natively(slow_calls, shift, *sizes, overlapping)


def test_keywords_defaults_strings_and_functions_as_arguments():
    @strict
    def combine(a, scale=2, shift=0, how="sum"):
        return (a.sum() if how == "sum" else a.max()) * scale + shift

    @numba.njit
    def caller(f, a):
        return f(a), f(a, shift=3), f(a, scale=3), f(shift=1, a=a, how="max"), f

    assert caller(combine, np.arange(4.0)) == (12, 15, 18, 7, combine)


def test_a_result_has_the_layout_and_the_type_that_numba_needs():
    def total(a):
        result = 0
        for x in a:
            result += x
        return result

    summed, doubled = strict(total), strict(lambda a: a * 2)
    caller = numba.njit(lambda a: summed(doubled(a).reshape(-1)))  # Numba reshapes only contiguous arrays.
    assert_same([12.0, 0.0], [caller(np.ones((2, 3))), caller(np.ones((0, 3)))])


def test_a_function_that_rejects_small_arrays_is_typed():
    assert through_numba(lambda a: a.reshape(5, -1)[0, 100])(np.ones(1000)) == 1


class Diverged(Exception):
    pass


@strict
def bump(a, position):
    a[0] += 1
    if a[0] > 3:
        raise Diverged(f"at {a[0]}")
    return a[int(a[position])]


@pytest.mark.parametrize("nogil", [False, True])
def test_exceptions_keep_their_type_and_earlier_stores(nogil):
    caller, a = numba.njit(nogil=nogil)(lambda a, position: bump(a, position)), np.array([0.0, 1, 9])
    assert caller(a, 1) == 1
    for position in (2, 5):
        with pytest.raises(IndexError):
            caller(a, position)
    with pytest.raises(Diverged, match=r"at 4\.0"):
        caller(a, 1)
    assert a[0] == 4


def test_numba_can_catch_an_exception():
    @numba.njit
    def failures(a):
        count = 0
        for _ in range(6):
            try:
                bump(a, 1)
            except Exception:
                count += 1
        return count

    assert failures(np.zeros(2)) == 3


def test_an_integer_that_overflows_is_left_to_python():
    caller = through_numba(lambda n: n * n % 1000)
    assert [caller(n) for n in (2**30, 2**40, 2**31)] == [n * n % 1000 for n in (2**30, 2**40, 2**31)]


def test_in_a_parallel_loop_and_on_threads_without_the_gil(slow_calls):
    smooth = strict(lambda row, k: (row[k:] + row[:1]) / 2)

    def rows(a):
        out = np.empty(len(a))
        for i in numba.prange(len(a)):
            out[i] = smooth(a[i], i % 7 - 3)[-1]
        return out

    a = np.random.default_rng(0).random((400, 50))
    expected = (a[:, -1] + a[:, 0]) / 2
    # Numba's OpenMP pool would not survive the forks of other tests.
    numba.config.THREADING_LAYER = "workqueue"
    assert_same(expected, numba.njit(parallel=True)(rows)(a))
    slow_calls.clear()
    with ThreadPoolExecutor(4) as pool:
        assert_same([expected.copy() for _ in range(8)], list(pool.map(numba.njit(nogil=True)(rows), [a] * 8)))
    assert not slow_calls


def test_nothing_leaks():
    def pieces(a, n):
        fresh = a * n
        return fresh, fresh[1:], a[1:]

    compiled = strict(pieces)

    @numba.njit
    def caller(a):
        kept = compiled(a.copy(), 1)
        for n in range(50):
            kept = compiled(kept[0], 2**40 if n == 9 else 1)
        return kept, compiled(a, 2)

    def holdings():
        gc.collect()
        counts = rtsys.get_allocation_stats()
        return live_buffers(), counts.mi_alloc - counts.mi_free, sys.getrefcount(a)

    a = np.ones(100)
    caller.compile((numba.typeof(a),))
    _nrt_python.memsys_enable_stats()
    before = holdings()
    for _ in range(3):
        assert caller(a)[0][2][0] == 2**40
    assert holdings() == before
    _nrt_python.memsys_disable_stats()


def test_globals_are_constants_as_in_numba_but_objects_are_read(slow_calls, monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", table := np.arange(4.0))
    frozen = through_numba(lambda k: (TABLE[k] * GAIN, TABLE[1:]))
    assert frozen(1)[0] == 2
    table[1] = 5
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    value, view = frozen(1)
    assert (value, np.shares_memory(view, table), len(slow_calls)) == (10, True, 1)

    settings = SimpleNamespace(rate=2)
    live = through_numba(lambda x: x * settings.rate)
    for settings.rate in (2, 3, 4):
        assert live(10) == 10 * settings.rate


@pytest.mark.filterwarnings("ignore::sdfgjit.FallbackWarning")
def test_a_signature_gives_the_result_of_what_cannot_be_traced():
    def joined(a):
        def twice():
            yield from (a, a)

        return np.array(list(itertools.chain(*twice())))

    with pytest.raises(TypingError, match=r"(?s)needs the type that .*joined returns.*Give it a signature"):
        through_numba(joined, sdfgjit.jit)(np.ones(2))
    assert_same(np.ones(4), through_numba(joined, sdfgjit.njit("f8[:](f8[:])"))(np.ones(2)))


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x, numba.typed.List([1]), "cannot take a ListType"),
        (lambda x: [x], 1, "it returns a list"),
        (lambda a: a if a[0] else 0.0, np.ones(2), r"may return array\(float64, 1d, C\) or float64"),
    ],
)
def test_a_call_that_cannot_be_typed_says_why(function, argument, message):
    with pytest.raises(TypingError, match=message):
        through_numba(function)(argument)


def test_a_result_of_an_unforeseen_type_raises():
    caller = through_numba(lambda a: a.squeeze())
    assert caller(np.ones((2, 2))).shape == (2, 2)
    with pytest.raises(TypeError, match="these arguments give another"):
        caller(np.ones((1, 2)))


@pytest.mark.parametrize("imports", ["numba, sdfgjit", "sdfgjit, numba"])
def test_either_order_of_imports(imports):
    program = f"import {imports}\nf = sdfgjit.jit(lambda x: x + 1, strict=True)\nprint(numba.njit(lambda x: f(x))(1))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True, timeout=120) == "2\n"


def test_the_entry_point_registers_the_type():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["entry-points"]
    pkgutil.resolve_name(points["numba_extensions"]["init"])()
    assert numba.extending.typeof_impl.dispatch(type(bump)) is not numba.extending.typeof_impl.dispatch(object)


def test_the_native_test_of_a_layout_agrees_with_the_fingerprint():
    rng, memory = np.random.default_rng(0), np.zeros(4096)
    steps = [0, 8, -8, 16, 24, 32, 48, 72, -72, 12]
    arrays = [as_strided(memory[2048:], rng.integers(0, 4, 3), rng.choice(steps, 3)) for _ in range(3000)]
    arrays += [np.zeros(shape, order=order) for shape in itertools.product((1, 3), repeat=3) for order in "CF"]
    examples = [a for a in {fingerprint(a): a for a in arrays}.values() if a.flags.aligned and strided_layout(a)]
    module, names = ModuleWriter(), [f"like{k}" for k in range(len(examples))]
    shape, strides = ([f"%{part}{axis}" for axis in range(3)] for part in ("n", "s"))
    for name, example in zip(names, examples, strict=True):
        out = NativeWriter(module, f"define zeroext i1 @{name}(i64 %data, i64 {', i64 '.join(shape + strides)})")
        out.do(f"ret i1 {array_like(out, example, '%data', list(zip(shape, strides, strict=True)))}")
        out.finish()
    library = loader.load(loader.emit_unoptimized(module.text(), host()), {}, names)
    given = [(fingerprint(a), (a.ctypes.data, *a.shape, *a.strides)) for a in arrays]
    assert len(examples) > 50
    for name, example in zip(names, examples, strict=True):
        is_like, wanted = ctypes.CFUNCTYPE(ctypes.c_bool, *[ctypes.c_int64] * 7)(library[name]), fingerprint(example)
        assert [key for key, words in given if is_like(*words) != (key == wanted)] == []


def powers(out, base):
    x = 1
    for k in range(len(out)):
        out[k] += x % 7
        x *= base
    return out.sum()


def test_a_call_from_numba_may_be_finished_by_python():
    caller = through_numba(powers)
    for base in 2, 2, 1000, 2:
        assert caller(np.zeros(9), base) == powers(np.zeros(9), base)
