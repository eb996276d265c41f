"""A compilation in a process that gets signals, forks, exits or lacks what a desktop has."""

import ctypes
import io
import os
import pwd
import signal
import sys

import numpy as np
import pytest
from subprocesses import run_script

import sdfgjit
from sdfgjit.cpu.runtime import blas
from sdfgjit.frontend.core.builder import Builder


def doubled(a):
    return (a * 2).sum()


@pytest.fixture
def raising():
    """Installs a handler of SIGUSR1 that raises the given exception."""
    previous = signal.getsignal(signal.SIGUSR1)

    def install(exception):
        def handler(number, frame):
            raise exception

        signal.signal(signal.SIGUSR1, handler)
        return handler

    yield install
    signal.signal(signal.SIGUSR1, previous)


def plainly(builder):
    signal.raise_signal(signal.SIGUSR1)


def on_the_programs_behalf(builder):
    with builder.running_python():
        plainly(builder)


def in_a_finalizer(builder):
    class Dying:
        def __del__(self):
            plainly(builder)

    Dying()


def where_all_is_caught(builder):
    try:
        plainly(builder)
    except BaseException:
        return


def where_it_is_translated(builder):
    try:
        plainly(builder)
    except BaseException:
        raise TypeError("an argument is wrong") from None


@pytest.mark.filterwarnings("error", "ignore::RuntimeWarning")  # With the first alone, calls are left to Python.
@pytest.mark.parametrize("kind", [TimeoutError, ValueError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "arrive", [plainly, on_the_programs_behalf, in_a_finalizer, where_all_is_caught, where_it_is_translated]
)
def test_a_handlers_exception_ends_a_compilation_and_the_next_call_compiles(arrive, kind, raising, monkeypatch):
    compiled, handler, limit = sdfgjit.jit(doubled), raising(exception := kind("deadline")), sys.getrecursionlimit()
    emit = Builder.emit
    with monkeypatch.context() as patch:
        patch.setattr(Builder, "emit", lambda self, *parts: (arrive(self), emit(self, *parts)))
        with pytest.raises(kind) as caught:
            compiled(np.ones(9))
    assert caught.value is exception
    assert signal.getsignal(signal.SIGUSR1) is handler and sys.getrecursionlimit() == limit
    assert compiled(np.ones(9)) == 18 and len(compiled.signatures) == 1


def test_a_handler_runs_during_a_compilation_and_may_replace_itself(raising):
    def once(number, frame):
        signal.signal(number, signal.SIG_IGN)

    def transform(sdfg):
        signal.raise_signal(signal.SIGUSR1)
        assert signal.getsignal(signal.SIGUSR1) == signal.SIG_IGN
        return sdfg

    signal.signal(signal.SIGUSR1, once)
    assert sdfgjit.jit(doubled, transform=transform)(np.ones(9)) == 18
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_IGN


BACKGROUND = """
    import atexit, os, sys, threading
    finishing = []
    atexit.register(lambda: [each.join() for each in finishing])
    import numpy as np, sdfgjit
    from sdfgjit.cpu import loader

    def chain(a):
        for k in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12):
            a[1:] = np.exp(a[:-1] / a.sum()) * k
        return a

    def announcing(function):
        return lambda *arguments: (reached.set(), function(*arguments))[1]

    reached, compiled = threading.Event(), sdfgjit.jit(chain, strict=True)
    thread = threading.Thread(target=compiled, args=(np.ones(99),), daemon=True)
"""


@pytest.mark.parametrize("step", ["optimize", "emit_object"])
@pytest.mark.parametrize("is_joined_at_exit", [False, True])
def test_the_process_may_exit_during_a_compilation(step, is_joined_at_exit, tmp_path):
    script = f"""
    loader.{step} = announcing(loader.{step})
    finishing += [thread] * {is_joined_at_exit}
    thread.start()
    print(reached.wait())
    """
    assert run_script(tmp_path, BACKGROUND + script) == "True"


def test_the_process_may_fork_during_its_first_compilation(tmp_path):
    script = """
    loader.emit_unoptimized = announcing(loader.emit_unoptimized)
    thread.start()
    reached.wait()
    if not (child := os.fork()):
        os._exit(int(sdfgjit.jit(lambda a: a.sum(), strict=True)(np.ones(7))))
    thread.join()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), len(compiled.signatures))
    """
    assert run_script(tmp_path, BACKGROUND + script) == "7 1"


def test_threads_still_compile_once_the_exit_handlers_are_dropped(tmp_path):
    """Newer Pythons do that in each child of `multiprocessing`."""
    script = """
    atexit._clear()
    thread.start()
    thread.join(200)
    print(len(compiled.signatures))
    """
    assert run_script(tmp_path, BACKGROUND + script) == "1"


class ToLogger:
    def write(self, text):
        return len(text)


def closed():
    (stream := io.StringIO()).close()
    return stream


@pytest.mark.parametrize("stream", [ToLogger(), closed(), None])
def test_it_compiles_whatever_stderr_is(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    assert sdfgjit.jit(doubled, strict=True)(np.ones(9)) == 18


@pytest.mark.parametrize("setting", ["", "~/cache"])
def test_without_a_home_folder_it_compiles_and_leaves_no_files(setting, monkeypatch, tmp_path):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setenv("SDFGJIT_CACHE_DIR", setting)
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    assert sdfgjit.jit(doubled, strict=True)(np.ones(9)) == 18
    assert os.listdir(tmp_path) == []


def test_a_free_threaded_python_runs_the_function_itself(monkeypatch):
    monkeypatch.setattr(sys, "abiflags", "t")
    with pytest.warns(sdfgjit.FallbackWarning, match="free-threaded"):
        assert sdfgjit.jit(doubled)(np.ones(9)) == 18


def test_a_blas_with_wide_integers_is_left_to_python(monkeypatch):
    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(kind) for kind in (ctypes.c_int64, ctypes.c_double, ctypes.c_double)])
    def wide_dscal(length, factor, x):
        for k in range(length[0]):
            x[k] *= factor[0]

    monkeypatch.setattr(blas, "_address", lambda name: ctypes.cast(wide_dscal, ctypes.c_void_p).value)
    for name in "routine_address", "_takes_wide_integers":
        monkeypatch.setattr(blas, name, getattr(blas, name).__wrapped__)
    monkeypatch.setattr("sdfgjit.cpu.tiers.table.routine_address", blas.routine_address)
    with pytest.warns(sdfgjit.FallbackWarning, match="64-bit integers"):
        assert (sdfgjit.jit(lambda a: a @ (a + 1))(np.ones((40, 40))) == 80).all()
