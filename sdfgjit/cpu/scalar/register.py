"""LLVM operands with Python's operators, so that a formula reads as one and emits itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sdfgjit.cpu.scalar.types import BOOL, NoVectorForm, in_lanes, literal, literal_number, register_type, vector_type
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import DType

Operand: TypeAlias = "Register | float"


@dataclass(eq=False, slots=True)
class Register:
    """A bool, integer or real operand. Each operator is one instruction, with LLVM's meaning rather than NumPy's.

    A Python number takes the dtype of the register it meets. Floating-point arithmetic carries the `flags` of the
    register on its left, and so does its result. With several `lanes` it is a vector.
    """

    out: FunctionWriter
    dtype: DType
    text: str
    flags: str = ""
    lanes: int = 1

    @property
    def type(self) -> str:
        return vector_type(register_type(self.dtype), self.lanes)

    @property
    def operand(self) -> str:
        return in_lanes(self.text, self.dtype, self.lanes)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.operand}"

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def known(self) -> float | None:
        """The value, if this is a literal."""
        return literal_number(self.text, self.dtype)

    def like(self, operand: Operand) -> Register:
        """The operand as a register: a Python number takes this one's dtype and flags."""
        if isinstance(operand, Register):
            return operand
        return Register(self.out, self.dtype, literal(operand, self.dtype).parts[0], self.flags, self.lanes)

    def emit(self, instruction: str, dtype: DType | None = None) -> Register:
        """The result of an instruction, by default of this dtype."""
        result = self.out.value(instruction)
        return Register(self.out, self.dtype if dtype is None else dtype, result, self.flags, self.lanes)

    def require_one_lane(self) -> None:
        """Raise `NoVectorForm` if this is a vector."""
        if self.lanes > 1:
            raise NoVectorForm

    def binary(self, opcode: str, other: Operand) -> Register:
        return self.emit(f"{opcode} {self.typed}, {self.like(other).operand}")

    def call(self, function: str, *others: Operand, flags: str = "") -> Register:
        """Call a function whose arguments and result all have this type."""
        arguments = ", ".join(self.like(operand).typed for operand in (self, *others))
        return self.emit(f"call {flags} {self.type} @{function}({arguments})")

    def intrinsic(self, name: str, *others: Operand, flags: str = "") -> Register:
        """Call one of LLVM's intrinsics.

        The parser declares them itself, which avoids clashes with other declarations.
        """
        suffix = f"{f'v{self.lanes}' if self.lanes > 1 else ''}{'f' if self.dtype.kind == 'f' else 'i'}{self.width}"
        return self.call(f"llvm.{name}.{suffix}", *others, flags=flags)

    def convert(self, opcode: str, dtype: DType) -> Register:
        """The result of a conversion instruction, or the same register if LLVM has one type for both dtypes."""
        if register_type(dtype) == register_type(self.dtype):
            return Register(self.out, dtype, self.text, lanes=self.lanes)
        return self.emit(f"{opcode} {self.typed} to {vector_type(register_type(dtype), self.lanes)}", dtype)

    def view(self, kind: str) -> Register:
        """The same bits as another kind of number: "i", "u" or "f"."""
        return self.convert("bitcast", np.dtype(f"{kind}{self.dtype.itemsize}"))

    def _arithmetic(self, opcode: str, other: Operand) -> Register:
        return self.binary(f"f{opcode} {self.flags}" if self.dtype.kind == "f" else opcode, other)

    def __add__(self, other: Operand) -> Register:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Register:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Register:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Register:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Register:
        return self._arithmetic("div", other)

    def __rtruediv__(self, other: float) -> Register:
        return self.like(other) / self

    def __neg__(self) -> Register:
        return self.emit(f"fneg {self.typed}") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    def __and__(self, other: Operand) -> Register:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Register:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Register:
        return self.binary("xor", other)

    def __invert__(self) -> Register:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Register:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Register:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def compare(self, relation: str, other: Operand) -> Register:
        """The bool of a relation: lt, le, gt, ge, eq or ne. Only the last holds for NaN."""
        if self.dtype.kind == "f":
            opcode = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            opcode = f"icmp {relation}"
        else:
            opcode = f"icmp {'s' if self.dtype.kind == 'i' else 'u'}{relation}"
        return self.emit(f"{opcode} {self.typed}, {self.like(other).operand}", BOOL)

    def __lt__(self, other: Operand) -> Register:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Register:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Register:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Register:
        return self.compare("ge", other)

    def equals(self, other: Operand) -> Register:
        return self.compare("eq", other)

    def differs(self, other: Operand) -> Register:
        return self.compare("ne", other)

    def is_nan(self) -> Register:
        return self.differs(self)

    def is_infinite(self) -> Register:
        return abs(self).equals(math.inf)

    def is_finite(self) -> Register:
        return abs(self) < math.inf

    def unless(self, condition: Register, replacement: Operand) -> Register:
        """This value, or `replacement` where the condition holds. The one not taken may be poison."""
        # Without the mark, x86 turns a select on a loop's critical path back into a branch on the data.
        operands = f"{condition.typed}, {self.like(replacement).typed}, {self.typed}"
        return self.emit(f"select {operands}, !unpredictable !{{}}")

    def clamp(self, low: float, high: float) -> Register:
        """The value, brought within two bounds. NaN passes through."""
        raised = self.unless(self < low, low)
        return raised.unless(raised > high, high)

    def multiply_add(self, factor: Operand, addend: Operand) -> Register:
        """`self * factor + addend`, fused where the machine can."""
        return self.intrinsic("fmuladd", factor, addend)


def select(condition: Register, chosen: Register, otherwise: Operand) -> Register:
    return chosen.like(otherwise).unless(condition, chosen)
