"""Whether an innermost loop can be written in vectors, and how wide they are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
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
from sdfgjit.ir.nodes import Assign, Branch, Check, Counted, Map, Node, State, Tasklet
from sdfgjit.ir.operations import ELEMENTARY

# Up to this stride, loading whole vectors and shuffling them beats a load for each lane.
_MAX_SHUFFLED_STRIDE = 8
# Where vectors have more lanes, vectors of this many take most of the elements that are left.
_EPILOGUE_LANES = 8
# A short map is written in vectors narrower than the processor's only if they have this many bits.
_MIN_UNROLLED_BITS = 256
# The work of a body from which it pays to fill vectors one lane at a time, for each access that needs that.
_WORK_FOR_A_STRIDED_ACCESS = 8
# So many narrow elements in one trip are taken to be the pieces of wider numbers.
_FEWEST_PIECES = 4
# A body with less work waits for the addition of the trip before, unless it has several vectors of partial sums.
_WORK_THAT_HIDES_A_SUM = 8
# LLVM relates each comparison to those before it, so its time grows faster than the number of branches in a body.
_MAX_OPTIMIZED_BRANCHES = 40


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
    # Whether the trips depend on each other.
    is_in_order: bool = False


def planned(loop: Counted, unit: Unit) -> Plan:
    """The plan for an innermost loop. Raises `NeedsOptimizer` if LLVM may find a better one."""
    nodes = list(walk(loop.body))
    data, tasklets = unit.sdfg.data, [node for node in nodes if isinstance(node, Tasklet)]
    memlets = set(memlets_in(loop.body))
    accumulators = _accumulators(tasklets, data)
    is_plain = all(isinstance(node, (Tasklet, Assign, Branch, State)) for node in nodes)
    if not (is_plain and loop.reads.isdisjoint(accumulators) and _are_independent(loop, unit, memlets, accumulators)):
        if is_unrolled(loop) or not (_has_too_many_branches(nodes) or _stays_as_written(loop, unit, memlets)):
            raise NeedsOptimizer
        return Plan((1,), {}, is_in_order=True)
    if any(_is_close(slope(each.output, loop, data)) for each in tasklets):
        raise NeedsOptimizer  # It would interleave such stores.
    moving = [memlet for memlet in memlets if not loop.defines.isdisjoint(memlet.symbols)]
    strided = sum(_takes_single_lanes(memlet, loop, data) for memlet in moving)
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
    # One lane at a time, the bytes of a packed field become a single load.
    has_pieces = sum(data[memlet.container].dtype.itemsize < 4 for memlet in moving) >= _FEWEST_PIECES
    if strided and (has_pieces or not accumulators) and body_cost(loop.body) < _WORK_FOR_A_STRIDED_ACCESS * strided:
        return Plan((1,), accumulators)
    prefetches = isinstance(loop, Map) and vector_loops.suits(loop, unit)
    prefetched = vector_loops.streams(loop, data) if prefetches else []
    if prefetches and not strided and "+avx512vl" in unit.machine.features:
        return Plan((lanes,), accumulators, prefetched, has_masked_rest=True)
    has_sum = any(dtype.kind == "f" for _, dtype in accumulators.values())
    waits_for_a_sum = has_sum and not strided and body_cost(loop.body) < _WORK_THAT_HIDES_A_SUM
    widths = [lanes * tuning.EXTREME_INTERLEAVING] if loop_hints.waits_for_an_extreme(loop) or waits_for_a_sum else []
    widths += [lanes, _EPILOGUE_LANES] if lanes > _EPILOGUE_LANES else [lanes]
    return Plan((*widths, 1), accumulators, prefetched)


def memlets_in(body: Iterable[Node]) -> Iterator[Memlet]:
    """The memlets that the nodes, and those nested in them, read or write."""
    return (memlet for node in walk(body) for memlet in (*node.inputs, *node.outputs))


def is_unrolled(loop: Counted) -> bool:
    """Whether a loop has so few trips that it may become straight-line code."""
    return is_short(loop.extent, tuning.LLVM_UNROLL_MAX_TRIPS) and not _sums_costly_terms(loop)


def _sums_costly_terms(loop: Counted) -> bool:
    """Whether a loop that fills a vector reduces, and has elementary functions, of which copies would gain nothing."""
    if is_short(loop.extent, _EPILOGUE_LANES) or not all(isinstance(node, Tasklet) for node in loop.body):
        return False
    tasklets = list(find(Tasklet, loop.body))
    reduces = any(each.wcr and not each.output.subset for each in tasklets)
    return reduces and any(part.name in ELEMENTARY for each in tasklets for part in each.value.operations)


def is_on_stack(data: Data) -> bool:
    """Whether a container is an array that LLVM keeps in registers, provided that its subscripts are constants."""
    return isinstance(data, Array) and data.transient and data.storage is Storage.STACK


def slope(memlet: Memlet, loop: Counted, data: Mapping[str, Data]) -> Index | None:
    """The distance in elements between the accesses of successive trips, or None if that varies."""
    if not (memlet.symbols & loop.defines) <= {loop.symbol}:
        return None
    return _slope(memlet, data[memlet.container].strides, loop.symbol)


@lru_cache(maxsize=1024)
def _slope(memlet: Memlet, strides: tuple[Index, ...], symbol: str) -> Index | None:
    return flat_offset(memlet, strides).coefficient(symbol)


@lru_cache(maxsize=1024)
def flat_offset(memlet: Memlet, strides: tuple[Index, ...]) -> Index:
    """The distance of an element from its container's first. Each loop of a plan asks for it several times."""
    return memlet.address(strides)


