"""The conditions that the compiler runs under: one thread at a time, with room to recurse, and with faults labelled."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from sdfgjit.cpu import llvm_calls
from sdfgjit.cpu.runtime.stacks import with_stack
from sdfgjit.dispatch.signals import handlers_relayed, stop_if_interrupted
from sdfgjit.errors import CompilerBug, DeviceUnavailable, ExtensionError, UnsupportedError
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.locks import fork_safe_lock

# The tracer recurses over expressions, several Python frames for each level.
_RECURSION_HEADROOM = 20_000
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_EXPECTED_ERRORS = UnsupportedError, CertainException, CompilerBug, ExtensionError, DeviceUnavailable, MemoryError
_lock = fork_safe_lock()
# Held, under the lock above, by the outermost of nested compilations.
_outermost = threading.Lock()
# A main thread usually has this much, and then keeps its own stack.
_STACK_BYTES = 4 << 20
_FRAME_WORDS = 1 << 17
P = ParamSpec("P")
R = TypeVar("R")


def _call(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    return function(*args, **kwargs)


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses into it. A huge frame gets a
# chunk of twice its size, whose other half then holds all the frames of a deep recursion.
_call.__code__ = _call.__code__.replace(co_stacksize=_FRAME_WORDS)


def with_compilers_stack(function: Callable[P, R]) -> Callable[P, R]:
    """A decorator for whatever recurses over a program."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return _call(function, *args, **kwargs)

    return with_stack(_STACK_BYTES)(wrapper)


class Busy(Exception):
    """Another thread is compiling."""


@contextmanager
def compiling() -> Iterator[None]:
    """Hold the compiler's lock, which is reentrant. Any unexpected exception in the block becomes a `CompilerBug`."""
    if sys.is_finalizing():  # Nothing can be imported any more, and a daemon thread may have died with the lock.
        raise CertainException
    with _lock, handlers_relayed(), room_to_recurse(), _collecting_rarely():
        try:
            yield
        except Exception as error:
            stop_if_interrupted()  # Native code may have turned the interruption into this error.
            if isinstance(error, _EXPECTED_ERRORS):
                raise
            raise CompilerBug(f"{type(error).__name__}: {error}") from error


@contextmanager
def compiling_if_idle() -> Iterator[None]:
    """Like `compiling`, for work that a call can do without. Raises `Busy` rather than wait for another thread."""
    with ExitStack() as held:
        for lock in (_lock, llvm_calls.LOCK):
            if not lock.acquire(blocking=False):
                raise Busy
            held.callback(lock.release)
        with compiling():
            yield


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
def _collecting_rarely() -> Iterator[None]:
    """Make the garbage collector wait for the end. The compiler's objects would set off passes over the user's.

    The compiler's garbage goes at the end. Through tracebacks it may hold the arguments, which have to die in time.
    """
    if not _outermost.acquire(blocking=False):
        yield
        return
    usual, older = gc.get_threshold(), gc.get_count()[1:]
    raised = usual[0] and max(usual[0], _OBJECTS_BETWEEN_COLLECTIONS)  # Zero switches it off.
    gc.set_threshold(raised)
    try:
        yield
        gc.collect(0 if gc.get_count()[1:] == older else 1)
    finally:
        _outermost.release()
        if gc.get_threshold()[0] == raised:  # Otherwise another thread has chosen its own meanwhile.
            gc.set_threshold(usual[0])
