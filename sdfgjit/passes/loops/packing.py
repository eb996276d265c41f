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
from sdfgjit.ir.bodies import find, leaves, nested_in, renamed
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ONE
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Bind, Body, Counted, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.loops.map_sinking import will_sink
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import Rewriter, element


def pack_transposed(context: PassContext) -> SDFG:
    """The pass Packing."""
    rewriter = context.rewriter(None)

    def visit(body: Body) -> Iterator[Node]:
        """The body with each copy made as far out as it can be."""
        for node in body:
            if isinstance(node, Counted) and not node.contains(LibraryCall, Bind) and not node.jumps:
                for name, axis in _wanted_copies(node, rewriter.data).items():
                    with context.attempt(node):
                        require(node.writes.isdisjoint(context.aliases.sharing([name])), f"it may change `{name}`")
                        *packing, node = _packed(node, name, axis, rewriter.at(node.line))
                        yield from packing
            yield node if is_library_choice(node) else node.with_bodies(visit)

    return context.sdfg.with_body(tuple(visit(context.sdfg.body)))


def _wanted_copies(nest: Counted, data: Mapping[str, Data]) -> dict[str, int]:
    """The matrices whose every element is read again and again across rows, and the axis that should be fast."""
    repeated = {access.memlet for access in accesses(nest) if _is_repeated(access)}
    if not repeated:
        return {}
    sinking = tuple(node for node in find(Map, [nest]) if will_sink(node, data))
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


def _packed(nest: Node, name: str, axis: int, rewriter: Rewriter) -> Body:
    """The copy's allocation, the maps that fill the part that the nest reads, and the nest reading it."""
    source, order = rewriter.data[name], (1 - axis, axis)
    packed = rewriter.array(f"{name}.packed", source.dtype, source.shape, order)
    spans = clamped(propagate(nest, rewriter.data, is_write=False)[name].memlet, source)
    position = [rewriter.symbol("i") for _ in spans]
    store = rewriter.store(element(packed, *position), Memlet.element(name, position))
    copy = nested_in((Map(str(position[k]), *spans[k], (), line=nest.line) for k in order), (store,))
    return (packed, *copy, *renamed((nest,), name, packed.container))
