"""The translation of a loop nest into direct code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short
from sdfgjit.cpu.codegen import interrupts
from sdfgjit.cpu.codegen.direct.hoisting import HoistingValues
from sdfgjit.cpu.codegen.direct.lanes import Lanes
from sdfgjit.cpu.codegen.direct.plans import NeedsOptimizer, Plan, is_on_stack, is_unrolled, memlets_in, planned, slope
from sdfgjit.cpu.codegen.direct.vectors import VectorBody
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.statements import Translator
from sdfgjit.cpu.scalar import NoVectorForm, Value, literal
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, substitute, walk
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, INT64, Constant, Read
from sdfgjit.ir.index import ONE, Index, maximum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import neutral

_MAX_UNROLLED_NODES = 256
# A loop with so few trips fills no vector.
_MAX_SCALAR_TRIPS = 3


class DirectTranslator(Translator):
    """Writes nodes as direct code. Raises `NeedsOptimizer`, after which the module is of no use."""

    values: HoistingValues

    def __init__(self, function: Function) -> None:
        function.values = HoistingValues(**vars(function.values))
        super().__init__(function)
        self._enclosing: nodes.Counted | None = None

    def node(self, node: nodes.Node) -> None:
        if isinstance(node, (nodes.While, nodes.NestedSDFG)):
            raise NeedsOptimizer
        super().node(node)

    def in_task(self, task: Function) -> Translator:
        return DirectTranslator(task)

    def counted(self, node: nodes.Counted) -> None:
        if not node.is_innermost:
            self._outer(node)
        elif is_short(node.extent, _MAX_SCALAR_TRIPS) and not self._is_hot():
            self._one_by_one(node)
        elif is_unrolled(node) or not self._as_one_call(node):
            write = self._unrolled if is_unrolled(node) else self._in_vectors
            try:
                write(node, planned(node, self.unit))
            except NoVectorForm:
                raise NeedsOptimizer from None

    def _is_hot(self) -> bool:
        """Whether the enclosing loop holds only short ones, so that their code decides its speed."""
        return self._enclosing is not None and all(map(is_unrolled, find(nodes.Counted, self._enclosing.body)))

    def _one_by_one(self, node: nodes.Counted) -> None:
        """Write a copy of a short loop's body for each trip."""
        for trip in range(node.extent.offset):
            self._scoped(substitute(node.body, {node.symbol: node.start + trip}))

    def _outer(self, node: nodes.Counted) -> None:
        """Write a loop that holds others. It is unrolled if that lets an array on the stack stay in registers."""
        if not self._indexes_registers(node):
            enclosing, self._enclosing = self._enclosing, node
            with self.values.around(node):
                self._loop(node, self._mark(node))
            self._enclosing = enclosing
            return
        if node.extent.offset * len(list(walk(node.body))) > _MAX_UNROLLED_NODES:
            raise NeedsOptimizer
        self._one_by_one(node)

    def _indexes_registers(self, node: nodes.Counted) -> bool:
        """Whether a nest is short in every loop, and its symbol is in a subscript of an array on the stack."""
        if not all(map(is_unrolled, find(nodes.Counted, (node,)))) or interrupts.needs_poll(node):
            return False
        memlets = memlets_in(node.body)
        return any(node.symbol in each.symbols and is_on_stack(self.unit.sdfg.data[each.container]) for each in memlets)

    def _unrolled(self, node: nodes.Counted, plan: Plan) -> None:
        """Write a short map as a few vectors, without a loop."""
        values, lanes = self.values, Lanes(self.out, plan.widths[0])
        if enclosing := self._enclosing:
            stored = (each.output for each in find(nodes.Tasklet, node.body) if each.output.subset)
            fixed = (each for each in stored if (each.symbols - {node.symbol}).isdisjoint(enclosing.defines))
            # LLVM would keep such elements in registers through the enclosing loop.
            if not all(is_on_stack(self.unit.sdfg.data[each.container]) for each in fixed):
                raise NeedsOptimizer
        for first in range(0, node.extent.offset, lanes.count):
            vector = replace(node, body=substitute(node.body, {node.symbol: symbol(node.symbol) + node.start + first}))
            with values.around(vector), values.scope():
                values.symbols[node.symbol] = "0"
                VectorBody(self.unit, values, vector, lanes, self.out.reserve()).write()

    def _as_one_call(self, node: nodes.Counted) -> bool:
        """Write a loop that fills or copies adjacent bytes as a `memset` or `memcpy`. Returns whether it is one."""
        data, values = self.unit.sdfg.data, self.values
        tasklet = node.body[0] if len(node.body) == 1 else None
        if not isinstance(tasklet, nodes.Tasklet) or tasklet.wcr or slope(tasklet.output, node, data) is not ONE:
            return False

        def first(memlet: Memlet) -> str:
            return f"ptr {values.address(memlet.substitute({node.symbol: node.start}))}"

        match tasklet.value:
            case Constant(bits=bits) if len(set(bits)) == 1:
                name, source = "memset", f"i8 {bits[0]}"
            case Read(memlet=memlet) if slope(memlet, node, data) is ONE:
                if memlet.container in self.unit.aliases.sharing(node.writes):
                    return False
                name, source = "memcpy", first(memlet)
            case _:
                return False
        size = values.index(maximum(node.extent, 0) * tasklet.value.dtype.itemsize)
        self.out.do(f"call void @llvm.{name}({first(tasklet.output)}, {source}, i64 {size}, i1 false)")
        return True

    def _in_vectors(self, node: nodes.Counted, plan: Plan) -> None:
        """Write the loops of a plan."""
        values, start, marks = self.values, node.start, self._mark(node)
        for width in plan.widths:
            stop = node.stop if width == 1 else node.start + maximum(node.extent, 0) // width * width
            if not is_short(stop - start, 0):
                bounds = values.index(start), values.index(stop)
                with values.around(node), self.out.when(self.out.value("icmp slt i64 {}, {}".format(*bounds))):
                    self._steps(node, plan, Lanes(self.out, width), bounds, marks)
            start = stop
        if plan.has_masked_rest:
            self._masked_rest(node, Lanes(self.out, plan.widths[-1]), start)

    def _steps(self, node: nodes.Counted, plan: Plan, lanes: Lanes, bounds: Sequence[str], marks: list[str]) -> None:
        """Write a loop that has at least one trip, and takes a vector in each."""
        out, values = self.out, self.values
        if plan.is_in_order or (lanes.count == 1 and node.contains(nodes.Branch)):
            with self._stepping(node.symbol, bounds, 1, marks):
                self.body(node.body)
            return
        slots = {name: self._accumulator(name, *kind, lanes) for name, kind in plan.accumulators.items()}

        def totals() -> dict[str, Value]:
            dtypes = {name: dtype for name, (_, dtype) in plan.accumulators.items()}
            return {x: Value(dtypes[x], tuple(out.read(lanes.type(dtypes[x]), s) for s in slots[x])) for x in slots}

        body = VectorBody(self.unit, values, node, lanes, out.reserve())
        with self._stepping(node.symbol, bounds, lanes.count, marks):
            for memlet in plan.prefetched if lanes.count == plan.widths[0] else ():
                ahead = tuning.PREFETCH_BYTES // values.storage[memlet.container].data.dtype.itemsize
                values.prefetch(memlet.substitute({node.symbol: symbol(node.symbol) + ahead}))
            body.scalars |= totals()
            body.write()
            for name, value in body.scalars.items():
                if name in slots:
                    self._store_parts(lanes, value, slots[name])
                elif lanes.count == 1:  # A scalar may outlive a map that has a single iteration.
                    values.store(Memlet.element(name), value)
        for name, vector in totals().items() if lanes.count > 1 else ():
            self._reduce_lanes(Memlet.element(name), plan.accumulators[name][0], vector, lanes.count)

    @contextmanager
    def _stepping(self, name: str, bounds: Sequence[str], step: int, marks: list[str]) -> Iterator[None]:
        """A loop around the code that is written in the block. Its range is a positive multiple of its step."""
        out, (first, end) = self.out, bounds
        before, latch, after = map(out.label, ("before", "latch", "after"))
        top = out.label("vector.body" if step > 1 else "loop")
        out.enter(before)
        out.enter(top)
        counter = self.values.symbols[name] = out.value(f"phi i64 [{first}, %{before}], [%{latch}.next, %{latch}]")
        with self.values.scope():
            yield
        out.enter(latch)
        out.do(f"%{latch}.next = add nsw i64 {counter}, {step}")
        loop = self.unit.module.metadata(f"distinct !{{{', '.join(['!self', *marks])}}}")
        again = out.value(f"icmp ne i64 %{latch}.next, {end}")
        out.do(f"br i1 {again}, label %{top}, label %{after}, !llvm.loop {loop}")
        out.start(after)

    def _masked_rest(self, node: nodes.Counted, lanes: Lanes, start: Index) -> None:
        """Write the iterations from `start` on, which are too few for a whole vector."""
        out, values = self.out, self.values
        first, left = values.index(start), values.index(node.stop - start)
        with values.around(node), out.when(out.value(f"icmp sgt i64 {left}, 0")), values.scope():
            body = VectorBody(self.unit, values, node, lanes, out.reserve())
            values.symbols[node.symbol] = first
            operands = [lanes.numbers(), lanes.broadcast(Value(INT64, (left,)))]
            body.write(self.unit.scalars.operation(out, "less", operands, BOOL, lanes.count))

    def _accumulator(self, name: str, operation: str, dtype: DType, lanes: Lanes) -> Sequence[str]:
        """The slots in which a loop reduces. With one lane they are the scalar's own."""
        if lanes.count == 1:
            return self.values.storage[name].slots
        start = neutral(operation, dtype).value
        # Adding a positive zero would change a negative one.
        identity = literal(-start if operation == "add" and dtype.kind in "fc" else start, dtype)
        slots = [self.out.slot(lanes.type(dtype)) for _ in identity.parts]
        self._store_parts(lanes, identity, slots)
        return slots

    def _store_parts(self, lanes: Lanes, vector: Value, slots: Sequence[str]) -> None:
        for part, slot in zip(lanes.typed(vector), slots, strict=True):
            self.out.do(f"store {part}, ptr {slot}")

    def _reduce_lanes(self, total: Memlet, operation: str, vector: Value, count: int) -> None:
        """Combine the lanes of a vector with a scalar, by halving it."""
        out, scalars = self.out, self.unit.scalars
        while count > 1:
            lanes, count = Lanes(out, count), count // 2
            low, high = lanes.picked(vector, range(count)), lanes.picked(vector, range(count, 2 * count))
            vector = scalars.reduce(out, operation, low, high, count)
        self.values.store(total, scalars.reduce(out, operation, self.values.load(total), vector))
