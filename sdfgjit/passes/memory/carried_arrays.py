"""Gives an array that a loop rebinds element by element (`x = x + dt * v`) one buffer for all the trips.

Each trip copies its new array back. Fusion removes the copy, and the loop can then move inside the map.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import perfect_nest, renamed
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Loop, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, copy_into, rewrite_each


class _Carried(NamedTuple):
    load: Bind  # Of the last trip's array, from the carrier.
    allocation: Alloc
    store: Bind


def keep_carried_arrays(sdfg: SDFG) -> SDFG:
    aliases = Aliases(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Loop) and node.contains(Bind) and (carried := legal_arrays(node, outside, aliases)):
            if is_worthwhile(node, carried):
                return (Branch(at_most(1, node.extent), _in_place(node, carried, sdfg.names), line=node.line),)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def legal_arrays(loop: Loop, outside: Outside, aliases: Aliases) -> list[_Carried] | None:
    """Each binding must pass on a whole fresh array, and the loop must not store to the arrays that it is handed."""
    binds = [node for node in loop.body if isinstance(node, Bind)]
    rest = [node for node in loop.body if not isinstance(node, Bind)]
    if loop.jumps or loop.raises or any(node.contains(Bind) for node in rest):
        return None
    allocations = {node.container: node for node in rest if isinstance(node, Alloc)}
    stores = {node.container: node for node in binds if node.source.container in allocations}
    loads = {node.source.container: node for node in binds if node.source.container in stores}
    if loads.keys() != stores.keys() or len(binds) != 2 * len(stores):
        return None
    carried = [_Carried(loads[name], allocations[store.source.container], store) for name, store in stores.items()]
    written = frozenset().union(*(node.writes for node in rest)) - allocations.keys()
    for load, allocation, store in carried:
        old, new = load.data, allocation.data
        if (old.dtype, old.shape, old.strides) != (new.dtype, new.shape, new.strides):
            return None
        if any(index is not ZERO for index in store.source.subset) or not new.symbols.isdisjoint(loop.defines):
            return None
        if not outside.isdisjoint((load.container, allocation.container)):
            return None
        if not written.isdisjoint(aliases.sharing([load.container])) or loop.body.index(load) > loop.body.index(store):
            return None
    # Two names for one array must still be that afterwards.
    return carried if len({each.allocation for each in carried}) == len(carried) else None


def is_worthwhile(loop: Loop, carried: Sequence[_Carried]) -> bool:
    """All maps must fuse with the copies: they have one shape, and use what the loop writes only at their position."""
    shape = carried[0].allocation.data.shape
    for node in loop.body:
        if isinstance(node, (Alloc, Bind)) or (isinstance(node, Tasklet) and not any(m.subset for m in node.outputs)):
            continue
        maps, inner = perfect_nest(node, Map)
        extents = {symbol(scope.symbol): scope.extent for scope in maps}
        changing = (access.memlet for access in accesses(node) if access.memlet.container in loop.writes)
        subsets = {memlet.subset for memlet in changing if memlet.subset}
        if not maps or any(each.bodies for each in inner) or any(access.wcr for access in accesses(node)):
            return False
        if [tuple(map(extents.get, subset)) for subset in subsets] != [shape]:
            return False
    return True


def _in_place(loop: Loop, carried: Sequence[_Carried], names: Names) -> Body:
    before: list[Node] = []
    after: list[Node] = []
    body = tuple(node for node in loop.body if not isinstance(node, Bind))
    for load, allocation, store in carried:
        kept = replace(allocation, container=names.fresh(allocation.container))
        old, new = (Memlet.whole(each.container, kept.data.shape) for each in (load, allocation))
        before += [load, kept, copy_into(kept, old, names)]
        body = (*renamed(body, load.container, kept.container), copy_into(kept, new, names))
        after += renamed((store,), allocation.container, kept.container)
    return (*before, replace(loop, body=body), *after)
