"""The arguments whose elements a program replaces before it reads any, so that a target need not fetch them."""

from sdfgjit.analysis.propagation import whole_walk
from sdfgjit.ir.bodies import find, perfect_nest
from sdfgjit.ir.data import Array
from sdfgjit.ir.nodes import Body, Branch, Map, Node, State, Tasklet


def overwriter(body: Body, name: str, data: Array) -> Node | None:
    """The first statement to touch the array, if it is certain to store all of it without reading any."""
    node = next((each for each in body if name in each.touches), None)
    if node is None or name in node.reads or node.raises or State(body[: body.index(node)]).raises:
        return None
    if isinstance(node, Branch):
        return node if all(overwriter(arm, name, data) for arm in node.bodies) else None
    maps, inner = perfect_nest(node, Map)
    stores = [each for each in find(Tasklet, inner) if each.output.container == name]
    if not stores or stores[0].wcr or stores[0] not in inner or len({each.output for each in stores}) > 1:
        return None
    return node if whole_walk(maps, stores[0].output, data.shape) else None
