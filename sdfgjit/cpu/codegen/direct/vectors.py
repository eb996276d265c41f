"""The body of an innermost map, for one vector of iterations. Branches become masks, so it is straight-line code."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import expr_cost
from sdfgjit.cpu.codegen.direct.hoisting import HoistingValues
from sdfgjit.cpu.codegen.direct.lanes import Lanes
from sdfgjit.cpu.codegen.direct.plans import NeedsOptimizer, flat_offset, is_adjacent, slope
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.scalar import Value
from sdfgjit.ir.data import DType, Scalar
from sdfgjit.ir.expr import BOOL, INT64, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import ONE, ZERO, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Counted, State, Tasklet

_MAX_WASTED_WORK = tuning.COST_OF_DIVISION + 4


class VectorBody:
    """Writes the iterations from the present value of the loop's symbol on, one in each lane.

    `invariants` is a place that is passed once before the loop, and only if that has a trip. `scalars` holds the
    vectors of the accumulators, and comes to hold those of the private scalars.
    """

    def __init__(self, unit: Unit, values: HoistingValues, loop: Counted, lanes: Lanes, invariants: list[str]) -> None:
        self.scalars: dict[str, Value] = {}
        self._unit, self._values, self._loop, self._lanes, self._invariants = unit, values, loop, lanes, invariants
        self._changed = unit.aliases.sharing(loop.writes)
        # The lanes that are active, if not all, and whether a branch has chosen them, so that there may be none.
        self._mask: Value | None = None
        self._is_conditional = False
        # The elements that are in registers, and those of them that have yet to be stored.
        self._elements: dict[Memlet, Value] = {}
        self._unstored: dict[Memlet, Value] = {}
        self._uniform: dict[Expr, Value] = {}
        self._spread: dict[Expr, Value] = {}

    def write(self, mask: Value | None = None) -> None:
        """Write the loop's body, for all lanes or for those of a mask, of which at least one is set."""
        self._mask = mask
        self._body(self._loop.body)
        self._flush(list(self._unstored))

    def _body(self, body: Body) -> None:
        for node in body:
            match node:
                case State():
                    self._body(node.body)
                case Branch():
                    condition = self._expr(node.condition)
                    if node.condition in self._uniform:  # LLVM makes a loop for each outcome.
                        raise NeedsOptimizer
                    self._masked(condition, node.then)
                    if node.otherwise:
                        self._masked(self._apply("logical_not", [condition], BOOL), node.otherwise)
                case Tasklet(wcr=str(wcr)):
                    value, out = self._expr(node.value), self._values.out
                    total = self._unit.scalars.reduce(out, wcr, self._load(node.output), value, self._width)
                    self._store(node.output, total)
                case Tasklet():
                    self._store(node.output, self._expr(node.stored))

    def _masked(self, condition: Value, body: Body) -> None:
        """Write a body for the active lanes in which a condition holds."""
        self._flush(list(self._unstored))
        mask, was_conditional, elements = self._mask, self._is_conditional, dict(self._elements)
        self._mask = self._apply("logical_and", [mask, condition], BOOL) if mask else condition
        self._is_conditional = True
        self._body(body)
        self._flush(list(self._unstored))
        self._mask, self._is_conditional = mask, was_conditional
        # What the body has loaded or stored is known only for its own lanes.
        self._elements = {memlet: value for memlet, value in elements.items() if self._elements.get(memlet) is value}

    # Expressions

    @property
    def _width(self) -> int:
        return self._lanes.count

    def _apply(self, name: str, operands: Sequence[Value], dtype: DType) -> Value:
        return self._unit.scalars.operation(self._values.out, name, operands, dtype, self._width)

    def _expr(self, expr: Expr) -> Value:
        """The vector of an expression. Its uniform parts, which all trips share, are computed before the loop."""
        values = self._values
        varying: dict[Expr, Value] = {}
        depths: dict[Expr, int] = {}

        def vector(part: Expr) -> Value:
            return varying.get(part) or self._spread_out(part)

        for part in expr.walk():
            if isinstance(part, Operation) and not varying.keys().isdisjoint(part.operands):
                if part.name == "select" and _chooses_among_loops(part, varying):
                    raise NeedsOptimizer
                varying[part] = self._apply(part.name, [*map(vector, part.operands)], part.dtype)
            elif isinstance(part, IndexValue) and self._loop.symbol in part.index.symbols:
                varying[part] = self._index(part.index)
            elif isinstance(part, Read) and self._varies(part.memlet):
                varying[part] = self._load(part.memlet)
            else:
                depths[part] = values.depth(part, depths)
                if part not in self._uniform:
                    if self._is_conditional and isinstance(part, Read) and depths[part] == values.present_depth:
                        raise NeedsOptimizer  # The element may not exist.
                    with values.out.at(self._invariants), values.scope():
                        self._uniform[part] = values.part_at_depth(part, depths[part], self._uniform)
        return vector(expr)

    def _varies(self, memlet: Memlet) -> bool:
        return self._loop.symbol in memlet.symbols or memlet.container in self._changed

    def _spread_out(self, part: Expr) -> Value:
        if part not in self._spread:
            with self._values.out.at(self._invariants):
                self._spread[part] = self._lanes.broadcast(self._uniform[part])
        return self._spread[part]

    def _index(self, index: Index) -> Value:
        """The vector of an index that depends on the loop's symbol."""
        first = Value(INT64, (self._values.index(index),))
        if self._width == 1:
            return first
        step = index.coefficient(self._loop.symbol)
        if step is None:
            raise NeedsOptimizer
        steps = self._lanes.numbers()
        if step is not ONE:
            factor = self._lanes.broadcast(Value(INT64, (self._values.index(step),)))
            steps = self._apply("multiply", [steps, factor], INT64)
        return self._apply("add", [self._lanes.broadcast(first), steps], INT64)

    # Memory

    def _is_scalar(self, memlet: Memlet) -> bool:
        return isinstance(self._unit.sdfg.data[memlet.container], Scalar)

    def _load(self, memlet: Memlet) -> Value:
        if self._is_scalar(memlet):
            if memlet.container not in self.scalars:
                raise NeedsOptimizer
            return self.scalars[memlet.container]
        if memlet not in self._elements:
            self._flush(self._overlapping(memlet, self._unstored))
            self._elements[memlet] = self._read(memlet)
        return self._elements[memlet]

    def _store(self, memlet: Memlet, value: Value) -> None:
        if self._is_scalar(memlet):
            old = self.scalars.get(memlet.container)
            if self._mask and old:
                value = self._apply("select", [self._mask, value, old], value.dtype)
            self.scalars[memlet.container] = value
            return
        self._flush(self._overlapping(memlet, self._unstored))
        for other in self._overlapping(memlet, self._elements):
            del self._elements[other]
        self._elements[memlet] = self._unstored[memlet] = value

    def _overlapping(self, memlet: Memlet, others: Iterable[Memlet]) -> list[Memlet]:
        """Those of the other memlets that may be the same element as this one, in the same iteration."""
        sharing = self._unit.aliases.sharing((memlet.container,))
        candidates = (other for other in others if other.container in sharing and other is not memlet)
        return [other for other in candidates if not self._are_apart(memlet, other)]

    def _are_apart(self, first: Memlet, second: Memlet) -> bool:
        if first.container != second.container:
            return False
        distance = self._offset(first) - self._offset(second)
        return distance.is_constant and distance is not ZERO

    def _offset(self, memlet: Memlet) -> Index:
        return flat_offset(memlet, self._values.storage[memlet.container].data.strides)

    def _flush(self, memlets: Iterable[Memlet]) -> None:
        for memlet in memlets:
            self._write(memlet, self._unstored.pop(memlet))

    def _read(self, memlet: Memlet) -> Value:
        values, lanes, storage = self._values, self._lanes, self._values.storage[memlet.container]
        dtype, (step, place) = storage.data.dtype, self._layout(memlet)
        if self._width == 1 or step is ZERO:
            return lanes.broadcast(values.load(memlet))
        if not is_adjacent(step):
            return lanes.gathered([values.load_from(place(k), dtype, storage.alias_class) for k in range(lanes.count)])
        if step is ONE:
            return lanes.load(place(0), dtype, self._mask, storage.alias_class)
        mask = self._mask and lanes.reversed(self._mask)
        return lanes.reversed(lanes.load(place(lanes.count - 1), dtype, mask, storage.alias_class))

    def _write(self, memlet: Memlet, value: Value) -> None:
        values, lanes, tag = self._values, self._lanes, self._values.storage[memlet.container].alias_class
        step, place = self._layout(memlet)
        if self._width == 1:
            values.store(memlet, value)
        elif not is_adjacent(step):
            for lane in range(lanes.count):
                values.store_to(place(lane), lanes.extract(value, lane), tag)
        elif step is ONE:
            lanes.store(place(0), value, self._mask, tag)
        else:
            lanes.store(place(lanes.count - 1), lanes.reversed(value), self._mask and lanes.reversed(self._mask), tag)

    def _layout(self, memlet: Memlet) -> tuple[Index, Callable[[int], str]]:
        """The distance between the lanes of an access, and a function that gives the address of a lane."""
        data, offset = self._values.storage[memlet.container].data, self._offset(memlet)
        step = slope(memlet, self._loop, {memlet.container: data})
        if step is None:
            raise NeedsOptimizer
        can_be_masked = is_adjacent(step) and data.dtype.kind != "c" and self._has_masks_for(data.dtype)
        if self._mask and not can_be_masked and (self._is_conditional or step is not ZERO):
            raise NeedsOptimizer
        return step, lambda lane: self._values.element(memlet.container, offset + step * lane if lane else offset)

    def _has_masks_for(self, dtype: DType) -> bool:
        """Whether the processor can load and store some lanes of a vector."""
        return ("+avx2" if dtype.itemsize >= 4 else "+avx512bw") in self._unit.machine.features


def _chooses_among_loops(select: Operation, varying: Mapping[Expr, Value]) -> bool:
    """Whether all trips make the same choice, so that much work on one side is wasted. LLVM makes a loop for each."""
    condition, *sides = select.operands
    costs = (expr_cost(side) for side in sides if side in varying)
    return condition not in varying and any(cost > _MAX_WASTED_WORK for cost in costs)
