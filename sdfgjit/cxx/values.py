"""Indices, expressions and accesses as C++ text."""

from collections import Counter
from collections.abc import Callable, Mapping

from sdfgjit.cxx.expressions import index_text, literal, operation_text, type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir.data import Data, DType, Scalar
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet

# A longer operand gets a name, which also bounds the nesting.
_LONGEST_OPERAND = 100


class Values:
    """`emit` takes the declarations that a text relies on."""

    def __init__(self, data: Mapping[str, Data], emit: Callable[[str], None]) -> None:
        self._data, self._emit, self._temporaries = data, emit, 0
        self.name: Callable[[str], str] = Identifiers()

    def index(self, index: Index) -> str:
        return index_text(index, self.name)

    def element(self, memlet: Memlet) -> str:
        data = self._data.get(memlet.container)
        if data is None or isinstance(data, Scalar):
            return self.name(memlet.container)
        return f"{self.name(memlet.container)}[{bare(self.index(memlet.address(data.strides)))}]"

    def target(self, memlet: Memlet) -> str:
        """An element that is stored to."""
        return self.element(memlet)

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

    def _operation(self, part: Operation, texts: Mapping[Expr, str]) -> str:
        operands = part.operands
        return operation_text(part.name, [texts[x] for x in operands], [x.dtype for x in operands], part.dtype)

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
