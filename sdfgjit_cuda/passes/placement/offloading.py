"""Divides a program between the host and the device, into `Region`s. All arrays are on the device.

A large map becomes a region of its own. The other statements that touch the device's data are gathered into as few
regions as possible, whole loops among them, so that there is no launch for each scalar:

    total = 0.0                       region of one group:  slot = 0.0
    map i in 0:N:                     region of the device:
      total <add>= x[i]         ->      map i in 0:N:  slot <add>= x[i]
    if total > 1.0:                   total = fetch slot
      callback 'print'()              if total > 1.0:
                                        callback 'print'()
"""

from dataclasses import replace
from enum import Enum

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import touched
from sdfgjit.analysis.uses import read_counts
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.devices import NativeTasklet, calls_library
from sdfgjit.ir.expr import FALSE, TRUE, at_most
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Assign, Block, Body, Branch, Check, Loop, Map, Node, State, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit_cuda.nodes import FastPath
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.placement.hosting import kernel_form
from sdfgjit_cuda.passes.placement.slots import Slots, separate_given_scalars
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import live_in
from sdfgjit_cuda.passes.widths import largest, native_lanes, sizes


class _Place(Enum):
    """Where a statement runs."""

    HOST = "the host runs it, though perhaps not all of its body"
    SEQUENCE = "one group runs it, in a row with its neighbours"
    GRID = "the whole device runs it"


def offload(context: PassContext) -> SDFG:
    sdfg = separate_given_scalars(context.sdfg)
    offloader = _Offloader(sdfg.body, GpuRewriter(context.at(sdfg)))
    body = offloader.body(sdfg.body, repeats=False)
    return sdfg.with_body((*offloader.slots.allocations.values(), *body))


