"""The parts of extending the compiler that need the tracer: replacing a function, and expanding a library node.

Library nodes themselves are defined in `ops`.
"""

from sdfgjit.cpu.machine import host
from sdfgjit.ops.native import NativeFunction

__all__ = ["NativeFunction", "vector_bytes"]


def vector_bytes() -> int:
    """The width of this processor's vector registers, for an expansion that tiles for them."""
    return host().vector_bits // 8
