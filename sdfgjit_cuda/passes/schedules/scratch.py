"""Places the arrays that a kernel allocates: tiny ones with their thread, and the others in slices of one buffer.

    kernel:                         alloc rows: float64[groups, N]
      alloc row: float64[N]   ->    kernel:
      row[j] = ...                    rows[#group, j] = ...

The buffer has a limit, so a kernel with large arrays gets fewer groups, each of which takes more iterations.
"""

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.extents import volume
from sdfgjit.ir.bodies import find, rewrite_kind, with_axes
from sdfgjit.ir.data import Storage
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, product
from sdfgjit.ir.nodes import Alloc, Body
from sdfgjit_cuda.nodes import GROUP, LANE, LANES, Spread
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.rewriter import GpuRewriter


def with_scratch(body: Body, groups: Index, lanes: Index, rewriter: GpuRewriter) -> tuple[Body, Index]:
    """Return a kernel's body with its arrays placed, and for how many of the groups there is room.

    The allocations of the buffers are added to the rewriter's preamble.
    """
    allocations = {node.container: node for node in find(Alloc, body)}
    # An array belongs to a thread if it is allocated where each lane has iterations of its own, and else to a group.
    spreads = (node for node in find(Spread, body) if node.is_joined)
    of_threads = allocated_in(body if lanes is ONE else spreads)
    local = {name for name in of_threads if is_short(product(allocations[name].data.shape), tuning.MAX_LOCAL_ELEMENTS)}
    # The other arrays, each with its number of slices for one group.
    slices = {node: lanes if name in of_threads else ONE for name, node in allocations.items() if name not in local}

    if slices and groups is not ONE:
        sizes = (volume(node.data.shape) * node.data.dtype.itemsize * count for node, count in slices.items())
        that_fit = maximum(as_index(tuning.MAX_SCRATCH_BYTES) // maximum(sum(sizes, ZERO), 1), 1)
        # More groups than can run at once would only need more slices.
        that_run = as_index(tuning.RESIDENT_THREADS) // lanes
        groups = rewriter.define("groups", minimum(groups, minimum(that_run, that_fit)))
    for node, count in slices.items():
        name, axes = node.container, [axis + 1 for axis in node.data.order]
        # The axis of the threads is the fastest, so that neighbouring threads get neighbouring elements.
        order, own = ([*axes, 0], GROUP * LANES + LANE) if name in of_threads else ([0, *axes], GROUP)
        buffer = rewriter.at(node.line).array(name, node.data.dtype, [groups * count, *node.data.shape], order)
        rewriter.preamble.append(buffer)
        body = with_axes(body, name, buffer.container, [own])
    return rewrite_kind(body, Alloc, lambda x: (x.in_storage(Storage.STACK),) if x.container in local else ()), groups
