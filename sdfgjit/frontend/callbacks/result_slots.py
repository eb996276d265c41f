"""The containers that receive a callback's results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.values import Opaque
from sdfgjit.ir.data import Data, DType, Object, Reference, Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, compare
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON

if TYPE_CHECKING:
    from sdfgjit.frontend.boundary.inputs import Inputs


class ResultSlots:
    def __init__(self, inputs: Inputs, is_own: bool, guesses_shapes: bool) -> None:
        self.inputs, self._b = inputs, inputs.b
        self._is_own, self._guesses_shapes = is_own, guesses_shapes
        self.results: list[tuple[str, Data]] = []
        self.shared: set[str] = set()
        # These are trivially true unless tracing goes on to guess what an extent equals.
        self.shape_checks: list[Expr] = []

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Around the results that are only sometimes there."""
        guesses, self._guesses_shapes = self._guesses_shapes, False
        yield
        self._guesses_shapes = guesses

    def scalar(self, dtype: DType) -> Expr:
        return Read(dtype, Memlet.element(self._result(Scalar(dtype))))

    def extent(self) -> Index:
        arrived, mark = self.scalar(INT64), self._b.names.mark()
        extent = self._b.load_index(arrived, "extent", EXTENT_RANGE)
        if self._guesses_shapes:
            self._b.facts.guessable[str(extent)] = mark
            self.shape_checks.append(compare("equal", arrived, extent))
        return extent

    def stride(self) -> Index:
        return self._b.load_index(self.scalar(INT64), "stride")

    def reference(self, data: Reference, is_shared: bool) -> Memlet:
        name = self._result(data)
        if is_shared:
            self.shared.add(name)
        return Memlet.element(name)

    def bind(self, data: Reference, first: Memlet, is_shared: bool) -> Memlet:
        return self._b.bind(data, first, [PYTHON] if is_shared else [], "array")

    def object(self, kind: type | None, hints: Mapping[Any, Any]) -> Opaque:
        return Opaque(self._result(Object()), kind, self._is_own, hints)

    def _result(self, data: Data) -> str:
        name = self._b.names.fresh("arrived")
        self.results.append((name, data))
        return name
