"""Makes a kernel of a nest of independent iterations. The host works out the kernel's shape at the launch.

Each iteration goes to one group. That is a single thread, unless the iteration has maps for several lanes to share. A
sequence of statements is a nest of no maps, and so gets one group.
"""

from dataclasses import replace

from sdfgjit.analysis.cost import body_cost, is_short, stride_cost
from sdfgjit.analysis.extents import ranges_of
from sdfgjit.ir.bodies import find, in_order, outermost_maps, rewrite_kind
from sdfgjit.ir.expr import at_most, index_value, select
from sdfgjit.ir.index import ONE, Index, as_index, ceil_div, maximum, minimum
from sdfgjit.ir.nodes import Assign, Body, State
from sdfgjit_cuda.nodes import BLOCK_THREADS, GROUP, GROUPS, POSITIONS, WARP, Kernel, Prefix, Spread
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Nest, Reciprocal, nest_of, unravelled
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.lanes import share_among_lanes, unroll_factor
from sdfgjit_cuda.passes.schedules.scratch import with_scratch
from sdfgjit_cuda.passes.widths import largest, native_lanes, widths


def grid_kernel(nest: Nest, rewriter: GpuRewriter) -> Body:
    """Return the kernel, after the host's definitions. Updates that conflict across the nest must be atomic already."""
    rewriter, item = rewriter.with_own_preamble(), rewriter.symbol("item")
    items = _defined("items", nest.volume, rewriter)
    groups, unroll = minimum(items, tuning.MAX_GROUPS), 1
    if has_lanes(nest):
        lanes, max_lanes = _lanes(nest, items, rewriter)
        body = share_among_lanes(nest.guarded, rewriter)
    else:
        lanes, max_lanes, body = ONE, 1, in_order(nest.guarded)
        unroll = unroll_factor(body)
        if unroll > 1:
            groups = minimum(groups, maximum(ceil_div(items, unroll), tuning.RESIDENT_THREADS))
    body, groups = with_scratch(body, groups, lanes, rewriter)
    if nest.maps:
        before, body = unravelled(nest.maps, item, body, rewriter)
        body = (*before, Spread(str(item), GROUP, items, body, GROUPS, unroll=unroll, line=rewriter.line))
    return launched(Kernel(groups, lanes, max_lanes, body, line=rewriter.line), rewriter)


def launched(kernel: Kernel, rewriter: GpuRewriter) -> Body:
    """Return the kernel after the preamble. Reciprocals that are the same in all threads go to the host too."""
    inside = kernel.defines | POSITIONS
    lifted = [node for node in find(Reciprocal, kernel.body) if node.symbols.isdisjoint(inside)]
    reciprocals = {node.symbol: Assign(node.symbol, node.value, line=kernel.line) for node in lifted}
    body = rewrite_kind(kernel.body, Reciprocal, lambda node: () if node in lifted else (node,))
    return *rewriter.preamble, *reciprocals.values(), replace(kernel, body=body)


def has_lanes(nest: Nest) -> bool:
    """Whether an iteration has work for more than one thread."""
    return bool(native_lanes(nest.body)) or not is_short(width_of(nest))


def width_of(nest: Nest) -> Index:
    """Return the most iterations of a map within one of the nest's. One whose size is data counts as a warp's worth."""
    found = widths(nest.body, ranges_of(*nest.maps), nest.symbols | State(nest.body).defines)
    return largest(each or as_index(WARP) for each in found)


def _lanes(nest: Nest, items: Index, rewriter: GpuRewriter) -> tuple[Index, int]:
    """Return the size of a group, which is a power of two, and the most that it can be."""
    if needed := native_lanes(nest.body):
        return as_index(max(needed)), max(needed)
    is_lone_and_simple = not nest.maps and body_cost(nest.body) <= tuning.MAX_LONE_BLOCK_COST
    most = tuning.LONE_BLOCK_THREADS if is_lone_and_simple else BLOCK_THREADS
    width = _defined("width", width_of(nest), rewriter)
    # Enough to fill the device, and if neighbouring lanes read neighbouring elements, enough for whole cache lines.
    wanted = minimum(width, as_index(tuning.RESIDENT_THREADS // 2) // maximum(items, 1))
    if not nest.maps or not _is_closer_across_groups(nest, rewriter):
        wanted = maximum(wanted, width // tuning.ITEMS_PER_THREAD)
    wanted = _defined("wanted", wanted, rewriter)
    rounded_up = index_value(most)
    for power in reversed(range(most.bit_length() - 1)):
        rounded_up = select(at_most(wanted, 1 << power), index_value(1 << power), rounded_up)
    return rewriter.define("lanes", rounded_up), most


def _is_closer_across_groups(nest: Nest, rewriter: GpuRewriter) -> bool:
    """Whether the nest's own iterations are closer in memory than those of the maps and scans inside."""
    across = within = 0
    for node in (*outermost_maps(nest.body), *(each for each in nest.body if isinstance(each, Prefix))):
        inner = nest_of(node, rewriter)
        found = rewriter.array_accesses(inner.body)
        across += stride_cost(found, nest.maps[-1].symbol, rewriter.data)
        within += stride_cost(found, inner.maps[-1].symbol, rewriter.data)
    return across < within


def _defined(hint: str, value: Index, rewriter: GpuRewriter) -> Index:
    """Return a symbol that the host defines as the value, unless that is a number or a symbol already."""
    return value if value.is_constant or value.name else rewriter.define(hint, value)
