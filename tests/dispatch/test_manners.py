"""A compilation shows its progress, gives way to signals, and holds up no call of compiled code."""

import gc
import io
import signal
import sys
import threading
from types import SimpleNamespace

import pytest

from sdfgjit import progress
from sdfgjit.dispatch.compiling import Busy, compiling, compiling_if_idle

EXPECTED = "sdfgjit is still compiling step: generate, 2 of 5 kernels, "


class Terminal(io.StringIO):
    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def isatty(self):
        return True

    def flush(self):
        if EXPECTED in self.getvalue():
            self.seen.set()


@pytest.fixture
def seen(monkeypatch):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_UPDATES", 0.001)
    return threading.Event()


def compile_until(seen):
    with pytest.raises(KeyboardInterrupt), progress.shown("step"):
        progress.enter_phase("generate")
        progress.count_kernels(2, 5)
        assert seen.wait(60)
        raise KeyboardInterrupt


def test_a_terminal_shows_one_line_of_progress_and_is_left_blank(seen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal(seen))
    compile_until(seen)
    line = ""
    for text in terminal.getvalue().split("\r"):
        line = text + line[len(text) :]
    assert line.isspace() and "\n" not in terminal.getvalue()


def test_a_notebook_shows_one_output_and_is_left_blank(seen, monkeypatch):
    messages = []

    def publish(data, transient, update):
        messages.append((data, transient["display_id"], update))
        if EXPECTED in data.get("text/plain", ""):
            seen.set()

    shell = SimpleNamespace(kernel=object(), display_pub=SimpleNamespace(publish=publish))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    compile_until(seen)
    contents, names, updates = zip(*messages, strict=True)
    assert contents[-1] == {} and len(set(names)) == 1 and not updates[0] and all(updates[1:])


@pytest.mark.parametrize("stream", [io.StringIO(), None, object()], ids=["log", "none", "odd"])
def test_nothing_follows_a_compilation_that_nobody_watches(stream, seen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    with progress.shown("step"):
        assert "sdfgjit progress" not in [thread.name for thread in threading.enumerate()]


def test_a_signal_within_a_finalizer_ends_the_compilation_right_after_it():
    steps = []

    def expire(*_):
        raise TimeoutError

    def step(name):
        steps.append(name)

    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGUSR1)
            step("finalized")

    usual = signal.signal(signal.SIGUSR1, expire)
    try:
        with pytest.raises(TimeoutError), compiling():
            Finalized()
            step("went on")
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert steps == ["finalized"] and sys.getprofile() is None


@pytest.fixture
def other_compilation():
    """Another thread, which is in the compiler until the function that this gives is called."""
    entered, may_leave = threading.Event(), threading.Event()

    def compile_():
        with compiling():
            entered.set()
            may_leave.wait(60)

    def start():
        thread.start()
        entered.wait()
        return lambda: (may_leave.set(), thread.join())

    thread = threading.Thread(target=compile_)
    yield start
    may_leave.set()


def test_optional_work_does_not_wait_for_the_compiler(other_compilation):
    finish = other_compilation()
    with pytest.raises(Busy), compiling_if_idle():
        pass
    finish()
    with compiling_if_idle():
        pass


def test_the_collectors_thresholds_are_put_back():
    usual = gc.get_threshold()
    with compiling(), compiling():
        assert gc.get_threshold()[0] > usual[0]
    assert gc.get_threshold() == usual
