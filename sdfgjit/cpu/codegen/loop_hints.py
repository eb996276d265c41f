"""What LLVM is told about a loop: whether its iterations are independent, and how far to unroll it."""

from collections.abc import Mapping

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import body_cost, is_short, step_cost
from sdfgjit.analysis.dependence import Dependences, private_axis
from sdfgjit.cpu.scalar.lowering import EXTREME_REDUCTIONS
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet

# This also stops the vectorizer from interleaving, unless a count is given.
NOT_UNROLLED = '!{!"llvm.loop.unroll.disable"}'
NOT_VECTORIZED = '!{!"llvm.loop.vectorize.width", i32 1}'
_INTERLEAVED = f'!{{!"llvm.loop.interleave.count", i32 {tuning.EXTREME_INTERLEAVING}}}'


def unrolling(node: nodes.Counted) -> list[str]:
    """The metadata that keeps LLVM from unrolling a long loop, which mostly only costs compile time."""
    if is_short(node.extent, tuning.LLVM_UNROLL_MAX_TRIPS):
        return []
    return [NOT_UNROLLED, _INTERLEAVED] if waits_for_an_extreme(node) else [NOT_UNROLLED]


def waits_for_an_extreme(node: nodes.Counted) -> bool:
    """Whether the loop is bound by the latency of a floating-point maximum or minimum.

    A step that honours NaN is a chain of three instructions, and with one accumulator the steps cannot overlap.
    """
    tasklets = [each for each in node.body if isinstance(each, nodes.Tasklet)]
    if len(tasklets) < len(node.body) or body_cost(tasklets) >= tuning.EXTREME_HIDDEN_WORK:
        return False
    return any(
        each.wcr in EXTREME_REDUCTIONS and each.value.dtype.kind == "f" and node.symbol not in each.output.symbols
        for each in tasklets
    )


def has_independent_accesses(node: nodes.Counted, data: Mapping[str, Data], dependences: Dependences) -> bool:
    """Whether no two iterations touch one element of memory, even through a WCR or a private array."""
    if not isinstance(node, nodes.Map) or node.contains(nodes.Alloc, nodes.While, LibraryCall):
        return False
    # Only a loop whose inner ones are unrolled can be vectorized.
    if not all(inner.extent.is_constant for inner in find(nodes.Counted, node.body)):
        return False
    found = [access for access in accesses(node) if not isinstance(data[access.memlet.container], Scalar)]
    if any(private_axis(node, name) is None for name in {access.memlet.container for access in found if access.wcr}):
        return False
    # Given this promise, LLVM also ignores the order within an iteration when it groups strided accesses.
    memlets = (access.memlet for access in found)
    apart = (m for m in memlets if step_cost(m, node.symbol, data) > 1 or data[m.container].dtype.kind == "c")
    strided = dependences.aliases.sharing(memlet.container for memlet in apart)
    return strided.isdisjoint(node.writes) or not _returns_to_a_store(node.body, node.touches - strided, dependences)


def reads_of_swapped_buffers(node: nodes.Counted, dependences: Dependences) -> list[Memlet]:
    """The reads that only seem to LLVM to depend on the body's stores, and should be loaded before them.

    Behind a store, it would hand such an element on to the next trip as a neighbour, and then not vectorize.
    """
    apart = dependences.aliases.sharing(node.writes) - dependences.changes(node)
    if not apart or not all(isinstance(each, nodes.Tasklet) for each in node.body):
        return []
    return [access.memlet for access in accesses(node) if access.memlet.container in apart]


def _returns_to_a_store(body: nodes.Body, ignoring: frozenset[str], dependences: Dependences) -> bool:
    """Whether an element may be touched again after it was stored."""
    for position, node in enumerate(body):
        if node.writes <= ignoring:
            continue
        pairs = [*dependences.conflicts((node,), body[position + 1 :], (), ignoring, commuting=False)]
        if isinstance(node, nodes.Counted):
            pairs += dependences.conflicts(node.body, node.body, [(node, "<")], ignoring, commuting=False)
        if any(earlier.is_write for earlier, _ in pairs):
            return True
        if any(_returns_to_a_store(nested, ignoring, dependences) for nested in node.bodies):
            return True
    return False
