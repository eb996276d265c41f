"""The node for an operation that is defined through the public API. It is expanded before the optimizer runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sdfgjit.ir.expr import Expr
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet

# The subclasses of `sdfgjit.LibraryNode`, by the names that files know them by.
DEFINITIONS: dict[str, type[Any]] = {}


def definition_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@dataclass(frozen=True, eq=False)
class Extension(LibraryNode):
    """`operands` are the definition's inputs and then its outputs, which it may read too."""

    definition: Any
    operands: tuple[Memlet, ...]

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return self.operands

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return self.operands[len(self.definition.inputs) :]

    @property
    def caption(self) -> str:
        return f"{self.definition}({', '.join(map(str, self.operands))})"

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        self.definition.run(*map(array, self.operands))
