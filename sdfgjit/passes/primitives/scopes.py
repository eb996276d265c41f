"""Helpers for rewriting a scope: what is used outside it, and copies of its body."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from sdfgjit.analysis.dependence import touched
from sdfgjit.ir.bodies import N, find, holds, map_nest, outermost_maps, walk
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Body, Invocation, Node, Return, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.renaming import Renaming

# The containers that are also touched outside some node. Whatever else that node writes is private to it.
Outside = frozenset[str]


def rewrite_scopes(
    body: Body, outside: Outside, kind: type[N], rewrite: Callable[[N, Outside], Iterable[Node]]
) -> Body:
    """The body with each scope of a kind rewritten, innermost first. `rewrite` also gets what is outside that scope."""
    if not holds(body, kind):
        return body
    result: list[Node] = []
    for node, beyond, around in with_outsides(body, outside, kind):
        if node.BODIES and holds(node.children, kind):
            node = node.with_bodies(partial(rewrite_scopes, outside=around, kind=kind, rewrite=rewrite))
        result += rewrite(node, beyond) if isinstance(node, kind) else (node,)
    return tuple(result)


def outside_of(sdfg: SDFG) -> Outside:
    """The containers that are touched outside the SDFG's body."""
    return touched(sdfg.prologue) | sdfg.external


def with_outsides(body: Body, outside: Outside, holding: type[Node] = Node) -> Iterator[tuple[Node, Outside, Outside]]:
    """Each node of a body. A scope comes with the containers that are also touched outside it, and outside its body.

    Only a scope that is or holds a node of the kind `holding` is looked at. Any other node comes with `outside`.
    """
    shared: set[str] | None = None
    for node in body:
        if not (node.BODIES and node.contains(holding)):
            yield node, outside, outside
            continue
        if shared is None:
            shared = _touched_twice(body)
        around = beyond = (node.touches & outside).union(node.touches & shared)
        if node.inputs:
            around |= {memlet.container for memlet in node.inputs}
        if len(node.bodies) > 1:
            around |= frozenset.intersection(*map(touched, node.bodies))
        yield node, beyond, around


def _touched_twice(body: Body) -> set[str]:
    """The containers that several nodes of the body touch."""
    once, twice = set[str](), set[str]()
    for node in body if len(body) > 1 else ():
        twice |= node.touches & once
        once |= node.touches
    return twice


def addressed(body: Iterable[Node]) -> frozenset[str]:
    """The containers that have to exist in memory as they are: returned, bound, or passed to a library or to Python."""
    body = tuple(body)
    users = [node for kind in (Return, Bind, Invocation, LibraryCall) for node in find(kind, body)]
    return frozenset(part.container for node in users for part in node.parts if isinstance(part, Memlet))


def inside_maps(sdfg: SDFG) -> frozenset[Node]:
    """The nodes that stand inside some map, at any depth."""
    return frozenset(node for scope in outermost_maps(sdfg.body) for node in walk(scope.body))


def private_copy(body: Body, values: dict[str, Index], private: frozenset[str], names: Names) -> Body:
    """A copy of the body with `values` for symbols, and new names for what it assigns or keeps `private`."""
    assigned = {node.symbol: symbol(names.fresh(node.symbol)) for node in find(Assign, body)}
    containers = {name: names.fresh(name) for name in sorted(private)}
    return tuple(Renaming(values | assigned, containers, {}).body(body))


def copy_into(target: Alloc, source: Memlet, names: Names) -> Node:
    """The maps that fill a new array from a memlet of its shape, in the order of the array's memory."""
    data, position = target.data, [symbol(names.fresh("i")) for _ in target.data.shape]
    element = Read(data.dtype, source.at(position))
    store = Tasklet(Memlet.element(target.container, position), element, line=target.line)
    return map_nest([position[k] for k in data.order], [data.shape[k] for k in data.order], store)
