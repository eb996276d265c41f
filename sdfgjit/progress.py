"""Shows how far a long compilation has got, on a terminal or in a notebook. Logs and pipes get nothing."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TextIO

_SILENT_SECONDS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.2
_USUAL_COLUMNS = 80
# `sys.stderr` may be None, closed or an object that can only write, and there may be no thread to be had.
_HARMLESS = AttributeError, OSError, ValueError, RuntimeError


@dataclass
class _Progress:
    """Where a compilation is."""

    name: str
    start: float
    phase: str = ""
    kernels: str = ""

    def __str__(self) -> str:
        parts = self.phase, self.kernels, f"{time.monotonic() - self.start:.0f} s"
        return f"sdfgjit is still compiling {self.name}: {', '.join(filter(None, parts))}"


# One will do, since the compiler's lock lets one thread compile at a time.
_current: _Progress | None = None


def enter_phase(name: str) -> None:
    """Note that the compilation has reached a phase."""
    if progress := _current:
        progress.phase, progress.kernels = name, ""


def count_kernels(done: int, total: int) -> None:
    """Note how many of the program's kernels have been compiled. Any thread may call this."""
    if progress := _current:
        progress.kernels = f"{done} of {total} kernels"


@contextmanager
def shown(name: str) -> Iterator[None]:
    """A block that compiles a function. If it takes long, a line shows its progress until it ends."""
    global _current
    if _current or not (show := _display()):
        yield
        return
    progress, ended = _Progress(name, time.monotonic()), threading.Event()
    thread = threading.Thread(target=_follow, args=(progress, show, ended), name="sdfgjit progress", daemon=True)
    try:
        _current = progress
        with suppress(*_HARMLESS):
            thread.start()
        yield
    finally:
        _current = None
        ended.set()
        with suppress(*_HARMLESS):
            thread.join()  # The line must be gone before the program prints anything.


def _follow(progress: _Progress, show: Callable[[str], None], ended: threading.Event) -> None:
    """Show the progress from the time that the compilation counts as long, and erase it at the end."""
    if ended.wait(_SILENT_SECONDS):
        return
    with suppress(*_HARMLESS):
        show(str(progress))
        while not ended.wait(_SECONDS_BETWEEN_UPDATES):
            show(str(progress))
        show("")


def _display() -> Callable[[str], None] | None:
    """Return a function that shows a text in place of the last one, or None if nobody is watching."""
    with suppress(*_HARMLESS):
        if sys.stderr.isatty():
            return _TerminalLine(sys.stderr)
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return _NotebookLine(shell) if hasattr(shell, "kernel") else None


@dataclass
class _TerminalLine:
    """The line of a terminal that the cursor is on. It needs no escape sequences, which some terminals lack."""

    stream: TextIO
    length: int = 0

    def __call__(self, text: str) -> None:
        columns = _USUAL_COLUMNS
        with suppress(*_HARMLESS):
            columns = os.get_terminal_size(self.stream.fileno()).columns or columns
        text = text[: columns - 1]  # A line that has wrapped cannot be overwritten.
        self.stream.write(f"\r{text:{self.length}}\r")
        self.stream.flush()
        self.length = len(text)


@dataclass
class _NotebookLine:
    """An output of the running cell, which is updated in place."""

    shell: Any
    display_id: str | None = None

    def __call__(self, text: str) -> None:
        is_update, self.display_id = bool(self.display_id), self.display_id or os.urandom(16).hex()
        data = {"text/plain": text} if text else {}
        self.shell.display_pub.publish(data, transient={"display_id": self.display_id}, update=is_update)
