"""The LAPACK routines that compiled code calls, as a table. To add one, add a row and emit a `Factorization`.

A routine works in place, on dense buffers that are stored by columns. Its last operand, `info`, is 0 on success.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import TRUE, Expr
from sdfgjit.ir.index import Index, maximum
from sdfgjit.ir.interning import derived
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ops.definition import Application, LibraryNode
from sdfgjit.ops.fortran import routine_call


class Routine(NamedTuple):
    """One row of the table. Each of its functions takes something for each operand, by position."""

    name: str  # LAPACK's, without the letter for the dtype.
    updated: tuple[str, ...]  # The operands that it reads and overwrites. The first has the routine's dtype.
    filled: tuple[str, ...]  # The operands, after those, that it only writes.
    arguments: Callable[..., tuple[str | Index | Memlet, ...]]  # LAPACK's list, from the memlets.
    work: Callable[..., Any]  # The number of multiplications, from the shapes.
    reference: Callable[..., dict[str, Any]]  # The results by name, from the arrays. It raises where `info` is not 0.


def _lead(matrix: Memlet) -> Index:
    """The stride between the columns of a dense matrix. LAPACK wants at least 1, even of an empty one."""
    return maximum(matrix.shape[0], 1)


ROUTINES = {
    # Overwrites `b` with the x of `a @ x = b`, and destroys `a`. An inverse is a solve for the identity.
    "Solve": Routine(
        "gesv",
        updated=("a", "b"),
        filled=("pivots", "info"),
        arguments=lambda a, b, pivots, info: (*b.shape, a, _lead(a), pivots, b, _lead(a), info),
        work=lambda a, b, *_: a[0] * a[1] * (a[0] // 3 + b[1]),
        reference=lambda a, b, *_: {"b": np.linalg.solve(a, b)},
    ),
    # Overwrites the lower triangle of `a` with its factor.
    "Cholesky": Routine(
        "potrf",
        updated=("a",),
        filled=("info",),
        arguments=lambda a, info: ("L", a.shape[0], a, _lead(a), info),
        work=lambda a, *_: a[0] * a[1] * a[0] // 6,
        reference=lambda a, *_: {"a": np.linalg.cholesky(a) + np.triu(a, 1)},
    ),
}


class Lapack(LibraryNode):
    """The library node for the row `name` of `ROUTINES`."""

    name: str

    @property
    def outputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ROUTINES[self.name].updated + ROUTINES[self.name].filled

    def cost(self, *shapes: Any) -> Any:
        return 2 * ROUTINES[self.name].work(*shapes)


@Lapack.expansion("numpy", target="python")
def _with_numpy(node: Lapack, *operands: Any) -> None:
    try:
        results = ROUTINES[node.name].reference(*operands) | {"info": 0}
    except np.linalg.LinAlgError:
        results = {"info": 1}
    for name, result in results.items():
        operands[node.outputs.index(name)][...] = result


@dataclass(frozen=True, eq=False)
class Factorization(Application):
    """A call of the row `name` of `ROUTINES`. It has no form as maps, so it stays until code is generated."""

    name: str
    operands: tuple[Memlet, ...]

    @derived
    def definition(self) -> Any:
        return Lapack(self.name)

    @property
    def inputs(self) -> tuple[Memlet, ...]:
        return self.operands[: len(ROUTINES[self.name].updated)]

    @property
    def title(self) -> str:
        return self.name

    @property
    def work(self) -> Index:
        count: Index = ROUTINES[self.name].work(*(memlet.shape for memlet in self.operands))
        return count

    @property
    def caption(self) -> str:
        named = (f"{name}={memlet}" for name, memlet in self.named_operands.items())
        return f"{self.name}({', '.join(named)})"

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, ExternCall]:
        row, dtype = ROUTINES[self.name], data[self.operands[0].container].dtype
        return TRUE, routine_call(row.name, dtype, *row.arguments(*self.operands), written=self.operands)
