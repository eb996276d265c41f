"""A map with a long, plain body runs one vector at a time, and prefetches.

Such a body fills the processor's window, which then holds too few loads to hide the latency of memory.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.analysis.cost import body_cost, is_short, step_cost
from sdfgjit.cpu.codegen.independence import has_independent_accesses
from sdfgjit.cpu.codegen.unrolling import NOT_UNROLLED
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.data import Array, Data, Storage
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Branch, Map, Tasklet

if TYPE_CHECKING:
    from sdfgjit.cpu.codegen.statements import Function, Unit

_NOT_VECTORIZED = '!{!"llvm.loop.vectorize.width", i32 1}'
_LEAST_COST = 14
_LONGEST_LEFT_TO_LLVM = 128
_BYTES_AHEAD = 2048


def suits(node: Map, unit: Unit) -> bool:
    # It has not been measured with narrower vectors. A loop of one vector would not keep its mark for the report.
    if unit.machine.vector_bits < 256 or unit.marked_loops is not None or is_short(node.extent, _LONGEST_LEFT_TO_LLVM):
        return False
    if not all(
        isinstance(each, Tasklet) and (not each.wcr or node.symbol in each.output.symbols) for each in node.body
    ):
        return False
    data, memlets = unit.sdfg.data, [access.memlet for access in _moving(node)]
    is_dense = all(step_cost(m, node.symbol, data) == 1 and data[m.container].dtype.kind != "c" for m in memlets)
    if not memlets or not is_dense or body_cost(node.body) < _LEAST_COST:
        return False
    # For so few trips, LLVM would not test for overlap at run time.
    return has_independent_accesses(node, data, unit.dependences)


def emit(function: Function, node: Map) -> None:
    data, machine = function.unit.sdfg.data, function.unit.machine
    lanes = machine.vector_bits // 8 // max(data[access.memlet.container].dtype.itemsize for access in _moving(node))
    count, vector, lane = maximum(node.extent, 0) // lanes, f"{node.symbol}#vector", symbol(node.symbol)
    one_vector = replace(node, start=ZERO, stop=as_index(lanes))

    first = node.start + symbol(vector) * lanes
    with function.trips(vector, ZERO, count, [NOT_UNROLLED]):
        for memlet in _streams(node, data):
            ahead = _BYTES_AHEAD // data[memlet.container].dtype.itemsize
            _prefetch(function, memlet.substitute({node.symbol: first + ahead}))
        function.loop(replace(one_vector, body=substitute(node.body, {node.symbol: first + lane})), [NOT_UNROLLED])

    first = node.start + count * lanes
    if "+avx512vl" not in machine.features:
        function.loop(replace(node, start=first), [_NOT_VECTORIZED])
        return
    # Only the last vector is masked: on AMD's processors, masked loads that miss the cache are slow.
    masked = Branch(at_most(first + lane + 1, node.stop), substitute(node.body, {node.symbol: first + lane}))
    with function.out.when(function.values.expr(at_most(first + 1, node.stop)).parts[0]), function.values.scope():
        function.loop(replace(one_vector, body=(masked,)), [NOT_UNROLLED])


def _moving(node: Map) -> list[Access]:
    return [access for access in accesses(node) if node.symbol in access.memlet.symbols]


def _streams(node: Map, data: Mapping[str, Data]) -> list[Memlet]:
    """The accesses that reach new memory: not accumulators, and of the neighbours in a stencil only the foremost."""
    memlets = (access.memlet for access in _moving(node) if not access.wcr)
    ordered = sorted(memlets, key=lambda memlet: [index.offset for index in memlet.subset])
    streams = {(memlet.container, *map(_track, memlet.subset)): memlet for memlet in ordered}
    return [memlet for memlet in streams.values() if not _is_on_stack(data[memlet.container])]


def _track(index: Index) -> tuple[object, int]:
    """What `i` and `i + 1` have in common, and the `4*i` and `4*i + 1` of an unrolled loop have not."""
    step = max((abs(coefficient) for _, coefficient in index.terms), default=0)
    return index.terms, index.offset % step if step else index.offset


def _is_on_stack(data: Data) -> bool:
    return isinstance(data, Array) and data.storage is Storage.STACK


def _prefetch(function: Function, memlet: Memlet) -> None:
    """The address may be outside the array, which a prefetch ignores."""
    function.unit.module.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    function.out.do(f"call void @llvm.prefetch.p0(ptr {function.values.address(memlet, '')}, i32 0, i32 3, i32 1)")
