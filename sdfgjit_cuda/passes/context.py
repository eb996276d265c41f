"""What the steps that form kernels share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences, private_to, touched
from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array, DType, Scalar
from sdfgjit.ir.expr import Expr, all_of, at_most
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON, Alloc, Body, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import private_copy


class Context:
    """`data` grows with the arrays that are made. A name that is not in it is a scalar."""

    def __init__(self, sdfg: SDFG) -> None:
        self.names, self.data, self.dependences = sdfg.names, dict(sdfg.data), Dependences(sdfg)
        self._classes = self.dependences.aliases.classes()

    def adopt(self, body: Body) -> None:
        """Learn of the containers that a rewrite has made."""
        for node in walk(body):
            if isinstance(node, Alloc):
                self.data[node.container] = node.data
            elif isinstance(node, Tasklet):
                self.data.setdefault(node.output.container, Scalar(node.value.dtype))

    def copy(self, body: Body) -> Body:
        """With symbols of its own, and its own copy of each scalar that it assigns."""
        body = private_copy(body, {}, private_to(body, filter(self.is_scalar, touched(body))), self.names)
        self.adopt(body)
        return body

    def is_scalar(self, name: str) -> bool:
        return name not in self.data or isinstance(self.data[name], Scalar)

    def memory(self, containers: Iterable[str]) -> frozenset[str]:
        """The arrays among them, with one name for those that may overlap."""
        arrays = (name for name in containers if not self.is_scalar(name) and name != PYTHON)
        return frozenset(self._classes.get(name, name) for name in arrays)

    def exist(self, elements: Iterable[Memlet]) -> Expr:
        """The condition that they are all inside their arrays."""
        sides = (side for each in elements for side in zip(each.subset, self.data[each.container].shape, strict=True))
        return all_of(*(all_of(at_most(0, index), at_most(index + 1, extent)) for index, extent in sides))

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
