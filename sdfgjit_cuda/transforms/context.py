"""What the steps that form kernels share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Array, DType, Scalar
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON, Alloc
from sdfgjit.ir.sdfg import SDFG


class Context:
    """`data` grows with the arrays that are made. A name that is not in it is a scalar."""

    def __init__(self, sdfg: SDFG) -> None:
        self.names, self.data, self.dependences = sdfg.names, dict(sdfg.data), Dependences(sdfg)
        self._classes = self.dependences.aliases.classes()

    def is_scalar(self, name: str) -> bool:
        return name not in self.data or isinstance(self.data[name], Scalar)

    def memory(self, containers: Iterable[str]) -> frozenset[str]:
        """The arrays among them, with one name for those that may overlap."""
        arrays = (name for name in containers if not self.is_scalar(name) and name != PYTHON)
        return frozenset(self._classes.get(name, name) for name in arrays)

    def symbol(self, hint: str) -> Index:
        return symbol(self.names.fresh(hint))

    def scalar(self, hint: str, dtype: DType) -> Memlet:
        self.data[name := self.names.fresh(hint)] = Scalar(dtype)
        return Memlet.element(name)

    def allocate(
        self,
        hint: str,
        dtype: DType,
        shape: Sequence[Index],
        line: SourceLine | None,
        order: Sequence[int] | None = None,
        location: tuple[tuple[str, str], ...] = (),
    ) -> Alloc:
        data = self.data[name := self.names.fresh(hint)] = replace(Array.dense(dtype, shape, order), location=location)
        return Alloc(name, data, line=line)
