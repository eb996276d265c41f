"""Places the arrays that a kernel allocates: tiny ones with their thread, the others in slices of one buffer."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.bodies import rewrite_nodes, walk, with_axis
from sdfgjit.ir.data import Storage
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, product
from sdfgjit.ir.nodes import Alloc, Body, Node
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import GROUP, LANE, LANES, Spread
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume

# About what the largest GPUs hold at once. More groups would only need more slices.
RESIDENT_THREADS = 1 << 18
_MOST_LOCAL_ELEMENTS = 64
_MOST_SCRATCH_BYTES = 1 << 29


def with_scratch(body: Body, groups: Index, lanes: Index, host: Definitions, context: Context) -> tuple[Body, Index]:
    """Also gives how many of the groups there is room for. The buffers' allocations are added to `host`."""
    shared_out = allocated_in(node for node in walk(body) if isinstance(node, Spread) and node.is_joined)
    allocations = {node.container: node for node in walk(body) if isinstance(node, Alloc)}
    shapes = {name: node.data.shape for name, node in allocations.items()}
    of_threads = {name for name in allocations if lanes is ONE or name in shared_out}
    local = {name for name in of_threads if is_short(product(shapes[name]), _MOST_LOCAL_ELEMENTS)}
    sliced = {name: node for name, node in allocations.items() if name not in local}
    copies = {name: lanes if name in of_threads else ONE for name in sliced}
    if sliced and groups is not ONE:
        size = sum(
            (volume(shapes[name]) * copies[name] * each.data.dtype.itemsize for name, each in sliced.items()), ZERO
        )
        room = minimum(
            as_index(RESIDENT_THREADS) // lanes, maximum(as_index(_MOST_SCRATCH_BYTES) // maximum(size, 1), 1)
        )
        groups = host.define("groups", minimum(groups, room))
    for name, node in sliced.items():
        axes = [k + 1 for k in node.data.order]
        # Neighbouring threads get neighbouring elements.
        order, slot = ([*axes, 0], GROUP * LANES + LANE) if name in of_threads else ([0, *axes], GROUP)
        buffer = context.allocate(name, node.data.dtype, [groups * copies[name], *shapes[name]], node.line, order)
        host.nodes.append(buffer)
        body = with_axis(body, name, buffer.container, 0, slot)

    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, Alloc):
            return (node,)
        return (replace(node, data=replace(node.data, storage=Storage.STACK)),) if node.container in local else ()

    return rewrite_nodes(body, rewrite), groups
