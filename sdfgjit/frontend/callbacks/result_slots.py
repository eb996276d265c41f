"""The containers that receive a callback's results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.types import ArrayKind
from sdfgjit.frontend.core.values import ArrayValue, Opaque
from sdfgjit.ir.data import Data, DType, Object, Reference, Scalar, dense_strides
from sdfgjit.ir.expr import INT64, Expr, Read, compare
from sdfgjit.ir.index import ONE, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import PYTHON


class ResultSlots:
    """The `Receiver` for one callback: it collects the containers that the callback's outputs go to."""

    def __init__(self, inputs: Inputs, is_own: bool, guesses_shapes: bool, finalizes: bool) -> None:
        self.constant, self._b = inputs.constant, inputs.b
        self._is_own, self._guesses_shapes, self._finalizes = is_own, guesses_shapes, finalizes
        self.results: list[tuple[str, Data]] = []
        self.shared: set[str] = set()
        # These are trivially true unless tracing goes on to guess what an extent equals.
        self.shape_checks: list[Expr] = []

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """A context for the outputs that are there on some paths only, whose extents are not guessed."""
        guesses, self._guesses_shapes = self._guesses_shapes, False
        yield
        self._guesses_shapes = guesses

    def scalar(self, dtype: DType) -> Expr:
        return Read(dtype, Memlet.element(self._result(Scalar(dtype))))

    def array(self, kind: ArrayKind) -> ArrayValue:
        """An array of this kind. Unless it is fresh, Python may go on using its memory."""
        b, name = self._b, self._result(Reference(kind.dtype))
        if not kind.is_fresh:
            self.shared.add(name)
        extents = [self._extent() for _ in kind.order]
        shape = tuple(ONE if axis in kind.ones else extent for axis, extent in enumerate(extents))
        if kind.is_dense:
            strides = dense_strides(shape, kind.order)
        else:
            strides = tuple(b.load_index(self.scalar(INT64), "stride") for _ in shape)
        data = Reference(kind.dtype, shape, strides)
        memlet = b.bind(data, Memlet.element(name), [] if kind.is_fresh else [PYTHON], "array")
        return ArrayValue(kind.dtype, shape, ranks_of(kind.order, shape), memlet, data, writeable=kind.writeable)

    def _extent(self) -> Index:
        arrived, mark = self.scalar(INT64), self._b.names.mark()
        extent = self._b.load_index(arrived, "extent", EXTENT_RANGE)
        if self._guesses_shapes:
            self._b.facts.guessable[str(extent)] = mark
            self.shape_checks.append(compare("equal", arrived, extent))
        return extent

    def object(self, kind: type | None, hints: Mapping[Any, Any]) -> Opaque:
        return Opaque(self._result(Object()), kind, self._is_own, hints, finalizes=self._finalizes)

    def _result(self, data: Data) -> str:
        name = self._b.names.fresh("arrived")
        self.results.append((name, data))
        return name
