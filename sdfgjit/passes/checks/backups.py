"""Backups, for CheckFirst: they save what a map may store to, so that its stores can be undone.

Another thread may be storing to the elements between those that the map stores to. So where Python can see an array,
and the map does not fill a whole box of it, each store leaves a mark, and only the marked elements are restored.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses_to
from sdfgjit.analysis.propagation import clamped, propagate, walked_axes
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_nodes
from sdfgjit.ir.data import axis_order
from sdfgjit.ir.expr import BOOL, TRUE
from sdfgjit.ir.index import ZERO, Index, maximum, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Map, Node, Tasklet
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require


class Backup(NamedTuple):
    """The nodes that save and restore what a map stores to, and how many elements that is."""

    save: Body
    scope: Map  # The map, which now marks its stores where that is needed.
    restore: Body
    elements: Index


def backup_for(scope: Map, private: frozenset[str], context: PassContext) -> Backup:
    """The backup of each container that the map stores to, but the private ones. Refuses if one cannot be undone."""
    require(scope.writes.isdisjoint(context.aliases.in_flight()), "restoring could undo a message that has arrived")
    save: list[Node] = []
    restore: list[Node] = []
    marked, elements, rewriter = scope, ZERO, context.rewriter(scope.line)
    for name, movement in sorted(propagate(scope, context.data, is_write=True).items()):
        if name in private:
            continue
        data = context.data[name]
        spans, order = clamped(movement.memlet, data), axis_order(data)
        starts, lengths = [start for start, _ in spans], [stop - start for start, stop in spans]
        shape = [length if length in data.shape else maximum(length, 0) for length in lengths]
        element = Memlet.element(name, [rewriter.symbol("i") for _ in spans])
        saved = rewriter.array("saved", data.dtype, shape, order)
        copy = element.moved(saved.container, starts)
        saving: Body = (rewriter.store(copy, element),)
        restoring: Body = (rewriter.store(element, copy),)
        if name not in context.scalars:
            save.append(saved)
        if spans and context.aliases.are_exposed((name,)) and not _fills_box(scope, name):
            save.append(marks := rewriter.array("is_stored", BOOL, shape, order))
            mark = element.moved(marks.container, starts)
            saving += (rewriter.store(mark, False),)
            restoring = (rewriter.branch(rewriter.read(mark), *restoring),)
            marked = _marking(marked, name, marks.container, starts)
        maps = [Map(str(element.subset[axis]), *spans[axis], (), line=scope.line) for axis in order]
        save += nested_in(maps, saving)
        restore += nested_in(maps, restoring)
        elements += product(shape)
    return Backup(tuple(save), marked, tuple(restore), elements)


def _fills_box(scope: Map, name: str) -> bool:
    """Whether each iteration that does not fail stores to one element, and those elements make up a box."""
    maps, body = perfect_nest(scope, Map)
    first, *others = {each.memlet for each in accesses_to(name, [scope]) if each.is_write}
    is_certain = any(isinstance(node, Tasklet) and node.output is first for node in body)
    return is_certain and not others and walked_axes(maps, first) is not None


def _marking(scope: Map, name: str, marks: str, starts: Sequence[Index]) -> Map:
    """The map in which each store to a container also sets its mark. The marks begin at the element `starts`."""

    def rewrite(node: Node) -> Iterable[Node]:
        if node.bodies or name not in node.writes:
            return (node,)
        if not isinstance(node, Tasklet):
            raise Refused(f"a call stores to `{name}`, and cannot mark where")
        # Several iterations may reduce into one element, and then they share its mark.
        return node, Tasklet(node.output.moved(marks, starts), TRUE, node.wcr and "logical_or", line=node.line)

    return scope.with_bodies(lambda body: rewrite_nodes(body, rewrite))
