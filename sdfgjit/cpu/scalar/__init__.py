"""Lowering of scalar operations to LLVM IR that has NumPy's values, never traps, and vectorizes."""

from sdfgjit.cpu.scalar.lowering import ScalarLowering
from sdfgjit.cpu.scalar.types import NoVectorForm, Value, in_lanes, literal, memory_type, register_type, vector_type

__all__ = [
    "NoVectorForm",
    "ScalarLowering",
    "Value",
    "in_lanes",
    "literal",
    "memory_type",
    "register_type",
    "vector_type",
]
