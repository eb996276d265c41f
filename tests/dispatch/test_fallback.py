"""What a user sees when a function is not compiled, and the dispatcher among threads and processes."""

import inspect
import os
import pickle
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu.backend import CpuBackend
from sdfgjit.dispatch.compiling import compiling
from sdfgjit.errors import CompilerBug


def labelled(a):
    a += 1
    return str(locals()["a"][0])


@sdfgjit.jit
def double(x):
    """Twice x."""
    return 2 * x


REFUSAL = (
    f"{__file__}:{labelled.__code__.co_firstlineno + 2}: cannot compile: "
    "a call to locals, which looks at local variables\n"
    '    return str(locals()["a"][0])\n'
    "Remedy: move this out of the compiled function, and pass its result in"
)


def test_the_warning_comes_once_at_the_callers_line():
    compiled = sdfgjit.jit(labelled)
    with warnings.catch_warnings(record=True, action="always") as caught:
        line = inspect.currentframe().f_lineno + 1
        results = [compiled(a) for a in (np.zeros(2), np.zeros(3), np.zeros(2, int))]
    assert results == ["1.0", "1.0", "1"]
    (warning,) = caught
    assert (warning.category, warning.filename, warning.lineno) == (sdfgjit.FallbackWarning, __file__, line)
    assert str(warning.message) == f"labelled runs as plain Python.\n{REFUSAL}"


def test_strict_raises_each_time_and_runs_nothing():
    compiled, a = sdfgjit.jit(labelled, strict=True), np.zeros(2)
    for _ in range(2):
        with pytest.raises(sdfgjit.UnsupportedError) as caught:
            compiled(a)
        assert str(pickle.loads(pickle.dumps(caught.value))) == REFUSAL
    assert not a.any()


def test_a_refusal_covers_only_the_calls_that_reach_it():
    @sdfgjit.jit
    def step(a, verbosity):
        if verbosity > 0:
            print(locals())
        return a + 1

    with pytest.warns(sdfgjit.FallbackWarning):
        step(np.ones(2), 1)
    step(np.ones(2), 0)
    step(np.ones(3), 2)
    assert len(step.signatures) == 1


def holds_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    "argument",
    [
        *(np.zeros(17, np.uint8)[1:].view(np.float64), np.ma.ones(2), np.ones(2, ">f8"), np.zeros(2, "O, f8")),
        *([0] * 1000, holds_itself(), {object(): 1}),
    ],
)
def test_unusual_arguments_pass_through_as_objects(argument):
    assert sdfgjit.jit(lambda x: x, strict=True)(argument) is argument


def test_a_bug_is_labelled_as_one(monkeypatch):
    monkeypatch.setattr(CpuBackend, "optimize", lambda *_: 1 / 0)
    with pytest.warns(sdfgjit.FallbackWarning, match=r"test_fallback.py:\d+: a bug in sdfgjit.*ZeroDivisionError"):
        assert sdfgjit.jit(double.py_func)(2) == 4
    with pytest.raises(CompilerBug):
        sdfgjit.jit(double.py_func, strict=True)(2)


def test_a_call_that_is_certain_to_raise_has_no_sdfg():
    with pytest.raises(ValueError, match="call it to see which"):
        sdfgjit.jit(lambda n: np.zeros(n)).to_sdfg(-1)


def test_disabling_runs_python(monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    compiled = sdfgjit.jit(labelled, strict=True)
    assert (compiled(np.zeros(1)), compiled.signatures) == ("1.0", [])


def test_bad_options_are_rejected():
    for options in ({"target": "abacus"}, {"threads": 0}, {"threads": 1.5}):
        with pytest.raises(ValueError, match=r"target|threads"):
            sdfgjit.jit(**options)
    with pytest.raises(TypeError, match="needs a Python function"):
        sdfgjit.jit(np.sin)


def test_it_looks_like_the_function():
    assert (double.__name__, double.__doc__, str(inspect.signature(double))) == ("double", "Twice x.", "(x)")
    assert pickle.loads(pickle.dumps(double)) is double


def test_threads_share_one_compilation():
    compiled = sdfgjit.jit(double.py_func, strict=True)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compiled, range(8))) == list(range(0, 16, 2))
    assert len(compiled.signatures) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compilation_can_compile():
    started = threading.Event()

    def compile_slowly():
        with compiling():
            started.set()
            time.sleep(0.2)

    (thread := threading.Thread(target=compile_slowly)).start()
    started.wait()
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(30)
            status = sdfgjit.jit(double.py_func, strict=True)(0)
        finally:
            os._exit(status)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
