"""The plan by which a map with a long, plain body runs one vector at a time, and prefetches.

Such a body fills the processor's window, which then holds too few loads to hide the latency of memory.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.analysis.cost import body_cost, is_short, step_cost
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.codegen.loop_hints import has_independent_accesses
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.data import Data, Storage
from sdfgjit.ir.expr import Expr, at_most
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Branch, Counted, Map, Tasklet


class Plan(NamedTuple):
    """A map as a loop over whole vectors, and a loop over the elements that are left."""

    counter: str
    vectors: Index  # How many whole ones there are.
    prefetched: list[Memlet]  # Before each of them.
    vector: Map  # Over the lanes of one. LLVM vectorizes it, after which it is no loop.
    rest: Map
    has_masked_rest: Expr | None  # If given, `rest` is one more vector, which runs under this condition.


def suits(node: Map, unit: Unit) -> bool:
    """Whether the map is long, and its body is many independent tasklets that walk adjacent real elements."""
    if unit.machine.vector_bits < tuning.VECTOR_LOOP_MIN_BITS or is_short(node.extent, tuning.VECTOR_LOOP_MAX_SKIPPED):
        return False
    are_plain = (isinstance(x, Tasklet) and (not x.wcr or node.symbol in x.output.symbols) for x in node.body)
    if not all(are_plain):
        return False
    data, memlets = unit.sdfg.data, [access.memlet for access in _moving(node)]
    is_dense = all(step_cost(m, node.symbol, data) == 1 and data[m.container].dtype.kind != "c" for m in memlets)
    if not memlets or not is_dense or body_cost(node.body) < tuning.VECTOR_LOOP_MIN_WORK:
        return False
    # For so few trips, LLVM would not test for overlap at run time.
    return has_independent_accesses(node, data, unit.dependences)


def planned(node: Map, unit: Unit) -> Plan | None:
    """The plan for a map, or None if it is better left to LLVM as it is."""
    if not suits(node, unit):
        return None
    data, counter, lane = unit.sdfg.data, f"{node.symbol}#vector", symbol(node.symbol)
    widest = max(data[access.memlet.container].dtype.itemsize for access in _moving(node))
    lanes = unit.machine.vector_bits // 8 // widest
    count = maximum(node.extent, 0) // lanes
    first, left = node.start + symbol(counter) * lanes, node.start + count * lanes
    prefetched = [
        memlet.substitute({node.symbol: first + tuning.PREFETCH_BYTES // data[memlet.container].dtype.itemsize})
        for memlet in streams(node, data)
    ]
    vector = replace(node, start=ZERO, stop=as_index(lanes), body=substitute(node.body, {node.symbol: first + lane}))
    if "+avx512vl" not in unit.machine.features:
        return Plan(counter, count, prefetched, vector, replace(node, start=left), None)
    # Only the last vector is masked: on AMD's processors, masked loads that miss the cache are slow.
    masked = Branch(at_most(left + lane + 1, node.stop), substitute(node.body, {node.symbol: left + lane}))
    return Plan(counter, count, prefetched, vector, replace(vector, body=(masked,)), at_most(left + 1, node.stop))


def _moving(node: Counted) -> list[Access]:
    """The accesses whose element changes from one iteration to the next."""
    return [access for access in accesses(node) if node.symbol in access.memlet.symbols]


def streams(node: Counted, data: Mapping[str, Data]) -> list[Memlet]:
    """The accesses that reach new memory: not accumulators, and of the neighbours in a stencil only the foremost."""
    memlets = (access.memlet for access in _moving(node) if not access.wcr)
    ordered = sorted(memlets, key=lambda memlet: [index.offset for index in memlet.subset])
    foremost = {(memlet.container, *map(_track, memlet.subset)): memlet for memlet in ordered}
    return [memlet for memlet in foremost.values() if data[memlet.container].storage is not Storage.STACK]


def _track(index: Index) -> tuple[object, int]:
    """What `i` and `i + 1` have in common, and the `4*i` and `4*i + 1` of an unrolled loop have not."""
    step = max((abs(coefficient) for _, coefficient in index.terms), default=0)
    return index.terms, index.offset % step if step else index.offset
