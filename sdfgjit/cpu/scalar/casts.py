"""Conversions between bool, integer and real dtypes."""

from sdfgjit.cpu.scalar.register import Register, select
from sdfgjit.cpu.scalar.types import INT32
from sdfgjit.ir.data import DType


def cast(x: Register, dtype: DType) -> Register:
    """The value in another dtype, as NumPy's `astype` gives it on x86-64."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "b":
        return x.differs(0)
    narrows = dtype.itemsize < x.dtype.itemsize
    if x.dtype.kind == "f":
        return x.convert("fptrunc" if narrows else "fpext", dtype) if dtype.kind == "f" else _truncate(x, dtype)
    signed = x.dtype.kind == "i"
    if dtype.kind == "f":
        return x.convert("sitofp" if signed else "uitofp", dtype)
    return x.convert("trunc" if narrows else "sext" if signed else "zext", dtype)


def _truncate(x: Register, dtype: DType) -> Register:
    """A float as an integer. Out of range, LLVM's conversion is poison; this gives what x86-64 does."""
    if dtype.itemsize < 4:
        return cast(_truncate(x, INT32), dtype)
    half = 1 << (8 * dtype.itemsize - 1)

    def signed(value: Register) -> Register:
        return select(abs(value) < half, value.convert("fptosi", dtype), half)

    if dtype.kind == "i":
        return signed(x)
    upper = x >= half
    low_bits = signed(x.unless(upper, x - half))
    return low_bits.unless(upper, low_bits ^ half)
