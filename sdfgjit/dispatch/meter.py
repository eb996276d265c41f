"""Counts a function's calls and the time in its programs, in memory that Python and the dispatch stubs both update."""

import ctypes


class Meter(ctypes.Structure):
    """The counters of one function. They are only changed under the GIL."""

    _fields_ = (
        ("calls", ctypes.c_int64),
        # The time inside compiled programs, with their callbacks.
        ("nanoseconds", ctypes.c_int64),
        # A stub times a call only if `calls` has none of these bits, since reading the clock would slow a short one.
        ("untimed_bits", ctypes.c_int64),
    )
