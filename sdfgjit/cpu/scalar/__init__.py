"""Lowering of scalar operations to LLVM IR that has NumPy's values, never traps, and vectorizes."""

from sdfgjit.cpu.scalar.lowering import ScalarLowering
from sdfgjit.cpu.scalar.types import Value, literal, memory_type, register_type

__all__ = ["ScalarLowering", "Value", "literal", "memory_type", "register_type"]
