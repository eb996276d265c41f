"""Indices, expressions and accesses as C++ text."""

from collections import Counter
from collections.abc import Callable, Mapping

from sdfgjit.cxx.expressions import index_text, literal, operation_text, type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir.data import Data, DType, Scalar
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Resolution, combined
from sdfgjit_cuda.nodes import GROUP, LANE, LANES, QUOTIENT

_POSITIONS = {str(LANE): "group.lane", str(LANES): "group.lanes", str(GROUP): "group.index"}
# A longer operand gets a name, which also bounds the nesting.
_LONGEST_OPERAND = 100


class Values:
    """`emit` takes the declarations that a text relies on."""

    def __init__(self, data: Mapping[str, Data], emit: Callable[[str], None], fastmath: bool) -> None:
        self._data, self._emit, self._temporaries = data, emit, 0
        self._fusable = ("product", "multiply") if fastmath else ("product",)
        self.name = Identifiers()

    def index(self, index: Index) -> str:
        return index_text(index, lambda name: _POSITIONS.get(name) or self.name(name))

    def element(self, memlet: Memlet) -> str:
        data = self._data.get(memlet.container)
        if data is None or isinstance(data, Scalar):
            return self.name(memlet.container)
        return f"{self.name(memlet.container)}[{bare(self.index(memlet.address(data.strides)))}]"

    def expr(self, expr: Expr) -> str:
        uses = Counter(each for part in expr.walk() if isinstance(part, Operation) for each in part.operands)
        texts: dict[Expr, str] = {}
        for part in expr.walk():
            match part:
                case Constant():
                    texts[part] = literal(part.value, part.dtype)
                case IndexValue():
                    texts[part] = self.index(part.index)
                case Read():
                    texts[part] = self.element(part.memlet)
                case Operation():
                    text = self._operation(part, texts)
                    is_named = uses[part] > 1 or (len(text) > _LONGEST_OPERAND and part is not expr)
                    texts[part] = self._temporary(text, part.dtype) if is_named else text
        return texts[expr]

    def function(self, wcr: Resolution, dtype: DType) -> str:
        """A lambda that combines two values."""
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

    def _temporary(self, text: str, dtype: DType) -> str:
        self._temporaries += 1
        self._emit(f"const {type_name(dtype)} t{self._temporaries} = {bare(text)};")
        return f"t{self._temporaries}"


def bare(text: str) -> str:
    """Without parentheses around the whole of it."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if not depth:
            return text
    return text[1:-1] if text.startswith("(") else text
