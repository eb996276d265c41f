"""Copies to the device the arguments whose elements it needs."""

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import touched
from sdfgjit.analysis.propagation import walked_axes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.data import Array
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Callback, Map, Node, Return, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import CopyIn


def copy_arguments(sdfg: SDFG) -> SDFG:
    aliases, after = Aliases(sdfg), dict[Node, list[Node]]()
    users = (node for node in walk(sdfg.body) if not node.bodies and not isinstance(node, (Callback, Return)))
    used = {access.memlet.container for access in accesses_in(users)}
    used |= {read.container for node in walk(sdfg.body) for part in node.parts for read in getattr(part, "reads", ())}
    needed, first = aliases.visible(used), list[Node]()
    for name, data in sdfg.arguments.items():
        if isinstance(data, Array) and name in needed:
            writer = None if aliases.is_shared(name) else _overwriter(sdfg.body, name, data)
            copy = CopyIn(Memlet.whole(name, data.shape), writer is not None)
            (after.setdefault(writer, []) if writer else first).append(copy)
    return sdfg.with_body((*first, *(new for node in sdfg.body for new in (node, *after.get(node, ())))))


def _overwriter(body: Body, name: str, data: Array) -> Node | None:
    """The first statement to touch the array, if it is certain to store all of it without reading any."""
    node = next((each for each in body if name in touched((each,))), None)
    if node is None or name in node.reads or node.raises or State(body[: body.index(node)]).raises:
        return None
    maps, inner = perfect_nest(node, Map)
    stores = [each for each in walk(inner) if isinstance(each, Tasklet) and each.output.container == name]
    if (
        not stores
        or stores[0].wcr
        or stores[0] not in inner
        or any(each.output is not stores[0].output for each in stores)
    ):
        return None
    axes = walked_axes(maps, stores[0].output) or ()
    spans = [(scope.start + shift, scope.stop + shift) for scope, shift in axes]
    return node if axes and spans == [(ZERO, extent) for extent in data.shape] else None
