"""Saves what a map may store to, so that its stores can be undone.

Another thread may be storing to the elements between those that the map stores to. So where Python can see an array,
and the map does not fill a whole box of it, each store leaves a mark, and only the marked elements are restored.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.propagation import propagate, walked_axes
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_nodes, walk
from sdfgjit.ir.data import Array, Data, DType, Scalar
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Branch, Map, Node, Tasklet


class Backup(NamedTuple):
    save: Body
    scope: Map  # The map, which now marks its stores where that is needed.
    restore: Body
    elements: Index


def backup_for(
    scope: Map, private: frozenset[str], data: Mapping[str, Data], aliases: Aliases, names: Names
) -> Backup | None:
    """The nodes that save and restore each container that is not private. None if some store cannot be undone."""
    save: list[Node] = []
    restore: list[Node] = []
    marked, elements, line = scope, ZERO, scope.line
    for name, movement in sorted(propagate(scope, data, is_write=True).items()):
        if name in private:
            continue
        original, box = data[name], _Box.around(movement.memlet, data[name])
        position = [symbol(names.fresh("i")) for _ in box.starts]
        maps = [Map(str(position[k]), box.starts[k], box.stops[k], (), line=line) for k in box.order]
        element = Memlet.element(name, position)
        copy = box.offset(names.fresh("saved"), element)
        saving: Body = (Tasklet(copy, Read(original.dtype, element), line=line),)
        restoring: Body = (Tasklet(element, Read(original.dtype, copy), line=line),)
        if not isinstance(original, Scalar):
            save.append(Alloc(copy.container, box.array(original.dtype), line=line))
        if box.starts and aliases.are_exposed((name,)) and not _fills_box(scope, name):
            if any(name in node.writes and not (node.bodies or isinstance(node, Tasklet)) for node in walk((scope,))):
                return None
            mark = box.offset(names.fresh("is_stored"), element)
            save.append(Alloc(mark.container, box.array(BOOL), line=line))
            saving += (Tasklet(mark, FALSE, line=line),)
            restoring = (Branch(Read(BOOL, mark), restoring, line=line),)
            marked = _marking(marked, name, box, mark.container)
        save += nested_in(maps, saving)
        restore += nested_in(maps, restoring)
        elements += product(box.shape)
    return Backup(tuple(save), marked, tuple(restore), elements)


@dataclass(frozen=True)
class _Box:
    """A block of an array's elements. `order` lists its axes, slowest first."""

    starts: list[Index]
    stops: list[Index]
    shape: list[Index]
    order: tuple[int, ...]

    @staticmethod
    def around(stores: Memlet, data: Data) -> "_Box":
        # The memlet also covers the stores that a check or a branch keeps from happening, which may be out of bounds.
        starts = [maximum(low, 0) for low in stores.first().subset]
        ends = zip(stores.first().subset, stores.shape, data.shape, strict=True)
        stops = [minimum(low + length, extent) for low, length, extent in ends]
        lengths = [stop - start for start, stop in zip(starts, stops, strict=True)]
        shape = [length if length in data.shape else maximum(length, 0) for length in lengths]
        return _Box(starts, stops, shape, getattr(data, "order", ()) or tuple(range(len(shape))))

    def array(self, dtype: DType) -> Array:
        return Array.dense(dtype, self.shape, self.order)

    def offset(self, container: str, element: Memlet) -> Memlet:
        """The counterpart of an element in a container that has the box's shape."""
        return Memlet.element(container, [at - start for at, start in zip(element.subset, self.starts, strict=True)])


def _fills_box(scope: Map, name: str) -> bool:
    """Whether each iteration that does not fail stores to one element, and those elements make up a box."""
    maps, body = perfect_nest(scope, Map)
    first, *others = {each.memlet for each in accesses(scope) if each.is_write and each.memlet.container == name}
    is_certain = any(isinstance(node, Tasklet) and node.output is first for node in body)
    return is_certain and not others and walked_axes(maps, first) is not None


def _marking(scope: Map, name: str, box: _Box, marks: str) -> Map:
    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Tasklet) and node.output.container == name:
            # Several iterations may reduce into one element, and then they share its mark.
            return node, Tasklet(box.offset(marks, node.output), TRUE, node.wcr and "logical_or", line=node.line)
        return (node,)

    return scope.with_bodies(lambda body: rewrite_nodes(body, rewrite))
