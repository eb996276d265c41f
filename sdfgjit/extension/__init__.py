"""Teaching the compiler new operations: replacements for functions, and library nodes."""

from sdfgjit.cpu.machine import host

__all__ = ["vector_bytes"]


def vector_bytes() -> int:
    """The width of this processor's vector registers, for an expansion that tiles for them."""
    return host().vector_bits // 8
