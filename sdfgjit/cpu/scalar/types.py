"""How NumPy's dtypes and constants are spelled in LLVM IR."""

import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.ir.data import DType

BOOL, INT32, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("bool", "int32", "float32", "float64"))


class Value(NamedTuple):
    """A scalar as LLVM operands: one, or the real and the imaginary part."""

    dtype: DType
    parts: tuple[str, ...]


class NoVectorForm(Exception):
    """An operation has been asked for on vectors, but is lowered only for single numbers."""


def part_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts, or a real dtype itself."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@cache
def memory_type(dtype: DType) -> str:
    """The type of one part in memory."""
    if dtype.kind in "biu":
        return f"i{8 * dtype.itemsize}"
    return {"f": "float", "F": "float", "d": "double", "D": "double"}[dtype.char]


@cache
def register_type(dtype: DType) -> str:
    """The type of one part in a register."""
    return "i1" if dtype.kind == "b" else memory_type(dtype)


def vector_type(type_: str, lanes: int) -> str:
    """The type of a vector of a type, or with one lane the type itself."""
    return type_ if lanes == 1 else f"<{lanes} x {type_}>"


def in_lanes(operand: str, dtype: DType, lanes: int) -> str:
    """One part as an operand of a vector instruction. A literal stands for itself in every lane."""
    return operand if lanes == 1 or operand[0] == "%" else f"splat ({register_type(dtype)} {operand})"


def literal(value: Any, dtype: DType) -> Value:
    """A constant as LLVM operands."""
    if dtype.kind == "b":
        return Value(dtype, ("true" if value else "false",))
    if dtype.kind in "iu":
        half = 1 << (8 * dtype.itemsize - 1)
        return Value(dtype, (str((int(value) + half) % (2 * half) - half),))
    if dtype.char == "d" and isinstance(value, float):
        return Value(dtype, (f"0x{struct.pack('>d', value).hex().upper()}",))
    parts = np.array(value, dtype, ndmin=1).view(part_dtype(dtype))
    return Value(dtype, tuple(f"0x{_double_bits(part):016X}" for part in parts))


def literal_number(operand: str, dtype: DType) -> float | None:
    """The number that `literal` spelled as this part, or None for any other operand."""
    if dtype.kind == "f" and operand.startswith("0x"):
        return float(struct.unpack(">d", int(operand, 16).to_bytes(8, "big"))[0])
    if dtype.kind in "iu" and operand.removeprefix("-").isdigit():
        return int(operand) % (1 << 8 * dtype.itemsize) if dtype.kind == "u" else int(operand)
    return None


def _double_bits(number: np.floating[Any]) -> int:
    """The bits of the double that equals the number, which is how LLVM spells a float too."""
    if number.dtype == FLOAT32 and np.isnan(number):
        bits = int(number.view(np.uint32))  # Widening in hardware would quiet a signalling NaN.
        return (bits >> 31) << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    return int(np.float64(number).view(np.uint64))
