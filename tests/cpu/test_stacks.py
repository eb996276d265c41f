"""Neither a small stack nor a deep recursion is a limit of compiled code."""

import sys

import numpy as np
import pytest
from subprocesses import run_script

import sdfgjit
from sdfgjit.cpu import runtime
from sdfgjit.cpu.runtime.stacks import with_stack

DEPTH = 300_000


@pytest.fixture
def high_limit():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(DEPTH + 1000)
    yield
    sys.setrecursionlimit(limit)


def descend(visits, k, z):
    visits[k] += 1
    if k == 0:
        return z
    return descend(visits, k - 1, z + 1j) * 1.0 + visits[k]


def test_a_deep_recursion_that_writes_does_everything_once(high_limit):
    compiled = sdfgjit.jit(descend, strict=True)
    for _ in range(6):  # The later calls go through a dispatch stub.
        visits = np.zeros(DEPTH + 1, int)
        assert compiled(visits, DEPTH, 0j) == DEPTH + DEPTH * 1j
        assert (visits == 1).all()


def test_an_exception_comes_back_through_every_segment(high_limit):
    def fall(a, k):
        return a[k] if k == 0 else fall(a[1:] if k == 1 else a + 1, k - 1) + a[0]

    compiled = sdfgjit.jit(fall, strict=True)
    assert compiled(np.zeros(2), 50) == fall(np.zeros(2), 50)
    buffers = runtime.live_buffers()
    with pytest.raises(IndexError):
        compiled(np.zeros(1), DEPTH)
    assert runtime.live_buffers() == buffers


def test_python_runs_on_a_segment_and_raises_from_it():
    assert with_stack(64 << 20)(divmod)(7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        with_stack(64 << 20)(divmod)(7, 0)
    with pytest.raises(MemoryError, match="stack"):
        with_stack(1 << 58)(divmod)(7, 2)


@pytest.mark.parametrize("kibibytes", [32, 128] if sys.version_info < (3, 14) else [128])  # 3.14 refuses 32.
def test_a_thread_with_a_small_stack_compiles_and_runs(kibibytes, tmp_path):
    script = f"""
        import sys, threading, numpy as np, sdfgjit

        def recurse(a, n):
            return np.sort(a)[0] if n == 0 else np.sin(recurse(a, n - 1)) + a[n % 5]

        def long_expression(a, n):
            return (a{" * 0.5 + a" * 100}).sum()

        def factorize(a, n):
            return np.linalg.solve(np.eye(n // 3) * a[0], np.ones(n // 3)).sum()

        functions, a, found = (recurse, long_expression, factorize), np.arange(1.0, 6), []

        def work():
            for function in functions:
                compiled = sdfgjit.jit(function, strict=True)
                found.append([compiled(a, 900) for _ in range(6)])
            found.append("vector" in str(sdfgjit.jit(long_expression).explain(a, 900)))

        threading.stack_size({kibibytes} << 10)
        (thread := threading.Thread(target=work)).start()
        thread.join()
        print(found.pop(), np.allclose(found, [[function(a, 900)] for function in functions]))
    """
    assert run_script(tmp_path, script) == "True True"
