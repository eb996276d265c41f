"""Lowers indices, expressions and memory accesses within one LLVM function."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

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
    """The LLVM values of one function's symbols and containers. Indices are computed once in each scope."""

    out: FunctionWriter
    scalars: ScalarLowering
    symbols: dict[str, str] = field(default_factory=dict)
    storage: dict[str, Storage] = field(default_factory=dict)
    # Marks the accesses that belong to the enclosing maps.
    access_groups: str = ""
    # Elements that were loaded ahead of their use.
    preloaded: dict[Memlet, Value] = field(default_factory=dict)
    _indices: dict[tuple[Index, str], str] = field(default_factory=dict)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, after the block, the values computed in it. For code that does not dominate what follows."""
        saved = self._indices, self.access_groups, self.preloaded
        self._indices = dict(self._indices)
        yield
        self._indices, self.access_groups, self.preloaded = saved

    def forget_indices(self) -> None:
        """Forget the computed indices, at a place that control can reach without having computed them."""
        self._indices = {}

    def index(self, index: Index, flags: str = "") -> str:
        """The value of an index. `flags` is "nsw" where the value is part of an address, and so cannot overflow."""
        if index.is_constant:
            return str(index.offset)
        if (index, flags) not in self._indices:
            if index.offset:
                total = self.out.value(f"add {flags} i64 {self.index(Index(index.terms, 0), flags)}, {index.offset}")
            elif len(index.terms) > 1:
                rest, last = (self.index(Index(part, 0), flags) for part in (index.terms[:-1], index.terms[-1:]))
                total = self.out.value(f"add {flags} i64 {rest}, {last}")
            else:
                ((monomial, coefficient),) = index.terms
                is_one_factor = len(monomial) == 1 and coefficient == 1
                total, *factors = map(self._factor if is_one_factor else self._shared_factor, monomial)
                if coefficient != 1:
                    factors.append(str(coefficient))
                for factor in factors:
                    total = self.out.value(f"mul {flags} i64 {total}, {factor}")
            self._indices[index, flags] = total
        return self._indices[index, flags]

    def _shared_factor(self, factor: Factor) -> str:
        """The value of a factor, computed once however many products it is in."""
        return self.symbols[factor] if isinstance(factor, str) else self.index(Index((((factor,), 1),), 0))

    def _factor(self, factor: Factor) -> str:
        if isinstance(factor, str):
            return self.symbols[factor]
        if factor.name != "floordiv":
            # Unoptimized, LLVM's intrinsics for these take four times as long to compile.
            first, second = self.index(factor.left), self.index(factor.right)
            is_first = self.out.value(f"icmp {'slt' if factor.name == 'min' else 'sgt'} i64 {first}, {second}")
            return self.out.value(f"select i1 {is_first}, i64 {first}, i64 {second}")
        left, right = (
            literal(side.offset, INT64) if side.is_constant else Value(INT64, (self.index(side),))
            for side in (factor.left, factor.right)
        )
        return self.scalars.operation(self.out, "floor_divide", [left, right], INT64).parts[0]

    def expr(self, expr: Expr) -> Value:
        values: dict[Expr, Value] = {}
        for part in expr.walk():
            values[part] = self.part(part, values)
        return values[expr]

    def part(self, part: Expr, values: Mapping[Expr, Value]) -> Value:
        """The value of a part of an expression, given those of its operands."""
        if isinstance(part, Operation):
            operands = [values[operand] for operand in part.operands]
            return self.scalars.operation(self.out, part.name, operands, part.dtype)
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
