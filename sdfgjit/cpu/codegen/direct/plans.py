"""Whether an innermost loop can be written in vectors, and how wide they are."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import body_cost, is_short
from sdfgjit.analysis.dependence import private_axis
from sdfgjit.cpu.codegen import loop_hints, vector_loops
from sdfgjit.cpu.codegen.function import Unit
from sdfgjit.cpu.scalar.types import part_dtype
from sdfgjit.ir.bodies import find, walk
from sdfgjit.ir.data import Array, Data, DType, Scalar, Storage
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Branch, Counted, Map, State, Tasklet

# Up to this stride LLVM loads whole vectors and shuffles them, which beats a load for each lane.
_MAX_SHUFFLED_STRIDE = 8
# Where vectors have more lanes, vectors of this many take most of the elements that are left.
_EPILOGUE_LANES = 8
# A short map is written in vectors narrower than the processor's only if they have this many bits.
_MIN_UNROLLED_BITS = 256
# The work of a body from which it pays to fill vectors one lane at a time, for each access that needs that.
_WORK_FOR_A_STRIDED_ACCESS = 8


class NeedsOptimizer(Exception):
    """A loop nest would be slower as direct code than after all of LLVM's passes."""


class Plan(NamedTuple):
    """An innermost loop as a sequence of loops. Each has narrower vectors, and takes what the one before has left."""

    widths: tuple[int, ...]
    # The scalars that the loop reduces into, each with its operation and dtype.
    accumulators: Mapping[str, tuple[str, DType]]
    prefetched: Sequence[Memlet] = ()
    # Whether the last elements are one masked vector, and not a loop with one lane.
    has_masked_rest: bool = False


def planned(loop: Counted, unit: Unit) -> Plan:
    """The plan for an innermost loop. Raises `NeedsOptimizer` if it cannot be written in vectors."""
    nodes = list(walk(loop.body))
    if not all(isinstance(node, (Tasklet, Branch, State)) for node in nodes):
        raise NeedsOptimizer
    data, tasklets = unit.sdfg.data, [node for node in nodes if isinstance(node, Tasklet)]
    memlets = {memlet for node in nodes for memlet in (*node.inputs, *node.outputs)}
    accumulators = _accumulators(tasklets, data)
    if not loop.reads.isdisjoint(accumulators) or not _has_independent_trips(loop, unit, memlets, accumulators):
        raise NeedsOptimizer
    moving = [memlet for memlet in memlets if loop.symbol in memlet.symbols]
    strided = sum(_is_strided(slope(memlet, loop, data)) for memlet in moving)
    dtypes = [data[memlet.container].dtype for memlet in moving] + [dtype for _, dtype in accumulators.values()]
    exprs = (part for node in nodes for part in node.parts if isinstance(part, Expr))
    dtypes += [part.dtype for expr in exprs for part in expr.operations if part.dtype.kind in "fc"]
    lane_bits = 8 * max((part_dtype(dtype).itemsize for dtype in dtypes), default=8)
    lanes = unit.machine.vector_bits // lane_bits
    if is_unrolled(loop):
        width = gcd(loop.extent.offset, lanes)
        # LLVM would rather take its vectors from the loop around this one.
        if strided or accumulators or (width < lanes and width * lane_bits < _MIN_UNROLLED_BITS):
            raise NeedsOptimizer
        return Plan((width,), accumulators)
    if strided and not accumulators and body_cost(loop.body) < _WORK_FOR_A_STRIDED_ACCESS * strided:
        return Plan((1,), accumulators)
    prefetches = isinstance(loop, Map) and vector_loops.suits(loop, unit)
    prefetched = vector_loops.streams(loop, data) if prefetches else []
    if prefetches and "+avx512vl" in unit.machine.features:
        return Plan((lanes,), accumulators, prefetched, has_masked_rest=True)
    widths = [lanes * tuning.EXTREME_INTERLEAVING] if loop_hints.waits_for_an_extreme(loop) else []
    widths += [lanes, _EPILOGUE_LANES] if lanes > _EPILOGUE_LANES else [lanes]
    return Plan((*widths, 1), accumulators, prefetched)


def is_unrolled(loop: Counted) -> bool:
    """Whether a loop has so few trips that it may become straight-line code."""
    return is_short(loop.extent, tuning.LLVM_UNROLL_MAX_TRIPS)


def is_on_stack(data: Data) -> bool:
    """Whether a container is an array that LLVM keeps in registers, provided that its subscripts are constants."""
    return isinstance(data, Array) and data.storage is Storage.STACK


def slope(memlet: Memlet, loop: Counted, data: Mapping[str, Data]) -> Index | None:
    """The distance in elements between the accesses of successive trips, or None if that varies."""
    return _slope(memlet, data[memlet.container].strides, loop.symbol)


@lru_cache(maxsize=1024)
def _slope(memlet: Memlet, strides: tuple[Index, ...], symbol: str) -> Index | None:
    return flat_offset(memlet, strides).coefficient(symbol)


@lru_cache(maxsize=1024)
def flat_offset(memlet: Memlet, strides: tuple[Index, ...]) -> Index:
    """The distance of an element from its container's first. Each loop of a plan asks for it several times."""
    return memlet.address(strides)


def is_adjacent(distance: Index) -> bool:
    """Whether accesses at this distance are one vector in memory, forward or backward."""
    return distance.is_constant and abs(distance.offset) == 1


def _is_strided(distance: Index | None) -> bool:
    """Whether accesses at this distance take one lane at a time. Raises `NeedsOptimizer` if LLVM may do better."""
    if distance is None or (distance.is_constant and 1 < abs(distance.offset) <= _MAX_SHUFFLED_STRIDE):
        raise NeedsOptimizer
    return distance is not ZERO and not is_adjacent(distance)


def _accumulators(tasklets: Iterable[Tasklet], data: Mapping[str, Data]) -> dict[str, tuple[str, DType]]:
    """The scalars that are only ever combined with. Raises `NeedsOptimizer` if one cannot be split among lanes."""
    stores = [each for each in tasklets if isinstance(data[each.output.container], Scalar)]
    private = {each.output.container for each in stores if not each.wcr}
    found: dict[str, tuple[str, DType]] = {}
    for each in stores:
        name, dtype = each.output.container, each.value.dtype
        if name in private:
            continue
        if not isinstance(each.wcr, str) or (dtype.kind == "c" and each.wcr != "add"):
            raise NeedsOptimizer
        if found.setdefault(name, (each.wcr, dtype))[0] != each.wcr:
            raise NeedsOptimizer
    return found


def _has_independent_trips(loop: Counted, unit: Unit, memlets: Set[Memlet], accumulators: Iterable[str]) -> bool:
    """Whether no two trips share anything that is written, other than the accumulators."""
    data, stores = unit.sdfg.data, [each for each in find(Tasklet, loop.body) if each.output.subset]
    distances = [slope(each.output, loop, data) for each in stores]
    if ZERO in distances:
        return False
    arrays = {each.output.container for each in stores}
    if isinstance(loop, Map):
        combined = {each.output.container for each in stores if each.wcr}
        is_private = all(private_axis(loop, name) is not None for name in combined)
        return is_private and all(isinstance(data[name], Scalar) for name in loop.writes - arrays)
    # The scalars of a loop may outlive it. Each written buffer must be touched through one memlet alone.
    if loop.writes != arrays.union(accumulators) or not all(each and is_adjacent(each) for each in distances):
        return False
    sharing = (unit.aliases.sharing((name,)) for name in arrays)
    return all(sum(memlet.container in names for memlet in memlets) == 1 for names in sharing)
