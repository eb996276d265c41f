"""After a few calls, dispatch is native. It must tell apart all that Python's dispatch does."""

import gc
import sys
import threading
import tracemalloc
import weakref
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import assert_same, observe

import sdfgjit
from sdfgjit.cpu import runtime
from sdfgjit.dispatch.dispatcher import Dispatcher

GAIN = 2.0
TABLE = np.arange(3.0)


def warm(function, *args, **kwargs):
    compiled = sdfgjit.jit(strict=True)(function)
    for _ in range(6):
        compiled(*args, **kwargs)
    return compiled


def check(compiled, make):
    for _ in range(6):
        assert_same(observe(compiled.py_func, make), observe(compiled, make))


def combine(a, x=3, *, shift=0.5):
    return a * x + shift + GAIN * TABLE[1], x, a[1:], a


def test_python_takes_no_part(monkeypatch):
    a = np.ones(4)
    compiled = warm(combine, a)
    for _ in range(6):
        compiled(a, shift=2.0, x=3)
    monkeypatch.delattr(Dispatcher, "_dispatch")
    assert_same(combine(a), compiled(a))
    assert_same(combine(np.ones(9), 3, shift=7.0), compiled(np.ones(9), shift=7.0, x=3))
    assert compiled(a)[3] is a and compiled(a)[2].base is a


def scale(a, x):
    a[1:] = a[:-1]
    return a * x, x


def test_every_other_type_of_argument_is_told_apart():
    def read_only(a):
        a.flags.writeable = False
        return a

    compiled = warm(scale, np.ones((3, 4)), 2)
    for change in (np.asfortranarray, np.float32, np.ravel, lambda a: a[:, ::2], lambda a: a[::-1], read_only):
        check(compiled, lambda rng, change=change: (change(rng.normal(size=(3, 4))), 2))
    numbers = -7, 2**40, 2**70, 1.5, True, 2j, np.int64(-3), np.int8(-3), np.uint64(2**63), np.float32(1.5), np.True_
    for x in (*numbers, np.complex64(1 + 2j), (1, 2, 3, 4), (1, 2.0, 3, 4), [1, 2, 3, 4]):
        check(compiled, lambda rng, x=x: (np.arange(12.0).reshape(3, 4), x))


def test_changed_globals_defaults_and_code_are_seen(monkeypatch):
    compiled = warm(combine, np.ones(4))
    changes = [
        lambda: monkeypatch.setitem(globals(), "GAIN", 5.0),
        lambda: monkeypatch.setitem(globals(), "GAIN", 7.0),
        lambda: monkeypatch.setitem(globals(), "TABLE", np.arange(4) * 3),
        lambda: monkeypatch.setattr(combine, "__defaults__", (4,)),
        lambda: monkeypatch.setitem(combine.__kwdefaults__, "shift", 9),
        lambda: monkeypatch.setattr(combine, "__code__", (lambda a, x=3, *, shift=0.5: a - x).__code__),
    ]
    for change in changes:
        change()
        check(compiled, lambda rng: (np.ones(4),))


def configured(a, options, function, mode):
    return function(a) * options.gain if mode == "up" else a


def test_objects_functions_and_strings_are_told_apart():
    compiled = warm(configured, np.ones(3), SimpleNamespace(gain=2), np.abs, "up")
    for gain in (3, 2.5, np.ones(3)):
        for function, mode in ((np.negative, "up"), (lambda a: a + 1, "".join("up")), (np.abs, "down")):
            given = SimpleNamespace(gain=gain), function, mode
            check(compiled, lambda rng, given=given: (rng.normal(size=3), *given))


def fallible(a, b, k):
    t = b * 2
    a[int(k[0])] = np.sort(t)[0] if k[1] else int(k[2]) ** 3 % 7
    return t


def test_guards_exceptions_and_reruns():
    compiled = warm(fallible, np.ones(3), np.ones(3), np.array([0, 0, 2]))
    for k in ([9, 0, 2], [1, 1, 2], [1, 0, 2**40], [0, 0, 3]):
        check(compiled, lambda rng, k=k: (np.ones(3), rng.normal(size=3), np.array(k)))
    check(compiled, lambda rng: (*[rng.normal(size=3)] * 2, np.array([0, 0, 2])))


def test_memory_is_flat_over_many_calls():
    a, keys = np.ones(3), [np.array(k) for k in ([0, 0, 2], [1, 1, 2], [9, 0, 2], [9, 1, 2])]
    compiled = sdfgjit.jit(strict=True)(fallible)

    def run(calls):
        for call in range(calls):
            with suppress(IndexError):
                compiled(np.ones(3), a, keys[call % 4])
        return tracemalloc.get_traced_memory()[0], runtime.live_buffers(), sys.getrefcount(a)

    run(100)
    gc.disable()
    tracemalloc.start()
    try:
        before, after = run(1000), run(100_000)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert after[0] - before[0] < 20_000 and after[1:] == before[1:]


def test_a_stub_keeps_neither_its_example_nor_its_function_alive(request):
    request.addfinalizer(gc.enable)
    gc.disable()
    compiled = warm(combine, a := np.ones(4))
    array, function = weakref.ref(a), weakref.ref(compiled)
    del a
    assert array() is None
    del compiled
    gc.collect()
    assert function() is None


def test_many_threads_may_make_the_first_calls():
    compiled, barrier, results = sdfgjit.jit(strict=True)(combine), threading.Barrier(8), []

    def work(k):
        a = np.arange(50.0 + k, dtype=[np.float32, np.float64][k % 2])
        barrier.wait()
        results.extend(np.array_equal(compiled(a, k)[0], combine(a, k)[0]) for _ in range(300))

    threads = [threading.Thread(target=work, args=(k,)) for k in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 2400


@pytest.mark.parametrize("kwargs", [{"x": 1, "y": 2}, {"a": 1}])
def test_a_call_that_does_not_fit_raises(kwargs):
    with pytest.raises(TypeError):
        warm(combine, np.ones(4))(np.ones(4), **kwargs)


def test_a_function_that_falls_back_needs_no_dispatch_in_python(monkeypatch):
    def sets_errors(a):
        with np.errstate(over="ignore"):
            if TABLE is not None:
                np.seterr(under="ignore")
                return 1
        return a[0]

    compiled = sdfgjit.jit(sets_errors)
    with pytest.warns(sdfgjit.FallbackWarning):
        assert [compiled(np.zeros(3)) for _ in range(6)] == [1] * 6
    with monkeypatch.context() as patched:
        patched.delattr(Dispatcher, "_dispatch")
        assert compiled(np.zeros(3)) == 1 and compiled.stats.calls == 7
    monkeypatch.setitem(globals(), "TABLE", None)
    assert compiled(np.zeros(3)) == 0 and len(compiled.signatures) == 1