class _Offloader:
    """The placement of one SDFG's statements. A body `repeats` if a loop of the host's is around it."""

    def __init__(self, body: Body, rewriter: GpuRewriter) -> None:
        self._rewriter = rewriter
        self._forms: dict[Node, Node | None] = {}
        on_device: set[str] = set()
        self.slots = Slots(on_device, rewriter)
        # A statement that reads a scalar from the device runs there, and so the scalars that it writes live there too.
        while found := self._computed_on_device(body) - on_device:
            on_device |= found

    def body(self, body: Body, repeats: bool) -> Body:
        """Return the body as the host runs it, with a region for each piece of the device's work."""
        result: list[Node] = []
        run: Body = ()  # The statements that are waiting to become one region.
        for position, node in enumerate(body):
            uses_run = not node.symbols.isdisjoint(State(run).defines)
            is_statement = isinstance(node, (Assign, Tasklet, Check))
            joins_run = self._place(node) is _Place.SEQUENCE or (uses_run and is_statement)
            if joins_run:
                ends_run = len(native_lanes((*run, node))) > 1
            else:
                ends_run = uses_run or not self._may_overtake(node, run)
            if ends_run:
                result += self._sequence(run, body[position:], repeats)
                run = ()
            if joins_run:
                run += (self._form(node) or node,)
            else:
                result += [self.slots.parallel(node)] if isinstance(node, Map) else self._hosted(node, repeats)
        return *result, *self._sequence(run, (), repeats)

    def _place(self, node: Node) -> _Place:
        """Return where the node runs, given the scalars that live on the device."""
        if isinstance(node, Map):
            return _Place.SEQUENCE if _is_tiny(node) else _Place.GRID
        if not isinstance(node, (Tasklet, Check, Assign, NativeTasklet)) and not node.bodies:
            return _Place.HOST
        is_for_device = node.contains(Map, NativeTasklet) or any(map(self.slots.is_on_device, node.touches))
        if not is_for_device or calls_library(node) or node.contains(FastPath):
            return _Place.HOST
        # One block will do to look for the cause of a failure, and then the host need not wait to learn of one.
        is_search = isinstance(node, Branch) and node.raises and not node.writes and bool(node.inputs)
        return _Place.SEQUENCE if (is_search or _is_tiny(node)) and self._form(node) else _Place.HOST

    def _form(self, node: Node) -> Node | None:
        """Return the node's `kernel_form`, or None. It is kept, since each call would make new names."""
        if node not in self._forms:
            self._forms[node] = None
            with self._rewriter.context.attempt(node):
                form = self._forms[node] = kernel_form(node, self._rewriter.names)
                self._rewriter.declare((form,))
        return self._forms[node]

    def _computed_on_device(self, body: Body) -> set[str]:
        """Return the scalars that the body's regions would store to, given those that are in slots so far."""
        found: set[str] = set()
        for node in body:
            match self._place(node):
                case _Place.HOST:
                    found.update(*map(self._computed_on_device, node.bodies))
                case _Place.SEQUENCE:
                    found |= self._rewriter.scalars(node.writes)
                case _Place.GRID:
                    found |= self._rewriter.scalars(node.writes) - self._rewriter.private((node,))
        return found

    def _may_overtake(self, node: Node, run: Body) -> bool:
        """Whether the host may run the node before it launches the statements that precede it."""
        return (
            isinstance(node, (Assign, Tasklet, Alloc))
            and self._rewriter.dependences.changes(node).isdisjoint(touched(run))
            and State(run).writes.isdisjoint(node.reads)
        )

    def _hosted(self, node: Node, repeats: bool) -> Body:
        """Return a node as the host runs it. A loop whose maps are small at run time is one kernel after all."""
        is_loop = isinstance(node, (Loop, While))
        hosted = self.slots.on_host(node.with_bodies(lambda nested: self.body(nested, repeats or is_loop)))
        # A loop that can be left early is whole only with the block around it.
        is_left = isinstance(node, Block) and any(isinstance(each, (Loop, While)) and each.jumps for each in node.body)
        form = self._form(node) if (is_loop or is_left) and node.contains(Map, LibraryCall) else None
        if not form:
            return hosted
        # Sizes that only the device knows do not count, since the host would have to wait for each.
        is_small = at_most(largest(sizes((form,))), tuning.MAX_ONE_BLOCK_ITERATIONS)
        if is_small is FALSE:
            return hosted
        inside = self.slots.sequence((form,), self._exports((node,), repeats))
        return inside if is_small is TRUE else (Branch(is_small, inside, hosted, line=node.line),)

    def _sequence(self, run: Body, rest: Body, repeats: bool) -> Body:
        """Return the region for a run of statements, and the host's definitions that the `rest` of the body needs."""
        if all(isinstance(node, Assign) for node in run):
            return tuple(new for node in run for new in self.slots.on_host(node))
        exports, later, after = self._exports(run, repeats), State(rest).symbols, list[Node]()
        for position in range(len(run)):
            node = run[position]
            if isinstance(node, Assign) and node.symbol in later:
                # The region defines a symbol of its own, and a scalar carries the value to the host's definition.
                rewriter = self._rewriter.at(node.line)
                own, carrier = rewriter.symbol(node.symbol), rewriter.scalar(node.symbol, node.value.dtype)
                following = substitute(run[position + 1 :], {node.symbol: own})
                run = (*run[:position], rewriter.assign(own, node.value), *following, rewriter.store(carrier, own))
                exports |= {carrier.container}
                after.append(replace(node, value=rewriter.read(carrier)))
        return *self.slots.sequence(run, exports), *after

    def _exports(self, body: Body, repeats: bool) -> frozenset[str]:
        """Return the scalars whose values may be read after the body, be it in its own next run."""
        own_reads, read_again = read_counts(body), live_in(body) if repeats else frozenset()
        written = self._rewriter.scalars(State(body).writes)
        return frozenset(name for name in written if self._rewriter.reads[name] > own_reads[name] or name in read_again)


def _is_tiny(node: Node) -> bool:
    """Whether all the node's maps are known to be small enough for one block."""
    return all(size is not None and is_short(size, tuning.MAX_INLINE_ITERATIONS) for size in sizes((node,)))
