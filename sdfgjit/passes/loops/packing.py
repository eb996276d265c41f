"""Gives a matrix that inner loops keep walking along its slow axis a transposed copy."""

from collections.abc import Iterable, Iterator, Mapping

from sdfgjit.analysis.accesses import Access, accesses, accesses_in
from sdfgjit.analysis.cost import FAR, step_cost
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.analysis.propagation import propagate
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import leaves, renamed, walk
from sdfgjit.ir.data import Array, Data
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ONE, maximum, minimum, symbol
from sdfgjit.ir.library import LibraryNode, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Counted, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.loops import map_sinking


def pack_transposed(sdfg: SDFG) -> SDFG:
    dependences, data = Dependences(sdfg), dict(sdfg.data)

    def visit(body: Body) -> Iterator[Node]:
        for node in body:
            if is_library_choice(node):
                yield node
                continue
            if isinstance(node, Counted) and not node.contains(LibraryNode, nodes.Bind) and not node.jumps:
                for name, axis in worthwhile_copies(node, data).items():
                    if is_legal(node, name, dependences):
                        *packing, node = _packed(node, name, axis, data, sdfg.names)
                        yield from packing
            yield node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def is_legal(node: Node, container: str, dependences: Dependences) -> bool:
    return node.writes.isdisjoint(dependences.aliases.sharing([container]))


def worthwhile_copies(node: Counted, data: Mapping[str, Data]) -> dict[str, int]:
    """The matrices whose every element is read again and again across rows, and the axis that should be fast."""
    maps = (each for each in walk([node]) if isinstance(each, Map))
    sinking = [each for each in maps if map_sinking.is_legal(each) and map_sinking.is_worthwhile(each, data)]
    wanted: dict[str, set[int]] = {}
    repeated = {access.memlet for access in accesses(node) if _is_repeated(access)}
    for leaf in set(leaves((node,))) - {leaf for each in sinking for leaf in leaves((each,))}:
        for memlet in (access.memlet for access in accesses_in(leaf.body)):
            moving = [k for k, index in enumerate(memlet.subset) if leaf.symbol in index.symbols]
            if len(memlet.subset) == 2 and moving and not leaf.extent.is_constant:
                is_far = (
                    step_cost(memlet, leaf.symbol, data) == FAR
                    and memlet.subset[moving[0]].coefficient(leaf.symbol) is ONE
                )
                wanted.setdefault(memlet.container, set()).add(
                    moving[0] if is_far and memlet in repeated and len(moving) == 1 else -1
                )
    return {name: min(axes) for name, axes in sorted(wanted.items()) if len(axes) == 1 and -1 not in axes}


def _is_repeated(access: Access) -> bool:
    long_ranges = [each for each in access.ranges if not (each.stop - each.start).is_constant]
    symbols = {each.symbol for each in access.ranges}
    return (
        len(long_ranges) > 2 and not access.dynamic and all(index.symbols & symbols for index in access.memlet.subset)
    )


def _packed(node: Node, name: str, axis: int, data: dict[str, Data], names: Names) -> Iterable[Node]:
    source, packed = data[name], names.fresh(f"{name}.packed")
    box = propagate(node, data, is_write=False)[name].memlet
    position = [symbol(names.fresh("i")) for _ in range(2)]
    copy: Node = nodes.Tasklet(
        Memlet.element(packed, position), Read(source.dtype, Memlet.element(name, position)), line=node.line
    )
    for k in (axis, 1 - axis):
        start = box.first().subset[k]
        copy = Map(
            str(position[k]), maximum(start, 0), minimum(start + box.shape[k], source.shape[k]), (copy,), line=node.line
        )
    data[packed] = layout = Array.dense(source.dtype, source.shape, (1 - axis, axis))
    users = renamed((node,), name, packed)
    return (nodes.Alloc(packed, layout, line=node.line), copy, *users)
