"""Saves what a map may store to, so that its stores can be undone."""

from collections.abc import Mapping
from typing import NamedTuple

from sdfgjit.analysis.propagation import propagate
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.data import Array, Data, Scalar
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet


class Backup(NamedTuple):
    save: Body
    restore: Body
    elements: Index


def backup_for(scope: Map, private: frozenset[str], data: Mapping[str, Data], names: Names) -> Backup:
    """The nodes that copy a box around the stores to each container that is not private, and that copy it back."""
    save: list[Node] = []
    restore: list[Node] = []
    elements, line = ZERO, scope.line
    for name, movement in sorted(propagate(scope, data, is_write=True).items()):
        if name in private:
            continue
        original, box = data[name], movement.memlet
        # The box also covers the stores that a check or a branch keeps from happening, which may be out of bounds.
        starts = [maximum(low, 0) for low in box.first().subset]
        ends = zip(box.first().subset, box.shape, original.shape, strict=True)
        stops = [minimum(low + length, extent) for low, length, extent in ends]
        lengths = [stop - start for start, stop in zip(starts, stops, strict=True)]
        shape = [length if length in original.shape else maximum(length, 0) for length in lengths]
        order = getattr(original, "order", ()) or range(len(shape))
        position = [symbol(names.fresh("i")) for _ in shape]
        maps = [Map(str(position[k]), starts[k], stops[k], (), line=line) for k in order]
        element = Memlet.element(name, position)
        copy = Memlet.element(names.fresh("saved"), [at - start for at, start in zip(position, starts, strict=True)])
        if not isinstance(original, Scalar):
            save.append(Alloc(copy.container, Array.dense(original.dtype, shape, order), line=line))
        save += nested_in(maps, (Tasklet(copy, Read(original.dtype, element), line=line),))
        restore += nested_in(maps, (Tasklet(element, Read(original.dtype, copy), line=line),))
        elements += product(shape)
    return Backup(tuple(save), tuple(restore), elements)
