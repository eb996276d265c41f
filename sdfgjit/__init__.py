"""A just-in-time compiler for unmodified NumPy code."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from sdfgjit.dispatch.decorator import jit, njit
from sdfgjit.errors import FallbackWarning, UnsupportedError
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.markers import prange

__all__ = ["SDFG", "FallbackWarning", "UnsupportedError", "jit", "njit", "prange"]

if not _TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

    def __getattr__(name: str) -> object:
        raise AttributeError(
            f"module 'sdfgjit' has no attribute {name!r}; of Numba's names it has jit, njit and prange, "
            "and the others are imported from numba"
        )
