"""Packing: a matrix that inner loops keep walking along its slow axis gets a transposed copy.

map i, k:                                ->    alloc a.packed: float64[n, m] strides [1, n]
  map j in 0:i + 1:                            map k, j:  a.packed[j, k] = a[j, k]
    c[i, j] <add>= a[i, k] * a[j, k]           map i, k:
                                                 map j in 0:i + 1:
                                                   c[i, j] <add>= a.packed[i, k] * a.packed[j, k]
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import Access, accesses, accesses_in
from sdfgjit.analysis.cost import FAR, step_cost
from sdfgjit.analysis.propagation import clamped, propagate
from sdfgjit.ir.bodies import leaves, nested_in, renamed, walk
from sdfgjit.ir.data import Array, Data
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ONE, symbol
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Bind, Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.loops.map_sinking import will_sink
from sdfgjit.passes.primitives.refusals import require


def pack_transposed(context: PassContext) -> SDFG:
    """The pass Packing."""
    data = dict(context.data)

    def visit(body: Body) -> Iterator[Node]:
        """The body with each copy made as far out as it can be."""
        for node in body:
            if isinstance(node, Counted) and not node.contains(LibraryCall, Bind) and not node.jumps:
                for name, axis in _wanted_copies(node, data).items():
                    with context.attempt(node):
                        require(node.writes.isdisjoint(context.aliases.sharing([name])), f"it may change `{name}`")
                        *packing, node = _packed(node, name, axis, data, context.names)
                        yield from packing
            yield node if is_library_choice(node) else node.with_bodies(visit)

    return context.sdfg.with_body(tuple(visit(context.sdfg.body)))


def _wanted_copies(nest: Counted, data: Mapping[str, Data]) -> dict[str, int]:
    """The matrices whose every element is read again and again across rows, and the axis that should be fast."""
    repeated = {access.memlet for access in accesses(nest) if _is_repeated(access)}
    if not repeated:
        return {}
    sinking = tuple(node for node in walk([nest]) if isinstance(node, Map) and will_sink(node, data))
    # For each matrix, the axis that each of its innermost walks wants fast, or None where a copy would not help.
    wanted: defaultdict[str, set[int | None]] = defaultdict(set)
    for leaf in set(leaves((nest,))) - set(leaves(sinking)):
        for memlet in (access.memlet for access in accesses_in(leaf.body)):
            moving = [axis for axis, index in enumerate(memlet.subset) if leaf.symbol in index.symbols]
            if len(memlet.subset) == 2 and moving and not leaf.extent.is_constant:
                is_straight = len(moving) == 1 and memlet.subset[moving[0]].coefficient(leaf.symbol) is ONE
                gains = is_straight and memlet in repeated and step_cost(memlet, leaf.symbol, data) == FAR
                wanted[memlet.container].add(moving[0] if gains else None)
    return {name: axis for name in sorted(wanted) for axis in (0, 1) if wanted[name] == {axis}}


def _is_repeated(access: Access) -> bool:
    """Whether an access sweeps a whole matrix, inside more long ranges than that takes."""
    depth = sum(not (each.stop - each.start).is_constant for each in access.ranges)
    symbols = {each.symbol for each in access.ranges}
    is_sweep = not access.dynamic and all(index.symbols & symbols for index in access.memlet.subset)
    return is_sweep and depth >= tuning.PACKING_MIN_DEPTH


def _packed(nest: Node, name: str, axis: int, data: dict[str, Data], names: Names) -> Body:
    """The copy's allocation, the maps that fill the part that the nest reads, and the nest reading it."""
    source, packed, line, order = data[name], names.fresh(f"{name}.packed"), nest.line, (1 - axis, axis)
    spans = clamped(propagate(nest, data, is_write=False)[name].memlet, source)
    position = [symbol(names.fresh("i")) for _ in spans]
    store = Tasklet(Memlet.element(packed, position), Read(source.dtype, Memlet.element(name, position)), line=line)
    copy = nested_in((Map(str(position[k]), *spans[k], (), line=line) for k in order), (store,))
    data[packed] = layout = Array.dense(source.dtype, source.shape, order)
    return (Alloc(packed, layout, line=line), *copy, *renamed((nest,), name, packed))
