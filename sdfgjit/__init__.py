"""A just-in-time compiler for unmodified NumPy code."""

from sdfgjit.dispatch.decorator import jit, njit
from sdfgjit.errors import FallbackWarning, UnsupportedError
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.markers import prange

__all__ = ["SDFG", "FallbackWarning", "UnsupportedError", "jit", "njit", "prange"]
