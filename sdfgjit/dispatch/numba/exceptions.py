"""Carries an exception through Numba's code, which can raise only a class that it knew when it was compiled."""

import sys
import threading

# Not a `threading.local`: on Numba's worker threads, that forgets whenever the GIL is released.
_held: dict[int, BaseException] = {}


class Held(Exception):
    """A class that, when it is called, raises the exception that the thread is holding."""

    def __new__(cls) -> "Held":
        error = _held.pop(threading.get_ident(), None) or RuntimeError("a call from Numba to sdfgjit failed")
        if sys._getframe().f_back is None:
            # No Python code called this thread, so it is a worker of a parallel loop, whose exceptions Numba drops.
            threading.excepthook(threading.ExceptHookArgs([type(error), error, error.__traceback__, None]))
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame.


def hold(error: BaseException) -> None:
    """Keep an exception for this thread's next `Held`."""
    _held[threading.get_ident()] = error
