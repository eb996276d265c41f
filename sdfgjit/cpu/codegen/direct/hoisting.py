"""Loop-invariant code motion, done while the code is written.

The *depth* of a value is the number of enclosing loops that it has to stay inside. No scalar operation traps, so it may
be computed earlier than the program says. Only the loads from arrays stay in their place.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from sdfgjit.cpu.codegen.direct.plans import flat_offset, is_on_stack
from sdfgjit.cpu.codegen.values import Values
from sdfgjit.cpu.scalar import Value
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import ZERO, Factor, Index, monomial_symbols
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Counted

T = TypeVar("T")


class _Preheader(NamedTuple):
    """The place just before a loop, with what holds there."""

    place: list[str]
    symbols: Mapping[str, str]
    # The containers that the loop writes, and those of them that it gives another buffer.
    written: Set[str]
    moved: Set[str]
    known: dict[Hashable, Any]
    computed: dict[Hashable, Any]


@dataclass
class HoistingValues(Values):
    """Values that are computed before the outermost loop in which they are invariant."""

    _preheaders: list[_Preheader] = field(default_factory=list)
    _opaque: set[str] = field(default_factory=set)

    @contextmanager
    def around(self, loop: Counted) -> Iterator[None]:
        """Hoist to here what is invariant in the loop, which the block has to write."""
        moves = walk(loop.body) if loop.contains(Alloc, Bind) else ()
        moved = {node.container for node in moves if isinstance(node, (Alloc, Bind))}
        symbols = {name: value for name, value in self.symbols.items() if name != loop.symbol}
        self._preheaders.append(_Preheader(self.out.reserve(), symbols, loop.writes, moved, dict(self._known), {}))
        yield
        self._preheaders.pop()

    def index(self, index: Index, flags: str = "") -> str:
        # A partial sum of an address may overflow, so none is marked `nsw`.
        if not index.terms or not self._preheaders or (index, "") in self._known:
            return super().index(index)
        fixed, moving = self._split(index)
        if moving is ZERO:
            return self._at_depth(len(self._preheaders) - 1, index, partial(self.index, index))
        if fixed.is_constant:
            return super().index(index)
        return self.pure(f"add i64 {self.index(fixed)}, {self.index(moving)}")

    def _factor(self, factor: Factor) -> str:
        if isinstance(factor, str) or not self._preheaders:
            return super()._factor(factor)
        if not self._are_fixed(factor.left.symbols | factor.right.symbols, self._preheaders[-1]):
            return super()._factor(factor)
        return self.index(Index((((factor,), 1),), 0))

    def address(self, memlet: Memlet, flags: str = "") -> str:
        return self.element(memlet.container, flat_offset(memlet, self.storage[memlet.container].data.strides))

    def element(self, container: str, offset: Index) -> str:
        """The address that lies a number of elements after a container's first."""
        if offset.offset:  # It comes last, so that neighbours share the rest and it becomes a displacement.
            return self._advanced(container, self.element(container, Index(offset.terms, 0)), str(offset.offset))
        fixed, moving = self._split(offset)
        if self._preheaders and container not in self._preheaders[-1].moved:
            depth = len(self._preheaders) - 1
            base = self._at_depth(depth, (container, fixed), partial(self._opaque_element, container, fixed))
        else:
            base, moving = self.out.read("ptr", self.storage[container].slots[0]), offset
        return base if moving is ZERO else self._advanced(container, base, self.index(moving))

    def _opaque_element(self, container: str, offset: Index) -> str:
        """An address whose origin LLVM's strength reduction does not look into, which would take it long."""
        address = self.element(container, offset)
        if address not in self._opaque and not is_on_stack(self.storage[container].data):
            self._opaque.add(address := self.out.value(f"freeze ptr {address}"))
        return address

    def _advanced(self, container: str, pointer: str, elements: str) -> str:
        size = self.storage[container].data.dtype.itemsize
        return self.pure(f"getelementptr [{size} x i8], ptr {pointer}, i64 {elements}")

    def expr(self, expr: Expr) -> Value:
        if not self._preheaders:
            return super().expr(expr)
        values: dict[Expr, Value] = {}
        depths: dict[Expr, int] = {}
        for part in expr.walk():
            depths[part] = self.depth(part, depths)
            values[part] = self.part_at_depth(part, depths[part], values)
        return values[expr]

    def depth(self, part: Expr, depths: Mapping[Expr, int]) -> int:
        """The depth of a part of an expression, given those of its operands."""
        match part:
            case Operation():
                return max(depths[operand] for operand in part.operands)
            case IndexValue():
                levels = enumerate(self._preheaders, 1)
                return max((k for k, each in levels if not self._are_fixed(part.index.symbols, each)), default=0)
            case Read(memlet=Memlet(container=name)):
                is_scalar = isinstance(self.storage[name].data, Scalar)
                return sum(not is_scalar or name in each.written for each in self._preheaders)
        return 0

    def part_at_depth(self, part: Expr, depth: int, values: Mapping[Expr, Value]) -> Value:
        """The value of a part of an expression, given those of its operands."""
        return self._at_depth(depth, part, partial(self.part, part, values))

    @property
    def present_depth(self) -> int:
        return len(self._preheaders)

    def _at_depth(self, depth: int, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of code that is written inside only so many loops, once for each key if that is not here."""
        if depth == len(self._preheaders):
            return compute()
        preheader = self._preheaders[depth]
        if key not in preheader.computed:
            saved = self._preheaders, self._known
            self._preheaders, self._known = self._preheaders[:depth], preheader.known
            with self.out.at(preheader.place):
                preheader.computed[key] = compute()
            self._preheaders, self._known = saved
        result: T = preheader.computed[key]
        return result

    def _split(self, index: Index) -> tuple[Index, Index]:
        """The part of an index that is invariant in the innermost loop, and the rest."""
        if not self._preheaders:
            return ZERO, index
        innermost = self._preheaders[-1]
        return _partition(index, frozenset(x for x in index.symbols if innermost.symbols.get(x) != self.symbols[x]))

    def _are_fixed(self, symbols: Set[str], preheader: _Preheader) -> bool:
        """Whether the symbols had their present values before the loop."""
        return all(preheader.symbols.get(name) == self.symbols[name] for name in symbols)


@lru_cache(maxsize=1024)
def _partition(index: Index, symbols: frozenset[str]) -> tuple[Index, Index]:
    """The part of an index that has none of the symbols, and the rest."""
    without = tuple(term for term in index.terms if symbols.isdisjoint(monomial_symbols(term[0])))
    return Index(without, index.offset), Index(tuple(term for term in index.terms if term not in without), 0)
