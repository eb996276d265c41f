"""Indices, expressions and accesses as C++ text."""

from collections import Counter
from collections.abc import Callable, Mapping

from sdfgjit.cxx.expressions import index_text, literal, operation_text, type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir.data import Data, DType, Scalar
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import Index, product
from sdfgjit.ir.memlet import Memlet

# In characters. A longer operand gets a name, which also bounds how deeply the C++ compiler has to nest.
_LONGEST_OPERAND = 100


class Values:
    """A printer of values. `emit` receives the declarations of the temporaries that a returned text relies on.

    `name` gives the identifier of a symbol or a container. A container that is not in `data` is taken to be a scalar.
    """

    def __init__(self, data: Mapping[str, Data], emit: Callable[[str], None]) -> None:
        self._data, self._emit, self._temporaries = data, emit, 0
        self.name: Callable[[str], str] = Identifiers()

    def index(self, index: Index) -> str:
        return index_text(index, self.name)

    def element(self, memlet: Memlet) -> str:
        """Return the text that reads one element. Arrays are flat in C++, so it is indexed by its address."""
        data = self._data.get(memlet.container)
        if data is None or isinstance(data, Scalar):
            return self.name(memlet.container)
        return f"{self.name(memlet.container)}[{bare(self.index(memlet.address(data.strides)))}]"

    def target(self, memlet: Memlet) -> str:
        """Return the text of an element on the left of an assignment."""
        return self.element(memlet)

    def expr(self, expr: Expr) -> str:
        """Return an expression's text. Shared and long subexpressions are first declared as temporaries."""
        uses = Counter(each for part in expr.operations for each in part.operands)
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
        """Return one operation, given the `texts` of all subexpressions below it."""
        operands = part.operands
        return operation_text(part.name, [texts[x] for x in operands], [x.dtype for x in operands], part.dtype)

    def _temporary(self, text: str, dtype: DType) -> str:
        self._temporaries += 1
        self._emit(f"const {type_name(dtype)} t{self._temporaries} = {bare(text)};")
        return f"t{self._temporaries}"


def array_declaration(name: str, data: Data) -> str:
    """Return `type name[size]` for an array of constant shape. C++ allows no empty array."""
    return f"{type_name(data.dtype)} {name}[{max(product(data.shape).offset, 1)}]"


def bare(text: str) -> str:
    """Return the text without the parentheses, if any, that enclose the whole of it."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if not depth:
            return text
    return text[1:-1] if text.startswith("(") else text
