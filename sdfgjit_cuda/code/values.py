"""Indices, expressions and accesses as CUDA C++ text."""

from collections.abc import Callable, Mapping

from sdfgjit.cxx import values as cxx
from sdfgjit.cxx.expressions import index_text, operation_text, type_name
from sdfgjit.cxx.values import bare
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Resolution, combined
from sdfgjit_cuda.nodes import GROUP, LANE, LANES, QUOTIENT

_POSITIONS = {str(LANE): "group.lane", str(LANES): "group.lanes", str(GROUP): "group.index"}


class Values(cxx.Values):
    """A printer of values that also knows a thread's position, and fuses a product into the sum that uses it."""

    def __init__(self, data: Mapping[str, Data], emit: Callable[[str], None], fastmath: bool) -> None:
        super().__init__(data, emit)
        # Only a "product" has leave to be contracted. NumPy's own multiplication rounds.
        self._fusable = ("product", "multiply") if fastmath else ("product",)

    def index(self, index: Index) -> str:
        return index_text(index, lambda name: _POSITIONS.get(name) or self.name(name))

    def function(self, wcr: Resolution, dtype: DType) -> str:
        """Return a C++ lambda that combines two values by a write-conflict resolution."""
        statements: list[str] = []
        inner = Values({}, statements.append, False)
        old, new = (Read(dtype, Memlet.element(name)) for name in "ab")
        statements.append(f"return {bare(inner.expr(combined(wcr, old, new)))};")
        kind = type_name(dtype)
        return f"[]({kind} {inner.name('a')}, {kind} {inner.name('b')}) -> {kind} {{ {' '.join(statements)} }}"

    def _operation(self, part: Operation, texts: Mapping[Expr, str]) -> str:
        name, operands = part.name, part.operands
        if name == QUOTIENT:
            return f"sj::quotient({', '.join(texts[each] for each in operands)})"
        if name == "add" and part.dtype.kind in "fc":
            for term, rest in (operands[::-1], operands):
                if isinstance(term, Operation) and term.name in self._fusable:
                    name, operands = "multiply_add", (*term.operands, rest)
                    break
        return operation_text(name, [texts[each] for each in operands], [each.dtype for each in operands], part.dtype)
