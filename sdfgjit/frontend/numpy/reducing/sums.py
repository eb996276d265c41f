"""The loop nests of floating-point sums, which follow NumPy's order where they have few terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.values import Element, Position
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import TRUE, Read, all_of, at_most, cast, constant, equal, negation, operation
from sdfgjit.ir.index import ONE, Index, flattened, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, RunBuffer, Summand, tree_width


@dataclass(frozen=True)
class Sum:
    """A sum of the elements along the `reduced` axes, into the totals. `order` has the axes as NumPy visits them.

    NumPy adds a *run*, the terms of its innermost loop, as a tree, and then adds the runs one by one. Each term is
    marked as a `Summand` with its place in that order, which the optimizer keeps for a short sum.
    """

    shape: Sequence[Index]
    order: Sequence[int]
    reduced: Sequence[int]
    dtype: DType
    element: Element
    total: Callable[[Position], Memlet]

    @property
    def count(self) -> Index:
        """The number of terms in each total."""
        return self._volume(self.reduced)

    def emit(self, b: Builder, keep: Element | None, starts_at_zero: bool) -> None:
        """Emit the sum as NumPy computes it for an array, under the mask `keep` if there is one."""
        run = self._run_axes(b)
        outer = [axis for axis in self.order if axis in self.reduced and axis not in run]
        if self._volume(run) is ONE:
            self.emit_in_runs(b, keep, ONE)
        elif keep:
            self._masked(b, keep, run)
        elif self._volume(outer) is ONE and starts_at_zero:
            self.emit_in_runs(b, keep, self.count)
        else:
            self._run_by_run(b, run, outer)

    def emit_in_runs(self, b: Builder, keep: Element | None, run: Index) -> None:
        """Emit one nest, whose terms are marked as runs of this length.

        With `ONE`, each term is added to the total of those before it. With `SELECTED`, the kept terms are one run.
        """
        with b.nest(self.shape, self.order) as at, b.when(keep(at) if keep else TRUE):
            term = Summand(cast(self.element(at), self.dtype), self._position(at, self.reduced), run, self.count)
            b.emit(nodes.Tasklet(self.total(at), term.expr, "add"))

    def _run_by_run(self, b: Builder, run: Sequence[int], outer: Sequence[int]) -> None:
        """Emit a subtotal for each run, and the sum of those."""
        with b.nest(self._along(set(self.order).difference(run)), self.order) as first:
            subtotal = b.variable(constant(0, self.dtype), "subtotal")
            with b.nest(self._along(run), self.order) as offset:
                value = cast(self.element(_moved(first, offset)), self.dtype)
                term = Summand(value, self._position(offset, run), self._volume(run), self.count)
                b.emit(nodes.Tasklet(subtotal, term.expr, "add"))
            term = Summand(Read(self.dtype, subtotal), self._position(first, outer), ONE, self.count)
            b.emit(nodes.Tasklet(self.total(first), term.expr, "add"))

    def _masked(self, b: Builder, keep: Element, run: Sequence[int]) -> None:
        """Emit a sum under `where`, in which each element that is left out ends a run."""
        is_short = at_most(self.count, MOST_ORDERED_TERMS)
        with b.when(negation(is_short)), b.nest(self.shape, self.order) as at, b.when(keep(at)):
            b.emit(nodes.Tasklet(self.total(at), cast(self.element(at), self.dtype), "add"))
        others = self._along(set(self.order).difference(run))
        with b.when(is_short), b.nest(others, self.order, nodes.Loop) as first:
            buffer, total = RunBuffer(self.dtype, b.names, b.line), Read(self.dtype, self.total(first))
            add = nodes.Tasklet(total.memlet, operation("add", self.dtype, total, buffer.total))
            _emit_all(b, buffer.allocate())
            with b.nest(self._along(run), self.order, nodes.Loop) as offset:
                at = _moved(first, offset)
                with b.when(keep(at)):
                    _emit_all(b, buffer.append(cast(self.element(at), self.dtype)))
                with b.when(negation(keep(at))):
                    _emit_all(b, (add, *buffer.clear()))
            b.emit(add)

    def _run_axes(self, b: Builder) -> list[int]:
        """The reduced axes that NumPy takes in its innermost loop."""

        def is_skipped(axis: int) -> bool:
            """Whether NumPy drops the axis for having one element. That matters only to a sum that can be a tree."""
            extent = b.facts.canonical(self.shape[axis])
            if extent.is_constant or set(self.order[: self.order.index(axis)]).isdisjoint(self.reduced):
                return extent is ONE
            is_tree = at_most(tree_width(self.dtype), self.count), at_most(self.count, MOST_ORDERED_TERMS)
            matters = all_of(equal(extent, 1), *is_tree)
            if not b.facts.is_parametric(matters.symbols) or b.facts.assume(negation(matters), essential=True):
                return False
            return b.facts.assume(matters, essential=True)

        innermost = takewhile(lambda axis: axis in self.reduced or is_skipped(axis), reversed(self.order))
        return [axis for axis in innermost if axis in self.reduced]

    def _along(self, axes: Iterable[int]) -> list[Index]:
        """The shape with one element along all but these axes."""
        chosen = set(axes)
        return [extent if axis in chosen else ONE for axis, extent in enumerate(self.shape)]

    def _volume(self, axes: Iterable[int]) -> Index:
        return product(self._along(axes))

    def _position(self, at: Position, axes: Sequence[int]) -> Index:
        """The number of a term among those along the axes, in the order of NumPy's visits."""
        visited = [axis for axis in self.order if axis in axes]
        return flattened([at[axis] for axis in visited], [self.shape[axis] for axis in visited])


def _moved(first: Position, offset: Position) -> list[Index]:
    return [start + step for start, step in zip(first, offset, strict=True)]


def _emit_all(b: Builder, body: Iterable[nodes.Node]) -> None:
    for node in body:
        b.emit(node)
