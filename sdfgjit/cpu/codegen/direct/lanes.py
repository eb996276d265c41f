"""The instructions that move numbers into, out of and among the lanes of vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from llvmlite.binding import llvm_version_info

from sdfgjit.cpu.scalar import Value, in_lanes, memory_type, register_type, vector_type
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import INT64


@dataclass(frozen=True)
class Lanes:
    """Writes instructions on vectors of `count` lanes. A complex vector is one of real and one of imaginary parts."""

    out: FunctionWriter
    count: int

    def type(self, dtype: DType) -> str:
        """The type of one part."""
        return vector_type(register_type(dtype), self.count)

    def typed(self, value: Value) -> list[str]:
        """Each part, after its type."""
        return [f"{self.type(value.dtype)} {in_lanes(part, value.dtype, self.count)}" for part in value.parts]

    def numbers(self) -> Value:
        """The vector in which each lane has its own number."""
        listed = ", ".join(f"i64 {lane}" for lane in range(self.count))
        return Value(INT64, (self.out.value(f"add {self.type(INT64)} <{listed}>, zeroinitializer"),))

    def broadcast(self, number: Value) -> Value:
        """The vector with a number in every lane."""
        if self.count == 1:
            return number

        def spread(part: str) -> str:
            type_ = self.type(number.dtype)
            first = self.out.value(f"insertelement {type_} poison, {register_type(number.dtype)} {part}, i64 0")
            return self._shuffle(f"{type_} {first}", [0] * self.count)

        return Value(number.dtype, tuple(spread(part) if part[0] == "%" else part for part in number.parts))

    def gathered(self, numbers: Sequence[Value]) -> Value:
        """The vector with each number in its lane."""
        dtype, parts = numbers[0].dtype, ["poison"] * len(numbers[0].parts)
        for lane, number in enumerate(numbers):
            for k, part in enumerate(number.parts):
                operands = f"{self.type(dtype)} {parts[k]}, {register_type(dtype)} {part}"
                parts[k] = self.out.value(f"insertelement {operands}, i64 {lane}")
        return Value(dtype, tuple(parts))

    def extract(self, vector: Value, lane: int) -> Value:
        """The number in one lane."""
        if self.count == 1:
            return vector
        return Value(vector.dtype, tuple(self.out.value(f"extractelement {x}, i64 {lane}") for x in self.typed(vector)))

    def picked(self, vector: Value, lanes: Sequence[int]) -> Value:
        """The vector of some lanes of another, or the number if it is only one."""
        if len(lanes) == 1:
            return self.extract(vector, lanes[0])
        return Value(vector.dtype, tuple(self._shuffle(part, lanes) for part in self.typed(vector)))

    def between(self, low: Value, high: Value, span: int, distance: int) -> Value:
        """The real elements that start `distance` after those of `low`, given those that start `span` after them."""
        positions = range(distance, distance + self.count)
        lanes = (position if position < self.count else self.count + position - span for position in positions)
        return Value(low.dtype, (self._shuffle(self.typed(low)[0], lanes, self.typed(high)[0]),))

    def reversed(self, vector: Value) -> Value:
        return self.picked(vector, range(self.count)[::-1])

    def load(self, pointer: str, dtype: DType, mask: Value | None, metadata: str) -> Value:
        """Adjacent elements. Lanes that a mask leaves out are not read, and get zero."""
        type_ = self._in_memory(dtype)
        if mask:
            operands = f"{_unaligned(pointer)}, {self.typed(mask)[0]}, {type_} zeroinitializer"
            loaded = self.out.value(f"call {type_} @llvm.masked.load({operands}){metadata}")
        else:
            loaded = self.out.value(f"load {type_}, ptr {pointer}, align 1{metadata}")
        if dtype.kind == "c":
            return Value(dtype, tuple(self._shuffle(f"{type_} {loaded}", range(k, 2 * self.count, 2)) for k in (0, 1)))
        if dtype.kind == "b":
            loaded = self.out.value(f"icmp ne {type_} {loaded}, zeroinitializer")
        return Value(dtype, (loaded,))

    def store(self, pointer: str, vector: Value, mask: Value | None, metadata: str) -> None:
        """Store adjacent elements, or those of them that a mask has."""
        type_, (stored, *imaginary) = self._in_memory(vector.dtype), self.typed(vector)
        if imaginary:
            order = (lane + self.count * part for lane in range(self.count) for part in (0, 1))
            stored = f"{type_} {self._shuffle(stored, order, *imaginary)}"
        elif vector.dtype.kind == "b":
            stored = f"{type_} {self.out.value(f'zext {stored} to {type_}')}"
        if mask:
            operands = f"{stored}, {_unaligned(pointer)}, {self.typed(mask)[0]}"
            self.out.do(f"call void @llvm.masked.store({operands}){metadata}")
        else:
            self.out.do(f"store {stored}, ptr {pointer}, align 1{metadata}")

    def _in_memory(self, dtype: DType) -> str:
        return vector_type(memory_type(dtype), self.count * (2 if dtype.kind == "c" else 1))

    def _shuffle(self, first: str, lanes: Iterable[int], second: str = "") -> str:
        """Pick lanes of one typed vector, or of two."""
        listed = [f"i32 {lane}" for lane in lanes]
        second = second or first[: first.index(">") + 1] + " poison"
        return self.out.value(f"shufflevector {first}, {second}, <{len(listed)} x i32> <{', '.join(listed)}>")


def _unaligned(pointer: str) -> str:
    """The address and the alignment of a masked load or store. Before LLVM 22, they were two operands."""
    return f"ptr align 1 {pointer}" if llvm_version_info >= (22,) else f"ptr {pointer}, i32 1"
