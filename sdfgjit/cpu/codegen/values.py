"""Lowers indices, expressions and memory accesses within one LLVM function."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sdfgjit.cpu.scalar import ScalarLowering, Value, literal, memory_type, register_type
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir.data import Data, DType, Scalar
from sdfgjit.ir.expr import INT64, Constant, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import ZERO, Factor, Index
from sdfgjit.ir.memlet import Memlet


@dataclass
class Storage:
    """The stack slots behind a container: a scalar's parts, or an array's pointer and its buffer."""

    data: Data
    slots: Sequence[str]
    owner: str = ""
    alias_class: str = ""


@dataclass
class Values:
    """The LLVM values of one function's symbols and containers. No value is computed twice in one scope."""

    out: FunctionWriter
    scalars: ScalarLowering
    symbols: dict[str, str] = field(default_factory=dict)
    storage: dict[str, Storage] = field(default_factory=dict)
    # Marks the accesses that belong to the enclosing maps.
    access_groups: str = ""
    # Elements that were loaded ahead of their use.
    preloaded: dict[Memlet, Value] = field(default_factory=dict)
    # By an index, the text of an instruction, or an operation with its operands. The innermost scope's come last.
    _known: dict[Hashable, Any] = field(default_factory=dict)
    # The integers that are at least 1.
    _positive: set[str] = field(default_factory=set)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, after the block, the values computed in it. For code that does not dominate what follows."""
        saved, count = (self._known, self.access_groups, self.preloaded), len(self._known)
        yield
        self._known, self.access_groups, self.preloaded = saved
        while len(self._known) > count:
            self._known.popitem()

    def forget_indices(self) -> None:
        """Forget the computed values, at a place that control can reach without having computed them."""
        self._known = {}

    def pure(self, instruction: str) -> str:
        """The result of an instruction that depends on its operands alone."""
        name: str | None = self._known.get(instruction)
        if name is None:
            name = self._known[instruction] = self.out.value(instruction)
        return name

    def index(self, index: Index, flags: str = "") -> str:
        """The value of an index. `flags` is "nsw" where the value is part of an address, and so cannot overflow."""
        if not index.terms:
            return str(index.offset)
        name: str | None = self._known.get((index, flags))
        if name is None:
            name = self._known[index, flags] = self._sum(index, flags)
        return name

    def _sum(self, index: Index, flags: str) -> str:
        total = ""
        # A term that is added comes first, so that the others need no negation.
        for monomial, coefficient in sorted(index.terms, key=lambda term: term[1] < 0):
            is_subtracted = bool(total) and coefficient == -1
            term, *factors = map(self._factor, monomial)
            for factor in factors if coefficient == 1 or is_subtracted else (*factors, coefficient):
                term = self.pure(f"mul {flags} i64 {term}, {factor}")
            total = self.pure(f"{'sub' if is_subtracted else 'add'} {flags} i64 {total}, {term}") if total else term
        return self.pure(f"add {flags} i64 {total}, {index.offset}") if index.offset else total

    def _factor(self, factor: Factor) -> str:
        if isinstance(factor, str):
            return self.symbols[factor]
        left, right = self.index(factor.left), self.index(factor.right)
        if factor.name == "floordiv":
            return self._floor_divide(left, right)
        # Unoptimized, LLVM's intrinsics for these take four times as long to compile.
        is_left = self.pure(f"icmp {'slt' if factor.name == 'min' else 'sgt'} i64 {left}, {right}")
        extreme = self.pure(f"select i1 {is_left}, i64 {left}, i64 {right}")
        are_positive = (side in self._positive or (side.isdecimal() and side != "0") for side in (left, right))
        if all(are_positive) if factor.name == "min" else any(are_positive):
            self._positive.add(extreme)
        return extreme

    def _floor_divide(self, dividend: str, divisor: str) -> str:
        if divisor not in self._positive:
            return self.operation("floor_divide", (Value(INT64, (dividend,)), Value(INT64, (divisor,))), INT64).parts[0]
        sign = self.pure(f"ashr i64 {dividend}, 63")  # For negative a, a // b is ~(~a // b).
        quotient = self.pure(f"udiv i64 {self.pure(f'xor i64 {dividend}, {sign}')}, {divisor}")
        return self.pure(f"xor i64 {quotient}, {sign}")

    def operation(self, name: str, operands: tuple[Value, ...], dtype: DType) -> Value:
        """The result of a scalar operation."""
        result: Value | None = self._known.get((name, operands, dtype))
        if result is None:
            result = self._known[name, operands, dtype] = self.scalars.operation(self.out, name, operands, dtype)
        return result

    def expr(self, expr: Expr) -> Value:
        values: dict[Expr, Value] = {}
        for part in expr.walk():
            values[part] = self.part(part, values)
        return values[expr]

    def part(self, part: Expr, values: Mapping[Expr, Value]) -> Value:
        """The value of a part of an expression, given those of its operands."""
        if isinstance(part, Operation):
            return self.operation(part.name, tuple([values[operand] for operand in part.operands]), part.dtype)
        if isinstance(part, Read):
            return self.preloaded.get(part.memlet) or self.load(part.memlet)
        if isinstance(part, IndexValue):
            return Value(INT64, (self.index(part.index),))
        assert isinstance(part, Constant)
        return literal(part.value, part.dtype)

    def real(self, expr: Expr) -> str:
        """The one LLVM value of an expression that is not complex."""
        return self.expr(expr).parts[0]

    def declare_scalar(self, name: str, dtype: DType) -> Storage:
        slots = [self.out.slot(register_type(dtype), part) for part in literal(0, dtype).parts]
        self.storage[name] = Storage(Scalar(dtype), slots)
        return self.storage[name]

    def address(self, memlet: Memlet, flags: str = "nsw") -> str:
        """The address of an element. Without `flags`, it need not lie within its array."""
        storage = self.storage[memlet.container]
        pointer = self.out.read("ptr", storage.slots[0])
        step = f"getelementptr {'inbounds' if flags else ''} [{storage.data.dtype.itemsize} x i8]"
        dimensions = zip(memlet.subset, storage.data.strides, strict=True)
        # The unit stride comes last, so that the rest of the address is invariant in the innermost loop.
        for index, stride in sorted(dimensions, key=lambda pair: pair[1].is_constant):
            if (offset := index * stride) is not ZERO:
                pointer = self.out.value(f"{step}, ptr {pointer}, i64 {self.index(offset, flags)}")
        return pointer

    def prefetch(self, memlet: Memlet) -> None:
        """Ask for an element to be cached. It may lie outside its array, which a prefetch ignores."""
        self.out.extern("void", "llvm.prefetch.p0", f"ptr {self.address(memlet, '')}", "i32 0", "i32 3", "i32 1")

    def load(self, memlet: Memlet) -> Value:
        storage = self.storage[memlet.container]
        dtype = storage.data.dtype
        if isinstance(storage.data, Scalar):
            return Value(dtype, tuple(self.out.value(f"load {register_type(dtype)}, ptr {s}") for s in storage.slots))
        return self.load_from(self.address(memlet), dtype, storage.alias_class + self.access_groups)

    def store(self, memlet: Memlet, value: Value) -> None:
        storage = self.storage.get(memlet.container) or self.declare_scalar(memlet.container, value.dtype)
        if isinstance(storage.data, Scalar):
            for part, slot in zip(value.parts, storage.slots, strict=True):
                self.out.do(f"store {register_type(value.dtype)} {part}, ptr {slot}")
        else:
            self.store_to(self.address(memlet), value, storage.alias_class + self.access_groups)

    def load_from(self, pointer: str, dtype: DType, metadata: str = "") -> Value:
        parts = [
            self.out.value(f"load {memory_type(dtype)}, ptr {place}, align 1{metadata}")
            for place in self._places(pointer, dtype)
        ]
        return Value(dtype, (self.out.value(f"icmp ne i8 {parts[0]}, 0"),) if dtype.kind == "b" else tuple(parts))

    def store_to(self, pointer: str, value: Value, metadata: str = "") -> None:
        parts = [self.out.value(f"zext i1 {value.parts[0]} to i8")] if value.dtype.kind == "b" else value.parts
        for part, place in zip(parts, self._places(pointer, value.dtype), strict=True):
            self.out.do(f"store {memory_type(value.dtype)} {part}, ptr {place}, align 1{metadata}")

    def word(self, base: str, position: int | str) -> str:
        """The address of a word in an array of 8-byte words."""
        return base if position == 0 else self.out.value(f"getelementptr inbounds i64, ptr {base}, i64 {position}")

    def store_words(self, base: str, words: Iterable[str]) -> None:
        """Fill an array of words. Each is a type and a value."""
        for position, word in enumerate(words):
            self.out.do(f"store {word}, ptr {self.word(base, position)}")

    def array_field(self, array: str, offset: int) -> str:
        """A pointer in NumPy's array object."""
        return self.out.read("ptr", self.out.value(f"getelementptr i8, ptr {array}, i64 {offset}"))

    def array_axis(self, array: str, offset: int, axis: int) -> str:
        """An entry of the shape or the strides in NumPy's array object."""
        return self.out.read("i64", self.word(self.array_field(array, offset), axis))

    def _places(self, pointer: str, dtype: DType) -> list[str]:
        """The address of each part of a number: one, or for a complex number two."""
        if dtype.kind != "c":
            return [pointer]
        return [pointer, self.out.value(f"getelementptr inbounds {memory_type(dtype)}, ptr {pointer}, i64 1")]
