"""Rough figures for a kernel, from its schedule alone. No synthesis tool has a say in them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Data, Scalar, Storage, Stream
from sdfgjit.ir.expr import index_of
from sdfgjit.ir.index import Index, ceil_div, product
from sdfgjit_fpga.design import PORT_BYTES
from sdfgjit_fpga.nodes import Burst, Gearbox, Pipelined, Transfer, Unrolled, is_global
from sdfgjit_fpga.tuning import ADDITION_LATENCY, MEMORY_LATENCY, PIPELINE_DEPTH


class Estimate(NamedTuple):
    """The time that something takes, and the bytes that it moves to and from global memory."""

    cycles: int = 0
    traffic: int = 0


class Estimator:
    """The figures for one kernel.

    Both arms of a branch count. A `while` loop, or one whose length depends on data, counts as one trip.
    """

    def __init__(self, data: Mapping[str, Data], streams: Mapping[str, Stream]) -> None:
        self._data, self._streams = data, streams

    def body(self, body: nodes.Body, symbols: Mapping[str, int]) -> Estimate:
        """Return the estimate for one run of a body, with these values of the symbols."""
        known, parts = dict(symbols), []
        for node in body:
            if isinstance(node, nodes.Assign) and (index := index_of(node.value)) and index.symbols <= known.keys():
                known[node.symbol] = index.evaluate(known)
            parts.append(self._node(node, known))
        return Estimate(*map(sum, zip(*parts, strict=True)))

    def on_chip_bytes(self, body: nodes.Body) -> int:
        """Return the size of the body's local arrays, line buffers and FIFOs."""
        held: list[Data] = []
        streams: set[str | None] = set()
        for node in walk(body):
            if isinstance(node, nodes.Alloc) and node.data.storage is Storage.STACK:
                held.append(node.data)
            elif isinstance(node, (Transfer, nodes.StreamAccess)):
                streams |= {node.source, node.target} if isinstance(node, Transfer) else {node.stream}
        held += (self._streams[name] for name in streams if name)
        return sum(data.size_in_bytes.offset * data.lanes for data in held)

    def interval(self, loop: Pipelined) -> int:
        """Return a loop's initiation interval: the cycles from the start of one iteration to that of the next."""
        written, read_first, port_uses = set[str](), set[str](), Counter[str]()
        for access in accesses_in(loop.scopes[-1].body):
            name = access.memlet.container
            if name not in self._data:
                continue
            if (not access.is_write or access.wcr) and name not in written:
                read_first.add(name)
            if access.is_write:
                written.add(name)
            if is_global(self._data[name]):
                port_uses[name] += product(each.stop - each.start for each in access.ranges).offset
        carried = [self._data[name] for name in read_first & written]
        if any(map(is_global, carried)):
            return MEMORY_LATENCY
        awaits_addition = any(isinstance(data, Scalar) and data.dtype.kind in "fc" for data in carried)
        return max([ADDITION_LATENCY if awaits_addition else 1, *port_uses.values()])

    def _node(self, node: nodes.Node, symbols: Mapping[str, int]) -> Estimate:
        """Return the estimate for one node. Outside a pipeline, each access to global memory waits for its answer."""
        match node:
            case nodes.Concurrent():
                parts = [self.body(each.body, symbols) for each in node.processes]
                return Estimate(max(each.cycles for each in parts), sum(each.traffic for each in parts))
            case Burst(memory=run) if run:
                words = _value(ceil_div(run.volume * self._data[run.container].dtype.itemsize, PORT_BYTES), symbols)
                return Estimate(words + MEMORY_LATENCY, words * PORT_BYTES)
            case Gearbox(source=str(source), target=str(target)):
                lanes = min(self._streams[source].lanes, self._streams[target].lanes)
                return Estimate(_value(node.rows, symbols) * _value(ceil_div(node.columns, lanes), symbols))
            case nodes.Counted():
                return self._loop(node, symbols)
            case nodes.Alloc():
                return Estimate()
        accessed = (self._data.get(memlet.container) for memlet in node.inputs + node.outputs)
        traffic = sum(data.dtype.itemsize for data in accessed if data and data.storage is Storage.DEVICE)
        cycles = MEMORY_LATENCY if traffic else int(isinstance(node, nodes.Tasklet))
        inner = [self.body(nested, symbols) for nested in node.bodies]
        return Estimate(cycles + sum(each.cycles for each in inner), traffic + sum(each.traffic for each in inner))

    def _loop(self, node: nodes.Counted, symbols: Mapping[str, int]) -> Estimate:
        """Return the estimate for a loop, whose middle trip stands for them all."""
        scopes, trips, known = node.scopes if isinstance(node, Pipelined) else [node], 1, dict(symbols)
        for scope in scopes:
            extent = _value(scope.extent, known)
            trips *= extent
            known[scope.symbol] = _value(scope.start, known) + max(extent - 1, 0) // 2
        cycles, traffic = self.body(scopes[-1].body, known)
        if isinstance(node, Pipelined):
            return Estimate(trips * self.interval(node) + PIPELINE_DEPTH, trips * traffic)
        return Estimate(cycles if isinstance(node, Unrolled) else trips * cycles, trips * traffic)


def _value(index: Index, symbols: Mapping[str, int]) -> int:
    """Return the value of a count, or 1 if it is not known."""
    return max(index.evaluate(symbols), 0) if index.symbols <= symbols.keys() else 1
