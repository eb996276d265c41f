"""Carries the exception of a signal's handler out of a compilation, whatever its class.

Raised as it is, a `TimeoutError` or a `ValueError` would be taken for a fault of the compiler or of the traced program,
and one that lands in a finalizer would be lost. So it is kept aside, and the compilation is ended by `_Abort`.
"""

import ctypes
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import walk_stack
from types import FrameType
from typing import Any

from sdfgjit.cpu.runtime.capi import python_function

Handler = Callable[[int, FrameType | None], Any]

# An exception in the middle of these leaves a lock taken or a module half made.
_NEVER_WITHIN = "importlib", "_frozen_importlib", "llvmlite", "sdfgjit.progress"
# In these it is ignored, or skips the cleanup of a `with` statement.
_NEVER_IN = "weakref", "_weakrefset", "sdfgjit.dispatch.compiling", __name__
_CONTEXT_METHODS = "__enter__", "__exit__"
_SIGACTION_BYTES = 256  # More than the structure has on any platform.
_sigaction = python_function("sigaction", ctypes.c_int, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)


class _Abort(BaseException):
    """Unwinds the compiler, past every `except Exception`."""


@dataclass
class _Compilation:
    """The compilation that the main thread is in, and the exception that is to end it."""

    callers: set[FrameType]  # The frames that were there before it.
    exception: BaseException | None = None


_current: _Compilation | None = None


@contextmanager
def handlers_relayed() -> Iterator[None]:
    """Run a block in which signal handlers run as promptly as ever, and end it with the exception that one raises."""
    global _current
    if _current or threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    relays = [_Relay(number, handler) for number, handler in handlers.items() if callable(handler)]
    _current = compilation = _Compilation({frame for frame, _ in walk_stack(inspect.currentframe())})
    try:
        for relay in relays:
            _replace(relay.number, relay.handler, relay)
        yield
    except BaseException:
        if compilation.exception is None:
            raise
    finally:
        _current = None
        if isinstance(sys.getprofile(), _DelayedAbort):
            sys.setprofile(None)
        compilation.callers.clear()
        for relay in relays:
            _replace(relay.number, relay, relay.handler)
    if compilation.exception is not None:
        raise compilation.exception from compilation.exception.__cause__


def stop_if_interrupted() -> None:
    """End the compilation here if a handler has raised where it could not be ended."""
    if _current and _current.exception is not None and threading.current_thread() is threading.main_thread():
        raise _Abort


@dataclass(frozen=True, eq=False)
class _Relay:
    """Stands in for a signal's handler during a compilation, and keeps its exception aside."""

    number: int
    handler: Handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as exception:
            if (compilation := _current) is None:
                raise
            if not isinstance(exception, _Abort):  # That of another signal, which arrived during this handler.
                compilation.exception = exception
            if frame and not (obstacle := _obstacle(frame, compilation)):
                raise _Abort from None
            if frame and sys.getprofile() is None:
                sys.setprofile(_DelayedAbort(compilation, obstacle))


@dataclass
class _DelayedAbort:
    """A profile function that ends the compilation at the first safe call after the obstacle has returned."""

    compilation: _Compilation
    obstacle: FrameType | None

    def __call__(self, frame: FrameType, event: str, _: object) -> None:
        if self.obstacle:
            if event == "return" and frame is self.obstacle:
                self.obstacle = None
        elif event == "call":
            # Raised where a generator is resumed, it would skip that generator's cleanup.
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
            self.obstacle = _obstacle(frame, self.compilation) or (frame if is_generator else None)
            if not self.obstacle:
                raise _Abort


def _obstacle(innermost: FrameType, compilation: _Compilation) -> FrameType | None:
    """Return the outermost frame that makes it unsafe to raise in `innermost`, or None if that is safe."""
    own = (frame for frame, _ in walk_stack(innermost) if frame not in compilation.callers)
    if found := [each for each in own if each.f_code.co_name == "__del__" or _is_within(_module(each))]:
        return found[-1]
    return innermost if _module(innermost) in _NEVER_IN or innermost.f_code.co_name in _CONTEXT_METHODS else None


def _is_within(module: str) -> bool:
    return module in _NEVER_WITHIN or module.partition(".")[0] in _NEVER_WITHIN


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _replace(number: int, old: Handler, new: Handler) -> None:
    """Change Python's handler for a signal, unless a handler has just done so. The system's own action stays."""
    if signal.getsignal(number) is old:
        action = ctypes.create_string_buffer(_SIGACTION_BYTES)
        _sigaction(number, None, action)
        signal.signal(number, new)
        _sigaction(number, action, None)
