"""The translation of a body, node by node. Schedules and storage are already in the SDFG.

What is left to decide concerns LLVM alone: `loop_hints` and `vector_loops` do that.
"""

from __future__ import annotations

from collections.abc import Sequence

from sdfgjit.cpu.codegen import buffers, interrupts, loop_hints, tasks, vector_loops
from sdfgjit.cpu.codegen.callbacks import call_python
from sdfgjit.cpu.codegen.extern import call_library
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.nested import call_nested
from sdfgjit.cpu.codegen.profiling import Clock
from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir import nodes
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.resolution import Combiner


class Translator:
    """Writes nodes into one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        # If it is set, the nodes are timed.
        self.clock: Clock | None = None
        self.unit, self.out, self.values = function.unit, function.out, function.values
        # The label at the end of each block.
        self.labels: dict[str, str] = {}
        # LLVM's access group for each enclosing loop whose iterations are independent.
        self._groups: list[str] = []
        # For each strip of a long loop, that loop.
        self.origins: dict[nodes.Node, nodes.Counted] = {}

    def body(self, body: nodes.Body) -> None:
        for node in body:
            if self.clock:
                self.clock.enter(self.function, node)
            self.node(node)

    def node(self, node: nodes.Node) -> None:
        function, out, values = self.function, self.out, self.values
        self.account_for(node)
        match node:
            case nodes.Tasklet(wcr=Combiner()):
                values.store(node.output, values.expr(node.stored))
            case nodes.Tasklet():
                value = values.expr(node.value)
                if isinstance(node.wcr, str):
                    value = self.unit.scalars.reduce(out, node.wcr, values.load(node.output), value)
                values.store(node.output, value)
            case nodes.Assign():
                values.symbols[node.symbol] = values.real(node.value)
            case nodes.Check():
                function.require(values.real(node.condition), node.failure, node)
            case nodes.Raise():
                function.fail(node.failure, node)
            case nodes.Map(parallel=True):
                with tasks.on_threads(function, node) as task:
                    self.in_task(task).body(node.body)
            case nodes.Counted() if strips := interrupts.in_strips(node, self.unit.sdfg):
                self.origins[strips[1].body[0]] = node
                self._scoped(strips)
            case nodes.Counted():
                self.counted(node)
            case nodes.State():
                self.body(node.body)
            case nodes.While():
                top = out.label("while")
                out.enter(top)
                with values.scope():
                    function.give_way()
                    self.trip(interrupts.unrolled(node))
                out.jump(top)
            case nodes.Branch():
                then, otherwise, after = out.label("then"), out.label("else"), out.label("after")
                out.do(f"br i1 {values.real(node.condition)}, label %{then}, label %{otherwise}")
                for label, arm in ((then, node.then), (otherwise, node.otherwise)):
                    out.start(label)
                    self.arm(arm)
                    out.do(f"br label %{after}")
                out.start(after)
            case nodes.Block():
                end = self.labels[node.label] = out.label("end")
                self._scoped(node.body)
                out.enter(end)
            case nodes.Break():
                out.jump(self.labels[node.label])
            case nodes.Return():
                function.give(node)
            case nodes.Alloc():
                buffers.allocate(function, node)
            case nodes.Bind():
                buffers.bind(function, node)
            case nodes.Free():
                buffers.free(function, node)
            case nodes.Callback():
                call_python(function, node)
            case nodes.NestedSDFG():
                call_nested(function, node)
            case LibraryCall():
                call_library(function, node)
            case _:
                raise InvalidSDFG(f"unknown node {type(node).__name__}")

    def account_for(self, node: nodes.Node) -> None:
        """Before a node: note its visible effect, and pay for its work."""
        function = self.function
        if isinstance(node, (nodes.Tasklet, nodes.Map, LibraryCall)) and function.stored_flag and not self._groups:
            if self.unit.has_effect(node):
                function.note_effect()
        interrupts.charge(function, node)
        interrupts.make_way(function, node)

    def counted(self, node: nodes.Counted) -> None:
        """Write a loop or a map that runs on this thread."""
        if isinstance(node, nodes.Map) and (plan := vector_loops.planned(node, self.unit)):
            self._vector_loop(node, plan)
        else:
            self._loop(node, self._mark(node))

    def in_task(self, task: Function) -> Translator:
        """The translator for the body of a map on threads."""
        return Translator(task)

    def arm(self, body: nodes.Body) -> None:
        """Write an arm of a branch."""
        self._scoped(body)

    def _scoped(self, body: nodes.Body) -> None:
        """Write a body whose values are not available after it."""
        with self.values.scope():
            self.body(body)

    def trip(self, node: nodes.Counted | nodes.While) -> None:
        """Write one trip of a loop, after its poll for signals if it needs one."""
        function = self.function
        if interrupts.needs_poll(node):
            interrupts.poll(function, node)
        repeats, function.repeats = function.repeats, True
        self.body(node.body)
        function.repeats = repeats

    def _mark(self, node: nodes.Counted) -> list[str]:
        """The metadata by which `vector_report` finds the node's loop again, if that is asked for."""
        marked = self.unit.marked_loops
        if marked is None:
            return []
        marked.append(self.origins.get(node, node))
        return [f'!{{!"sdfgjit.loop", i64 {len(marked) - 1}}}']

    def _loop(self, node: nodes.Counted, hints: Sequence[str]) -> None:
        """Write a counted loop. If its iterations are independent, its accesses are marked so for LLVM."""
        unit, values, outer_groups = self.unit, self.values, self._groups
        hints = [*hints, *loop_hints.unrolling(node)]
        is_independent = loop_hints.has_independent_accesses(node, unit.sdfg.data, unit.dependences)
        if is_independent:
            self._groups = [*outer_groups, unit.module.metadata("distinct !{}")]
            hints.append(f'!{{!"llvm.loop.parallel_accesses", {self._groups[-1]}}}')
        with self.function.trips(node.symbol, node.start, node.stop, hints):
            if is_independent:
                members = unit.module.metadata(f"!{{{', '.join(self._groups)}}}")
                values.access_groups = f", !llvm.access.group {members}"
                early = loop_hints.reads_of_swapped_buffers(node, unit.dependences)
                values.preloaded = {memlet: values.load(memlet) for memlet in early}
            self.trip(node)
        self._groups = outer_groups

    def _vector_loop(self, node: nodes.Map, plan: vector_loops.Plan) -> None:
        """Write a map one vector at a time, as planned."""
        with self.function.trips(plan.counter, ZERO, plan.vectors, [loop_hints.NOT_UNROLLED, *self._mark(node)]):
            for memlet in plan.prefetched:
                self.values.prefetch(memlet)
            self._loop(plan.vector, [loop_hints.NOT_UNROLLED])
        if plan.has_masked_rest is None:
            self._loop(plan.rest, [loop_hints.NOT_VECTORIZED])
            return
        with self.out.when(self.values.real(plan.has_masked_rest)), self.values.scope():
            self._loop(plan.rest, [loop_hints.NOT_UNROLLED])
