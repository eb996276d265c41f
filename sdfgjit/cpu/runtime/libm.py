"""Addresses in the C math library."""

import ctypes
from functools import cache

# LLVM rewrites calls to functions it knows by name, and their vector variants get lost on the way.
PREFIX = "sdfgjit.libm."


@cache
def _find(library: str | None, name: str) -> int | None:
    try:
        return ctypes.cast(ctypes.CDLL(library)[name], ctypes.c_void_p).value
    except (OSError, AttributeError):
        return None


def address_of(symbol: str) -> int | None:
    """Return the address here of a math function that a program imports, or None if this system lacks it."""
    if symbol.startswith("_ZGV"):
        return _find("libmvec.so.1", symbol)
    if symbol.startswith(PREFIX):
        name = symbol.removeprefix(PREFIX)
        return _find("libm.so.6", name) or _find(None, name)
    return None