def is_adjacent(distance: Index | None) -> bool:
    """Whether accesses at this distance are one vector in memory, forward or backward."""
    return distance is not None and distance.is_constant and abs(distance.offset) == 1


def is_shuffled(distance: Index | None, dtype: DType) -> bool:
    """Whether loads at this distance are one wide load, from which a shuffle picks the lanes."""
    return distance is not None and _is_close(distance) and distance.offset > 0 and dtype.kind not in "bc"


def _is_close(distance: Index | None) -> bool:
    return distance is not None and distance.is_constant and 1 < abs(distance.offset) <= _MAX_SHUFFLED_STRIDE


def _takes_single_lanes(memlet: Memlet, loop: Counted, data: Mapping[str, Data]) -> bool:
    """Whether an access needs an instruction for each lane."""
    distance = slope(memlet, loop, data)
    if distance is ZERO or is_shuffled(distance, data[memlet.container].dtype):
        return False
    if _is_close(distance):
        raise NeedsOptimizer
    return not is_adjacent(distance)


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


def _are_independent(loop: Counted, unit: Unit, memlets: Set[Memlet], accumulators: Iterable[str]) -> bool:
    """Whether no two trips share anything that is written, other than the accumulators."""
    data, stores = unit.sdfg.data, [each for each in find(Tasklet, loop.body) if each.output.subset]
    distances = [slope(each.output, loop, data) for each in stores]
    if ZERO in distances or None in distances:
        return False
    arrays = {each.output.container for each in stores}
    if isinstance(loop, Map):
        combined = {each.output.container for each in stores if each.wcr}
        has_one_name = all(unit.aliases.sharing((name,)) & loop.touches == {name} for name in combined)
        is_private = has_one_name and all(private_axis(loop, name) is not None for name in combined)
        return is_private and all(isinstance(data[name], Scalar) for name in loop.writes - arrays)
    # The scalars of a loop may outlive it. Each written buffer must be touched through one memlet alone.
    if loop.writes != arrays.union(accumulators) or not all(map(is_adjacent, distances)):
        return False
    sharing = (unit.aliases.sharing((name,)) for name in arrays)
    return all(sum(memlet.container in names for memlet in memlets) == 1 for names in sharing)


def _has_too_many_branches(nodes: Sequence[Node]) -> bool:
    """Whether a body only computes, and would keep LLVM's optimizer busy for long."""
    only_computes = all(isinstance(node, (Tasklet, Assign, Branch, Check, State)) for node in nodes)
    return only_computes and sum(isinstance(node, Branch) for node in nodes) > _MAX_OPTIMIZED_BRANCHES


def _stays_as_written(loop: Counted, unit: Unit, memlets: Set[Memlet]) -> bool:
    """Whether LLVM could neither vectorize a loop, nor drop its checks, nor keep its elements in registers."""
    nodes = list(walk(loop.body))
    if not all(isinstance(node, (Tasklet, Assign, Check, State)) for node in nodes):
        return False
    stored = [node.output for node in nodes if isinstance(node, Tasklet) and node.output.subset]
    checks = [node.condition for node in nodes if isinstance(node, Check)]
    for memlet in stored:
        sharing = unit.aliases.sharing((memlet.container,))
        is_alone = all(other is memlet or other.container not in sharing for other in memlets)
        if not is_alone or loop.defines.isdisjoint(memlet.symbols):
            return False
    if checks:
        return all(any(loop.defines & memlet.symbols for memlet in check.reads) for check in checks)
    is_scatter = any((memlet.symbols & loop.defines) - {loop.symbol} for memlet in stored)
    return is_scatter or (bool(stored) and _carries_a_running_value(nodes))


def _carries_a_running_value(nodes: Sequence[Node]) -> bool:
    """Whether each trip uses a scalar that the one before has computed from it, other than by counting."""
    updates = (node for node in nodes if isinstance(node, Tasklet) and not node.output.subset and not node.wcr)
    for update in updates:
        name = update.output.container
        first, *others = (node for node in nodes if name in node.touches and not node.bodies)
        is_counter = len(update.value.operations) == 1 and update.reads == {name}
        if others and name in first.reads and name in update.reads and not is_counter:
            return True
    return False
