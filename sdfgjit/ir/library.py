"""The interface of library nodes: whole operations that a target may hand to a tuned routine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Branch, Node

Arguments = tuple[str | Index | Expr | Memlet, ...]


class Routine(NamedTuple):
    """A call with Fortran's convention: values by address, an index as a 32-bit integer, a memlet as a pointer."""

    name: str
    arguments: Arguments


@dataclass(frozen=True, eq=False)
class LibraryNode(Node):
    @property
    def work(self) -> Index:
        """The number of multiplications."""
        raise NotImplementedError

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        """The reference semantics, for the interpreter."""
        raise NotImplementedError

    def expand(self, names: Names) -> Body | None:
        """The same operation as maps and tasklets, if it has such a form."""
        return None

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        """The call that does the work, and the condition on sizes and strides under which it is valid."""
        return None


def is_library_choice(node: Node) -> bool:
    """A branch between a library call and, for small operands, its expansion, which is then not worth tuning."""
    return isinstance(node, Branch) and bool(node.then) and isinstance(node.then[-1], LibraryNode)
