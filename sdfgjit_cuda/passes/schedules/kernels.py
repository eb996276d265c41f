"""Makes a kernel of a box of independent iterations, or of a sequence. The host works out its shape at the launch."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import body_cost, is_short, stride_cost
from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import outermost_maps, rewrite_nodes, walk
from sdfgjit.ir.expr import at_most, index_value, select
from sdfgjit.ir.index import ONE, Index, as_index, maximum, minimum
from sdfgjit.ir.nodes import Assign, Body, Node, State
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import BLOCK_THREADS, GROUP, GROUPS, POSITIONS, WARP, Kernel, Prefix, Spread
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import largest, widths
from sdfgjit_cuda.passes.nests import Nest, Reciprocal, nest_of, unravelled
from sdfgjit_cuda.passes.schedules.lanes import ITEMS_PER_THREAD, in_order, native_lanes, share_among_lanes, unrolling
from sdfgjit_cuda.passes.schedules.scratch import RESIDENT_THREADS, with_scratch

# A kernel's only block is larger than others, if its body is simple enough to do with half as many registers.
_LONE_BLOCK_THREADS, _DEAREST_FOR_LONE_BLOCK = 512, 100
MOST_GROUPS = 1 << 24


def grid_kernel(nest: Nest, context: Context, line: SourceLine | None) -> Body:
    """Updates that conflict across the nest are already atomic."""
    host, flat = Definitions(context.names, line), context.symbol("item")
    total = _defined("items", nest.volume, host)
    groups, unroll = minimum(total, MOST_GROUPS), 1
    if has_lanes(nest):
        lanes, most = _lanes(nest, total, host, context)
        body = share_among_lanes(nest.guarded, context)
    else:
        lanes, most, body = ONE, 1, in_order(nest.guarded)
        if (unroll := unrolling(body)) > 1:
            groups = minimum(groups, maximum((total + unroll - 1) // unroll, RESIDENT_THREADS))
    body, groups = with_scratch(body, groups, lanes, host, context)
    if nest.maps:
        before, body = unravelled(nest.maps, flat, body, context)
        body = (*before, Spread(str(flat), GROUP, total, body, GROUPS, unroll=unroll, line=line))
    return launched(Kernel(groups, lanes, most, body, line=line), host)


def sequence_kernel(body: Body, context: Context, line: SourceLine | None) -> Body:
    return grid_kernel(Nest((), (), body), context, line)


def launched(kernel: Kernel, host: Definitions) -> Body:
    """What the host does first, and the kernel."""
    inside = kernel.defines | POSITIONS
    lifted = [node for node in walk(kernel.body) if isinstance(node, Reciprocal) and node.symbols.isdisjoint(inside)]

    def rewrite(node: Node) -> Iterable[Node]:
        return () if node in lifted else (node,)

    given = {node.symbol: Assign(node.symbol, node.value, line=kernel.line) for node in lifted}
    return (*host.nodes, *given.values(), replace(kernel, body=rewrite_nodes(kernel.body, rewrite)))


def has_lanes(nest: Nest) -> bool:
    """Whether an iteration has work for more than one thread."""
    return bool(native_lanes(nest.body)) or not is_short(width_of(nest))


def width_of(nest: Nest) -> Index:
    found = widths(nest.body, nest.ranges, nest.symbols | State(nest.body).defines)
    return largest(each or as_index(WARP) for each in found)


def _lanes(nest: Nest, total: Index, host: Definitions, context: Context) -> tuple[Index, int]:
    if needed := native_lanes(nest.body):
        return as_index(max(needed)), max(needed)
    most = BLOCK_THREADS if nest.maps or body_cost(nest.body) > _DEAREST_FOR_LONE_BLOCK else _LONE_BLOCK_THREADS
    width = _defined("width", width_of(nest), host)
    # Enough to fill the device, and if neighbouring lanes read neighbouring elements, enough for whole cache lines.
    wanted = minimum(width, as_index(RESIDENT_THREADS // 2) // maximum(total, 1))
    if not nest.maps or not _is_better_across(nest, context):
        wanted = maximum(wanted, width // ITEMS_PER_THREAD)
    wanted, lanes = _defined("wanted", wanted, host), index_value(most)
    for power in reversed(range(most.bit_length() - 1)):
        lanes = select(at_most(wanted, 1 << power), index_value(1 << power), lanes)
    return host.define("lanes", lanes), most


def _is_better_across(nest: Nest, context: Context) -> bool:
    """Whether the nest's own iterations are closer in memory than those of the maps inside."""
    own = inner = 0
    for node in (*outermost_maps(nest.body), *(each for each in nest.body if isinstance(each, Prefix))):
        deeper = nest_of(node, context)
        found = [access for access in accesses_in(deeper.body) if not context.is_scalar(access.memlet.container)]
        own += stride_cost(found, nest.maps[-1].symbol, context.data)
        inner += stride_cost(found, deeper.maps[-1].symbol, context.data)
    return own < inner


def _defined(hint: str, value: Index, host: Definitions) -> Index:
    return value if value.is_constant or value.name else host.define(hint, value)
