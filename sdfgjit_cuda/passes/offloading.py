"""Divides a program between the host and the device. All arrays are on the device.

A large map becomes a region of its own. The other statements that touch the device's data are gathered into as few
regions as possible, whole loops among them, so that there is no launch for each scalar.
"""

from dataclasses import replace
from enum import Enum

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import private_to, touched
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.devices import NativeTasklet, calls_library
from sdfgjit.ir.expr import FALSE, TRUE, Read, at_most, index_value
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Alloc, Assign, Block, Body, Branch, Check, Loop, Map, Node, State, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import Shortcut
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import largest, sizes
from sdfgjit_cuda.passes.hosting import kernel_form
from sdfgjit_cuda.passes.scalars import Slots, exposed, read_counts, separate_given_scalars
from sdfgjit_cuda.passes.schedules.lanes import native_lanes

# One block gets through this many iterations in about the time of a launch.
MOST_ITERATIONS_FOR_ONE_BLOCK = 8192
_TINY = 512


class _Place(Enum):
    HOST = "the host runs it, though perhaps not all of its body"
    SEQUENCE = "one group runs it"
    GRID = "the whole device runs it"


def offload(sdfg: SDFG) -> SDFG:
    sdfg = separate_given_scalars(sdfg)
    offloader = _Offloader(sdfg)
    body = offloader.body(sdfg.body, repeats=False)
    return sdfg.with_body((*offloader.slots.allocations, *body))


class _Offloader:
    def __init__(self, sdfg: SDFG) -> None:
        self._context, self._reads = Context(sdfg), read_counts(sdfg.body)
        self._forms: dict[Node, Node | None] = {}
        self._on_device: set[str] = set()
        while not (found := self._computed_on_device(sdfg.body)) <= self._on_device:
            self._on_device |= found
        self.slots = Slots(self._on_device, self._context)

    def body(self, body: Body, repeats: bool) -> Body:
        result: list[Node] = []
        run: list[Node] = []
        for position, node in enumerate(body):
            place, pending = self._place(node), State(tuple(run))
            uses_run = not node.symbols.isdisjoint(pending.defines)
            if place is _Place.SEQUENCE or (uses_run and isinstance(node, (Assign, Tasklet, Check))):
                if len(native_lanes((*run, node))) > 1:
                    result += self._sequence(tuple(run), body[position:], repeats)
                    run = []
                run.append(self._form(node) or node)
                continue
            if uses_run or not self._may_overtake(node, pending):
                result += self._sequence(tuple(run), body[position:], repeats)
                run = []
            result += [self.slots.parallel(node)] if isinstance(node, Map) else self._hosted(node, repeats)
        return (*result, *self._sequence(tuple(run), (), repeats))

    def _place(self, node: Node) -> _Place:
        if isinstance(node, Map):
            return _Place.SEQUENCE if _is_tiny(node) else _Place.GRID
        if not isinstance(node, (Tasklet, Check, Assign, NativeTasklet)) and not node.bodies:
            return _Place.HOST
        is_for_device = node.contains(Map, NativeTasklet) or any(map(self._is_on_device, touched((node,))))
        # One block will do to look for the cause of a failure, and then the host need not wait to learn of one.
        is_search = isinstance(node, Branch) and node.raises and not node.writes and bool(node.inputs)
        if not is_for_device or calls_library(node) or node.contains(Shortcut) or not (is_search or _is_tiny(node)):
            return _Place.HOST
        return _Place.SEQUENCE if self._form(node) else _Place.HOST

    def _form(self, node: Node) -> Node | None:
        if node not in self._forms:
            form = self._forms[node] = kernel_form(node, self._context.names)
            self._context.adopt((form,) if form else ())
        return self._forms[node]

    def _is_on_device(self, container: str) -> bool:
        return container in self._on_device or not self._context.is_scalar(container)

    def _computed_on_device(self, body: Body) -> set[str]:
        found: set[str] = set()
        for node in body:
            scalars = frozenset(filter(self._context.is_scalar, node.writes))
            if (place := self._place(node)) is _Place.HOST:
                found.update(*map(self._computed_on_device, node.bodies))
            else:
                found |= scalars - (private_to((node,), scalars) if place is _Place.GRID else set())
        return found

    def _may_overtake(self, node: Node, run: State) -> bool:
        """Whether the host may run the node before it launches the statements that precede it."""
        return (
            isinstance(node, (Assign, Tasklet, Alloc))
            and self._context.dependences.changes(node).isdisjoint(touched(run.body))
            and run.writes.isdisjoint(node.reads)
        )

    def _hosted(self, node: Node, repeats: bool) -> Body:
        is_loop = isinstance(node, (Loop, While))
        hosted = self.slots.on_host(node.with_bodies(lambda nested: self.body(nested, repeats or is_loop)))
        # A loop that can be left early is whole only with the block around it.
        is_left = isinstance(node, Block) and any(isinstance(each, (Loop, While)) and each.jumps for each in node.body)
        if not ((is_loop or is_left) and node.contains(Map, LibraryNode) and (form := self._form(node))):
            return hosted
        # Sizes that only the device knows do not count, since the host would have to wait for each.
        is_small = at_most(largest(filter(None, sizes((form,)))), MOST_ITERATIONS_FOR_ONE_BLOCK)
        if is_small is FALSE:
            return hosted
        inside = self.slots.sequence((form,), self._exports((node,), repeats))
        return inside if is_small is TRUE else (Branch(is_small, inside, hosted, line=node.line),)

    def _sequence(self, run: Body, rest: Body, repeats: bool) -> Body:
        if all(isinstance(node, Assign) for node in run):
            return tuple(new for node in run for new in self.slots.on_host(node))
        exports, later, after = self._exports(run, repeats), State(rest).symbols, list[Node]()
        for position in range(len(run)):
            if isinstance(node := run[position], Assign) and node.symbol in later:
                own, carrier = self._context.symbol(node.symbol), self._context.scalar(node.symbol, node.value.dtype)
                definition = replace(node, symbol=str(own))
                rest = substitute(run[position + 1 :], {node.symbol: own})
                run = (*run[:position], definition, *rest, Tasklet(carrier, index_value(own), line=node.line))
                exports |= {carrier.container}
                after.append(replace(node, value=Read(node.value.dtype, carrier)))
        return (*self.slots.sequence(run, exports), *after)

    def _exports(self, body: Body, repeats: bool) -> frozenset[str]:
        """The scalars whose values may be read after the body, be it in its next run."""
        own, again = read_counts(body), exposed(body) if repeats else frozenset()
        scalars = filter(self._context.is_scalar, State(body).writes)
        return frozenset(name for name in scalars if self._reads[name] > own[name] or name in again)


def _is_tiny(node: Node) -> bool:
    return all(size is not None and is_short(size, _TINY) for size in sizes((node,)))
