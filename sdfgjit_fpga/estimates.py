"""Rough figures for a kernel, from its schedule alone. No synthesis tool has a say in them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.data import Data, Scalar, Storage, Stream
from sdfgjit.ir.expr import index_of
from sdfgjit.ir.index import Index, product
from sdfgjit_fpga.design import PORT_BYTES
from sdfgjit_fpga.nodes import LATENCY, Burst, Gearbox, Pipelined, Unrolled, is_on_chip

# The cycles until a pipeline gives its first result, and until memory answers.
_PIPELINE_DEPTH, _MEMORY_LATENCY = 30, 70


class Estimate(NamedTuple):
    cycles: int = 0
    # To and from global memory.
    traffic: int = 0


class Estimator:
    """Both arms of a branch count. A `while` loop, or one whose length depends on data, counts as one trip."""

    def __init__(self, data: Mapping[str, Data], streams: Mapping[str, Stream]) -> None:
        self._data, self._streams = data, streams

    def body(self, body: nodes.Body, values: Mapping[str, int]) -> Estimate:
        known, parts = dict(values), []
        for node in body:
            if isinstance(node, nodes.Assign) and (index := index_of(node.value)) and index.symbols <= known.keys():
                known[node.symbol] = index.evaluate(known)
            parts.append(self._node(node, known))
        return Estimate(*map(sum, zip(*parts, strict=True)))

    def on_chip_bytes(self, body: nodes.Body) -> int:
        """Local arrays, line buffers and FIFOs."""
        found = list(walk(body))
        held: list[Data] = [
            node.data for node in found if isinstance(node, nodes.Alloc) and node.data.storage is Storage.STACK
        ]
        ends = (getattr(node, field, "") for node in found for field in ("source", "target", "stream"))
        held += (self._streams[name] for name in set(ends) if name in self._streams)
        return sum(product(data.shape).offset * data.lanes * data.dtype.itemsize for data in held)

    def interval(self, body: nodes.Body) -> int:
        """The cycles between two iterations of a pipelined loop."""
        found = [access for access in accesses_in(body) if access.memlet.container in self._data]
        waiting, unset, ports = set[str](), set[str](), Counter[str]()
        for access in found:
            name, data = access.memlet.container, self._data[access.memlet.container]
            if (not access.is_write or access.wcr) and name not in waiting:
                unset.add(name)
            if access.is_write:
                waiting.add(name)
            if not isinstance(data, Scalar) and not is_on_chip(data):
                ports[name] += product(each.stop - each.start for each in access.ranges).offset
        carried = [self._data[name] for name in unset & waiting]
        if any(not isinstance(data, Scalar) and not is_on_chip(data) for data in carried):
            return _MEMORY_LATENCY
        is_waiting = any(isinstance(x, Scalar) and x.dtype.kind in "fc" for x in carried)
        return max(LATENCY if is_waiting else 1, *ports.values(), 1)

    def _node(self, node: nodes.Node, values: Mapping[str, int]) -> Estimate:
        match node:
            case nodes.Concurrent():
                cycles, traffic = zip(*(self.body(each.body, values) for each in node.processes), strict=True)
                return Estimate(max(cycles), sum(traffic))
            case Burst(memory=run) if run:
                words = -(-_value(run.volume, values) * self._data[run.container].dtype.itemsize // PORT_BYTES)
                return Estimate(words + _MEMORY_LATENCY, words * PORT_BYTES)
            case Gearbox():
                lanes = min(self._streams[name or ""].lanes for name in (node.source, node.target))
                return Estimate(_value(node.rows, values) * -(-_value(node.columns, values) // lanes))
            case nodes.Counted():
                return self._loop(node, values)
        arrays = (
            self._data.get(memlet.container)
            for memlet in node.inputs + node.outputs * (not isinstance(node, nodes.Alloc))
        )
        moved = [data.dtype.itemsize for data in arrays if data and data.storage is Storage.DEVICE]
        inner = [self.body(nested, values) for nested in node.bodies]
        own = _MEMORY_LATENCY if moved else isinstance(node, nodes.Tasklet)
        return Estimate(own + sum(each.cycles for each in inner), sum(moved) + sum(each.traffic for each in inner))

    def _loop(self, node: nodes.Counted, values: Mapping[str, int]) -> Estimate:
        scopes, trips, known = perfect_nest(node)[0][: getattr(node, "levels", 1)], 1, dict(values)
        for scope in scopes:
            trips *= (extent := _value(scope.extent, known))
            known[scope.symbol] = _value(scope.start, known) + max(extent - 1, 0) // 2
        cycles, traffic = self.body(scopes[-1].body, known)
        if isinstance(node, Pipelined):
            return Estimate(trips * self.interval(scopes[-1].body) + _PIPELINE_DEPTH, trips * traffic)
        return Estimate(cycles if isinstance(node, Unrolled) else trips * cycles, trips * traffic)


def _value(index: Index, values: Mapping[str, int]) -> int:
    return max(index.evaluate(values), 0) if index.symbols <= values.keys() else 1
