"""The runtime's estimates of how often each callback has run, and for how long. sampling.ll keeps them."""

import ctypes

from sdfgjit.cpu.runtime import native

_TALLIES = 4096


class Tally(ctypes.Structure):
    """The type %Tally of sampling.ll."""

    _fields_ = (("calls", ctypes.c_int64), ("nanoseconds", ctypes.c_int64), ("untimed", ctypes.c_int64))


def tally_of(function: object) -> Tally:
    """Return the live counters of a callback's function. Other functions may share them, or have used them before."""
    position = (id(function) >> 4) % _TALLIES
    return Tally.from_address(native.address("sdfgjit_tallies") + position * ctypes.sizeof(Tally))
