"""The conditions that the compiler runs under: one thread at a time, with room to recurse, and with faults labelled."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sdfgjit.cpu.runtime.stacks import with_stack
from sdfgjit.dispatch.signals import handlers_relayed, stop_if_interrupted
from sdfgjit.errors import CompilerBug, DeviceUnavailable, ExtensionError, UnsupportedError
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.locks import fork_safe_lock

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_SILENT_SECONDS = 3.0
_EXPECTED_ERRORS = UnsupportedError, CertainException, CompilerBug, ExtensionError, DeviceUnavailable, MemoryError
_lock = fork_safe_lock()
# A decorator for whatever recurses over a program. A main thread usually has this much, and then keeps its own stack.
with_compilers_stack = with_stack(4 << 20)


@contextmanager
def compiling() -> Iterator[None]:
    """Hold the compiler's lock, which is reentrant. Any unexpected exception in the block becomes a `CompilerBug`."""
    if sys.is_finalizing():  # Nothing can be imported any more, and a daemon thread may have died with the lock.
        raise CertainException
    with _lock, handlers_relayed(), room_to_recurse():
        try:
            yield
        except Exception as error:
            stop_if_interrupted()  # Native code may have turned the interruption into this error.
            if isinstance(error, _EXPECTED_ERRORS):
                raise
            raise CompilerBug(f"{type(error).__name__}: {error}") from error


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raise Python's recursion limit. All threads share that limit, so they take turns."""
    with _lock:
        raised = sys.getrecursionlimit() + _RECURSION_HEADROOM
        sys.setrecursionlimit(raised)
        try:
            yield
        finally:
            if sys.getrecursionlimit() == raised:  # Otherwise another thread has chosen its own meanwhile.
                sys.setrecursionlimit(raised - _RECURSION_HEADROOM)


@contextmanager
def announced(name: str) -> Iterator[None]:
    """Say on a terminal which function is being compiled, if the block takes long."""
    text = f"sdfgjit is still compiling {name}"
    timer = threading.Timer(_SILENT_SECONDS, print, [text], {"file": sys.stderr, "flush": True})
    timer.daemon = True
    # `sys.stderr` may be None, closed or an object that can only write, and there may be no thread to be had.
    with suppress(AttributeError, OSError, ValueError, RuntimeError):
        if sys.stderr.isatty():
            timer.start()
    try:
        yield
    finally:
        timer.cancel()
