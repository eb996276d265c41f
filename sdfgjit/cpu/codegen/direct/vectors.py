"""The body of an innermost map, for one vector of iterations. Branches become masks, so it is straight-line code."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, reduce
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import expr_cost
from sdfgjit.cpu.codegen.direct.hoisting import HoistingValues
from sdfgjit.cpu.codegen.direct.lanes import Lanes
from sdfgjit.cpu.codegen.direct.plans import NeedsOptimizer, flat_offset, is_adjacent, is_shuffled, memlets_in, slope
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.scalar import Value, literal
from sdfgjit.ir.data import DType, Scalar
from sdfgjit.ir.expr import BOOL, INT64, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import ONE, ZERO, Index, Monomial, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, State, Tasklet

_FACTOR_UFUNCS = {"min": "minimum", "max": "maximum", "floordiv": "floor_divide"}
_MAX_WASTED_WORK = tuning.COST_OF_DIVISION + 4
_LINE_BYTES = 64


class _Arm(NamedTuple):
    """The state at the end of one arm of a branch. It holds for the lanes of the mask."""

    mask: Value
    elements: dict[Memlet, Value]
    unstored: dict[Memlet, Value]


class VectorBody:
    """Writes the iterations from the present value of the loop's symbol on, one in each lane.

    `invariants` is a place that is passed once before the loop, and only if that has a trip. `scalars` holds the
    vectors of the accumulators, and comes to hold those of the private scalars.
    """

    def __init__(self, unit: Unit, values: HoistingValues, loop: Counted, lanes: Lanes, invariants: list[str]) -> None:
        self.scalars: dict[str, Value] = {}
        self._unit, self._values, self._loop, self._lanes, self._invariants = unit, values, loop, lanes, invariants
        self._changed = unit.aliases.sharing(loop.writes)
        # The elements that every iteration touches, and which therefore exist.
        self._certain = dict.fromkeys(memlets_in(node for node in loop.body if not node.contains(Branch)))
        # The lanes that are active, if not all, and whether a branch has chosen them, so that there may be none.
        self._mask: Value | None = None
        self._is_conditional = False
        # The elements that are in registers, and those of them that have yet to be stored.
        self._elements: dict[Memlet, Value] = {}
        self._unstored: dict[Memlet, Value] = {}
        self._uniform: dict[Expr, Value] = {}
        self._spread: dict[Expr, Value] = {}
        self._wide: dict[tuple[Memlet, int], Value] = {}
        # The symbols that the body assigns, and the value of each in single lanes.
        self._assigned: dict[str, Value] = {}
        self._in_lane: dict[tuple[str, int], str] = {}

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
                case Assign():
                    if node.symbol in self._assigned:  # What has been computed from it would be out of date.
                        raise NeedsOptimizer
                    self._assigned[node.symbol] = self._expr(node.value)
                case Branch():
                    self._branch(node)
                case Tasklet(wcr=str(wcr)):
                    value, out = self._expr(node.value), self._values.out
                    total = self._unit.scalars.reduce(out, wcr, self._load(node.output), value, self._width)
                    self._store(node.output, total)
                case Tasklet():
                    self._store(node.output, self._expr(node.stored))

    def _branch(self, node: Branch) -> None:
        """Write both arms under masks. Masked stores are slow, so an element that every path stores takes none."""
        condition = self._expr(node.condition)
        if node.condition in self._uniform:  # LLVM makes a loop for each outcome.
            raise NeedsOptimizer
        touched = dict.fromkeys(memlet for memlet in memlets_in((node,)) if not self._is_scalar(memlet))
        if not self._is_conditional:
            for memlet in touched:
                if memlet in self._certain and self._varies(memlet):
                    self._load(memlet)
        kept = [memlet for memlet in self._unstored if not self._overlapping(memlet, touched)]
        self._flush([memlet for memlet in self._unstored if memlet not in kept])
        then = self._arm(condition, node.then)
        otherwise = self._arm(self._apply("logical_not", [condition], BOOL), node.otherwise)
        self._elements = {}
        for memlet, value in then.elements.items():
            other = otherwise.elements.get(memlet)
            if other is value:
                self._elements[memlet] = value
            elif other:
                self._elements[memlet] = self._apply("select", [condition, value, other], value.dtype)
        kept += [memlet for memlet in then.unstored if memlet in otherwise.unstored]
        self._unstored = {memlet: self._elements[memlet] for memlet in kept}
        for arm in (then, otherwise):
            with self._under(arm.mask):
                for memlet, value in arm.unstored.items():
                    if memlet not in kept:
                        self._write(memlet, value)

    def _arm(self, condition: Value, body: Body) -> _Arm:
        """Write a body for the active lanes in which a condition holds. What it leaves in registers is returned."""
        mask = self._apply("logical_and", [self._mask, condition], BOOL) if self._mask else condition
        before, self._elements, self._unstored = self._elements, dict(self._elements), {}
        with self._under(mask):
            self._body(body)
        arm, self._elements = _Arm(mask, self._elements, self._unstored), before
        return arm

    @contextmanager
    def _under(self, mask: Value) -> Iterator[None]:
        saved, self._mask, self._is_conditional = (self._mask, self._is_conditional), mask, True
        yield
        self._mask, self._is_conditional = saved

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
            elif isinstance(part, IndexValue) and self._moves(part.index.symbols):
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

    def _moves(self, symbols: frozenset[str]) -> bool:
        return not self._loop.defines.isdisjoint(symbols)

    def _varies(self, memlet: Memlet) -> bool:
        return self._moves(memlet.symbols) or memlet.container in self._changed

    def _spread_out(self, part: Expr) -> Value:
        if part not in self._spread:
            with self._values.out.at(self._invariants):
                self._spread[part] = self._lanes.broadcast(self._uniform[part])
        return self._spread[part]

    def _index(self, index: Index) -> Value:
        """The vector of an index."""
        lanes, name = self._lanes, self._loop.symbol
        is_own = self._assigned.keys().isdisjoint(index.symbols)
        step = ZERO if is_own and lanes.count == 1 else index.coefficient(name) if is_own else None
        if step is None:
            terms = (self._term(*term) for term in index.terms)
            return reduce(lambda x, y: self._apply("add", [x, y], INT64), terms, literal(index.offset, INT64))
        first = lanes.broadcast(Value(INT64, (self._values.index(index),)))
        if step is ZERO:
            return first
        steps = lanes.numbers() if step is ONE else self._apply("multiply", [lanes.numbers(), self._index(step)], INT64)
        return self._apply("add", [first, steps], INT64)

    def _term(self, monomial: Monomial, coefficient: int) -> Value:
        total = literal(coefficient, INT64)
        for factor in monomial:
            if isinstance(factor, str):
                value = self._assigned.get(factor) or self._index(symbol(factor))
            else:
                sides = [self._index(factor.left), self._index(factor.right)]
                value = self._apply(_FACTOR_UFUNCS[factor.name], sides, INT64)
            total = self._apply("multiply", [total, value], INT64)
        return total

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
        """The memlets among `others` that may be the same element as `memlet`, in the same iteration."""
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
        dtype, tag, step = storage.data.dtype, storage.alias_class, self._step(memlet)
        if lanes.count == 1 or step is ZERO:
            return lanes.broadcast(values.load_from(self._address(memlet, 0), dtype, tag))
        if step is ONE:
            return self._from_neighbours(memlet) or lanes.load(self._address(memlet, 0), dtype, self._mask, tag)
        if is_adjacent(step):
            mask = self._mask and lanes.reversed(self._mask)
            return lanes.reversed(lanes.load(self._address(memlet, lanes.count - 1), dtype, mask, tag))
        if step is not None and is_shuffled(step, dtype):
            return self._shuffled(memlet, step.offset)
        return lanes.gathered([values.load_from(self._address(memlet, k), dtype, tag) for k in range(lanes.count)])

    def _from_neighbours(self, memlet: Memlet) -> Value | None:
        """The middle of a stencil, from the vectors at its ends, since a load would straddle two cache lines."""
        dtype, offset = self._values.storage[memlet.container].data.dtype, self._offset(memlet)
        is_a_line = dtype.kind == "f" and dtype.itemsize * self._width == _LINE_BYTES
        if self._mask or not is_a_line or memlet.container in self._changed:
            return None
        row = self._rows.get((memlet.container, offset.terms), {})
        low, high = min(row, default=0), max(row, default=0)
        if not low < offset.offset < high or high - low > self._width:
            return None
        return self._lanes.between(self._load(row[low]), self._load(row[high]), high - low, offset.offset - low)

    @cached_property
    def _rows(self) -> dict[Hashable, dict[int, Memlet]]:
        """The certain accesses that differ only by a constant, by that constant."""
        rows: dict[Hashable, dict[int, Memlet]] = {}
        for memlet in (each for each in self._certain if each.subset):
            offset = self._offset(memlet)
            rows.setdefault((memlet.container, offset.terms), {})[offset.offset] = memlet
        return rows

    def _shuffled(self, memlet: Memlet, step: int) -> Value:
        """Pick every so many elements from a wide load, which the accesses that lie between them share."""
        storage, distances = self._values.storage[memlet.container], {memlet: 0}
        is_shared = memlet.container not in self._changed
        for other in self._certain if is_shared else ():
            if other.container == memlet.container and self._are_apart(other, memlet):
                if (distance := (self._offset(other) - self._offset(memlet)).offset) in range(1 - step, step):
                    distances[other] = distance
        first = min(distances, key=distances.__getitem__)
        # It ends at an element that is read, since the array may end there too.
        reach = (self._width - 1) * step + 1
        wide = Lanes(self._values.out, max(distances.values()) - distances[first] + reach)
        if not is_shared or (first, wide.count) not in self._wide:
            address = self._address(first, 0)
            self._wide[first, wide.count] = wide.load(address, storage.data.dtype, None, storage.alias_class)
        return wide.picked(self._wide[first, wide.count], range(-distances[first], reach - distances[first], step))

    def _write(self, memlet: Memlet, value: Value) -> None:
        values, lanes, tag = self._values, self._lanes, self._values.storage[memlet.container].alias_class
        step = self._step(memlet)
        if lanes.count == 1 or not is_adjacent(step):
            for lane in range(lanes.count):
                values.store_to(self._address(memlet, lane), lanes.extract(value, lane), tag)
        elif step is ONE:
            lanes.store(self._address(memlet, 0), value, self._mask, tag)
        else:
            mask = self._mask and lanes.reversed(self._mask)
            lanes.store(self._address(memlet, lanes.count - 1), lanes.reversed(value), mask, tag)

    def _step(self, memlet: Memlet) -> Index | None:
        """The distance between the lanes of an access, if it is even. Raises `NeedsOptimizer` if a mask forbids it."""
        data = self._values.storage[memlet.container].data
        step = slope(memlet, self._loop, {memlet.container: data})
        can_be_masked = is_adjacent(step) and data.dtype.kind != "c" and self._has_masks_for(data.dtype)
        if self._mask and not can_be_masked and (self._is_conditional or step is not ZERO):
            raise NeedsOptimizer
        return step

    def _address(self, memlet: Memlet, lane: int) -> str:
        """The address of one lane's element."""
        values, offset, name = self._values, self._offset(memlet), self._loop.symbol
        if lane:
            offset = offset.substitute({name: symbol(name) + lane})
        assigned = sorted(memlet.symbols & self._assigned.keys())
        for each in assigned:
            if (each, lane) not in self._in_lane:
                self._in_lane[each, lane] = self._lanes.extract(self._assigned[each], lane).parts[0]
            values.symbols[each] = self._in_lane[each, lane]
        with values.scope() if assigned else nullcontext():
            return values.element(memlet.container, offset)

    def _has_masks_for(self, dtype: DType) -> bool:
        """Whether the processor can load and store some lanes of a vector."""
        return ("+avx2" if dtype.itemsize >= 4 else "+avx512bw") in self._unit.machine.features


def _chooses_among_loops(select: Operation, varying: Mapping[Expr, Value]) -> bool:
    """Whether all trips make the same choice, so that much work on one side is wasted. LLVM makes a loop for each."""
    condition, *sides = select.operands
    costs = (expr_cost(side) for side in sides if side in varying)
    return condition not in varying and any(cost > _MAX_WASTED_WORK for cost in costs)
