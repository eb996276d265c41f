"""Factorizations, in place on column-major buffers. Each leaves LAPACK's status in `info`: 0 for success."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import TRUE, Expr
from sdfgjit.ir.index import Index, maximum
from sdfgjit.ir.interning import derived
from sdfgjit.ir.library import Arguments, LibraryNode, Routine
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ops.blas import PREFIXES


@dataclass(frozen=True, eq=False)
class Solve(LibraryNode):
    """Overwrites `b` with the solution x of `a @ x = b`, and destroys `a`. An inverse is a solve for the identity."""

    a: Memlet
    b: Memlet
    pivots: Memlet
    info: Memlet

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.a, self.b)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.a, self.b, self.pivots, self.info)

    @property
    def work(self) -> Index:
        return self.a.volume * (self.a.shape[0] // 3 + self.b.shape[1])

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        _attempt(lambda: np.linalg.solve(array(self.a), array(self.b)), array(self.b), array(self.info))

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine]:
        lead = maximum(self.a.shape[0], 1)
        arguments: Arguments = (
            *self.b.shape,
            self.a.first(),
            lead,
            self.pivots.first(),
            self.b.first(),
            lead,
            self.info,
        )
        return TRUE, Routine(PREFIXES[data[self.a.container].dtype.name] + "gesv", arguments)


@dataclass(frozen=True, eq=False)
class Cholesky(LibraryNode):
    """Overwrites the lower triangle of `a` with its factor."""

    a: Memlet
    info: Memlet

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.a,)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.a, self.info)

    @property
    def work(self) -> Index:
        return self.a.volume * self.a.shape[0] // 6

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        a = array(self.a)
        _attempt(lambda: np.linalg.cholesky(a) + np.triu(a, 1), a, array(self.info))

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine]:
        arguments = ("L", self.a.shape[0], self.a.first(), maximum(self.a.shape[0], 1), self.info)
        return TRUE, Routine(PREFIXES[data[self.a.container].dtype.name] + "potrf", arguments)


def _attempt(compute: Callable[[], NDArray[Any]], out: NDArray[Any], info: NDArray[Any]) -> None:
    try:
        out[...], info[...] = compute(), 0
    except np.linalg.LinAlgError:
        info[...] = 1
