"""Helpers for rewriting a scope: what is used outside it, copies of its body, and new definitions around it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from sdfgjit.analysis.dependence import touched
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import map_nest, walk
from sdfgjit.ir.expr import Expr, Read, index_value
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Body, Invocation, Node, Return
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.renaming import Renaming

# The containers that are also touched outside some node. Whatever else that node writes is private to it.
Outside = frozenset[str]


def rewrite_each_in(
    body: Body,
    outside: Outside,
    on_scope: Callable[[Node, Outside], Iterable[Node]] = lambda scope, _: (scope,),
    on_body: Callable[[Body, Outside], Iterable[Node]] = lambda nested, _: nested,
) -> Body:
    """The body with each node that has a body, and each body, rewritten, innermost first.

    Each rewrite also gets the containers that are touched outside its node or its body.
    """
    result: list[Node] = []
    for node, beyond, around in with_outsides(body, outside):
        visit = partial(rewrite_each_in, outside=around, on_scope=on_scope, on_body=on_body)
        result += on_scope(node.with_bodies(visit), beyond) if node.bodies else (node,)
    return tuple(on_body(tuple(result), outside))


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


def addressed(body: Iterable[Node]) -> frozenset[str]:
    """The containers that have to exist in memory as they are: returned, bound, or passed to a library or to Python."""
    found: set[str] = set()
    for node in walk(body):
        if isinstance(node, (Return, Bind, Invocation, LibraryCall)):
            found.update(part.container for part in node.parts if isinstance(part, Memlet))
    return frozenset(found)


def inside_maps(sdfg: SDFG) -> frozenset[Node]:
    """The nodes that stand inside some map, at any depth."""
    return frozenset(node for scope in walk(sdfg.body) if isinstance(scope, nodes.Map) for node in walk(scope.body))


def private_copy(body: Body, values: dict[str, Index], private: frozenset[str], names: Names) -> Body:
    """A copy of the body with `values` for symbols, and new names for what it assigns or keeps `private`."""
    assigned = {node.symbol: symbol(names.fresh(node.symbol)) for node in walk(body) if isinstance(node, Assign)}
    containers = {name: names.fresh(name) for name in sorted(private)}
    return tuple(Renaming(values | assigned, containers, {}).body(body))


def copy_into(target: Alloc, source: Memlet, names: Names) -> Node:
    """The maps that fill a new array from a memlet of its shape, in the order of the array's memory."""
    data, position = target.data, [symbol(names.fresh("i")) for _ in target.data.shape]
    element = Read(data.dtype, source.at(position))
    store = nodes.Tasklet(Memlet.element(target.container, position), element, line=target.line)
    return map_nest([position[k] for k in data.order], [data.shape[k] for k in data.order], store)


class Definitions:
    """A collector of `Assign` nodes. Naming a bound keeps the indices that use it small, and computes it once."""

    def __init__(self, names: Names, line: SourceLine | None) -> None:
        self._names, self._line = names, line
        self.nodes: list[Node] = []

    def define(self, hint: str, value: Index | Expr) -> Index:
        """A new symbol with this value. Its `Assign` is added to `nodes`."""
        name = self._names.fresh(hint)
        self.nodes.append(Assign(name, value if isinstance(value, Expr) else index_value(value), line=self._line))
        return symbol(name)
