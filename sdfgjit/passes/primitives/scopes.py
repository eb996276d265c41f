"""Traversals that tell a rewrite what is used outside the part that it sees."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from sdfgjit.analysis.dependence import touched
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import map_nest, renamed, rewrite_nodes, substitute, walk
from sdfgjit.ir.expr import Expr, Read, index_value
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Body, Invocation, Node, Return
from sdfgjit.ir.sdfg import SDFG

Outside = frozenset[str]


def rewrite_each_in(body: Body, outside: Outside, rewrite: Callable[[Node, Outside], Iterable[Node]]) -> Body:
    """The body with `rewrite` applied to each node, as `rewrite_each` does for a whole SDFG."""
    return _visit_all(body, outside, lambda nested, _: nested, rewrite)


def rewrite_bodies_in(body: Body, outside: Outside, rewrite: Callable[[Body, Outside], Iterable[Node]]) -> Body:
    """The body with `rewrite` applied to each body in it and then to itself."""
    return _visit_all(body, outside, rewrite, lambda node, _: (node,))


def outside_of(sdfg: SDFG) -> Outside:
    """The containers that are touched outside the SDFG's body."""
    return touched(sdfg.prologue) | sdfg.external


def with_outsides(body: Body, outside: Outside) -> Iterator[tuple[Node, Outside, Outside]]:
    """Each node of a body. A scope comes with the containers that are also touched outside it, and outside its body."""
    counts = Counter(name for node in body for name in node.touches)
    for node in body:
        if not node.bodies:
            yield node, outside, outside
            continue
        beyond = frozenset(name for name in node.touches if name in outside or counts[name] > 1)
        around = beyond | {memlet.container for memlet in node.inputs}
        if len(node.bodies) > 1:
            around |= frozenset.intersection(*map(touched, node.bodies))
        yield node, beyond, around


def _visit_all(
    body: Body,
    outside: Outside,
    on_body: Callable[[Body, Outside], Iterable[Node]],
    on_node: Callable[[Node, Outside], Iterable[Node]],
) -> Body:
    result: list[Node] = []
    for node, beyond, around in with_outsides(body, outside):
        visit = partial(_visit_all, outside=around, on_body=on_body, on_node=on_node)
        result += on_node(node.with_bodies(visit), beyond) if node.bodies else (node,)
    return tuple(on_body(tuple(result), outside))


def addressed(body: Iterable[Node]) -> frozenset[str]:
    """The containers that have to exist in memory as they are: returned, bound, or passed to a library or to Python."""
    found: set[str] = set()
    for node in walk(body):
        if isinstance(node, (Return, Bind, Invocation, LibraryCall)):
            found.update(part.container for part in node.parts if isinstance(part, Memlet))
    return frozenset(found)


def inside_maps(sdfg: SDFG) -> frozenset[Node]:
    return frozenset(node for scope in walk(sdfg.body) if isinstance(scope, nodes.Map) for node in walk(scope.body))


def private_copy(body: Body, values: dict[str, Index], private: frozenset[str], names: Names) -> Body:
    """The body with its own names for what it assigns, allocates and keeps private."""
    symbols = {inner.symbol: names.fresh(inner.symbol) for inner in walk(body) if isinstance(inner, Assign)}
    containers = {name: names.fresh(name) for name in sorted(private)}
    body = substitute(body, values | {old: symbol(new) for old, new in symbols.items()})
    for old, new in containers.items():
        body = renamed(body, old, new)

    def rewrite(inner: Node) -> Iterable[Node]:
        if isinstance(inner, Assign):
            return (replace(inner, symbol=symbols[inner.symbol]),)
        return (replace(inner, container=containers[inner.container]) if isinstance(inner, Alloc) else inner,)

    return rewrite_nodes(body, rewrite)


def copy_into(target: Alloc, source: Memlet, names: Names) -> Node:
    """Maps that fill a new array in the order of its memory."""
    data, position = target.data, [symbol(names.fresh("i")) for _ in target.data.shape]
    element = Read(data.dtype, source.at(position))
    store = nodes.Tasklet(Memlet.element(target.container, position), element, line=target.line)
    return map_nest([position[k] for k in data.order], [data.shape[k] for k in data.order], store)


class Definitions:
    """Collects the definitions of new symbols."""

    def __init__(self, names: Names, line: SourceLine | None) -> None:
        self._names, self._line = names, line
        self.nodes: list[Node] = []

    def define(self, hint: str, value: Index | Expr) -> Index:
        name = self._names.fresh(hint)
        self.nodes.append(Assign(name, value if isinstance(value, Expr) else index_value(value), line=self._line))
        return symbol(name)
