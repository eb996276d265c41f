"""Walking, rewriting and nesting the bodies of an SDFG."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Counted, Loop, Map, Node

N = TypeVar("N", bound=Node)


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Every node in program order, a scope before its body."""
    pending = list(body)[::-1]
    while pending:
        yield (node := pending.pop())
        if node.BODIES:
            pending += node.children[::-1]


def find(kind: type[N], body: Iterable[Node]) -> Iterator[N]:
    """The nodes of one kind, in the order of `walk`. It does not enter a scope that holds none."""
    pending = list(body)[::-1]
    while pending:
        if isinstance(node := pending.pop(), kind):
            yield node
        if node.BODIES and node.contains(kind):
            pending += node.children[::-1]


def rewrite_bodies(body: Body, rewrite: Callable[[Body], Iterable[Node]], holding: type[Node] | None = None) -> Body:
    """The body with `rewrite` applied to every body in it, innermost first, and then to itself.

    With `holding`, the bodies that have no node of that kind, at any depth, stay as they are.
    """
    if holding and not holds(body, holding):
        return body
    visit = partial(rewrite_bodies, rewrite=rewrite, holding=holding)
    inner = [node.with_bodies(visit) if node.BODIES and node.contains(holding or Node) else node for node in body]
    return tuple(rewrite(tuple(inner)))


def holds(body: Iterable[Node], *kinds: type[Node]) -> bool:
    """Whether the body has a node of one of the kinds, at any depth."""
    return any(node.contains(*kinds) for node in body)


def assigned_symbols(body: Iterable[Node]) -> set[str]:
    """The symbols that the body assigns, as it does with an index that it reads from an array."""
    return {node.symbol for node in find(Assign, body)}


def rewrite_nodes(body: Body, rewrite: Callable[[Node], Iterable[Node]]) -> Body:
    """The body with every node replaced by those that `rewrite` gives for it, innermost first."""
    return rewrite_bodies(body, lambda nodes: [new for node in nodes for new in rewrite(node)])


def rewrite_kind(body: Body, kind: type[N], rewrite: Callable[[N], Iterable[Node]]) -> Body:
    """Like `rewrite_nodes`, for the nodes of one kind. It does not enter a scope that holds none."""
    visit = partial(rewrite_kind, kind=kind, rewrite=rewrite)
    inner = [node.with_bodies(visit) if node.BODIES and node.contains(kind) else node for node in body]
    return tuple([new for node in inner for new in (rewrite(node) if isinstance(node, kind) else (node,))])


def rewrite_outermost(body: Body, rewrite: Callable[[Node], Iterable[Node] | None]) -> Body:
    """The body with nodes replaced from the outside in. Where `rewrite` gives None, it is tried inside the node."""
    result: list[Node] = []
    for node in body:
        new = rewrite(node)
        result += (node.with_bodies(partial(rewrite_outermost, rewrite=rewrite)),) if new is None else new
    return tuple(result)


def substitute(body: Body, values: Mapping[str, Index]) -> Body:
    """The body with indices in the place of symbols."""

    def rewrite(node: Node) -> Node:
        return node.with_parts(lambda part: part.substitute(values)).with_bodies(partial(substitute, values=values))

    return tuple([node if not values or values.keys().isdisjoint(node.symbols) else rewrite(node) for node in body])


def with_memlets(part: Any, rewrite: Callable[[Memlet], Memlet]) -> Any:
    """One of a node's `parts`, with each memlet in it replaced."""
    if isinstance(part, Expr):
        moved = {memlet: new for memlet in part.reads if (new := rewrite(memlet)) is not memlet}

        def leaf(old: Expr) -> Expr:
            return Read(old.dtype, moved[old.memlet]) if isinstance(old, Read) and old.memlet in moved else old

        return part.with_leaves(leaf) if moved else part
    return rewrite(part) if isinstance(part, Memlet) else part


def redirect(body: Body, container: str, rewrite: Callable[[Memlet], Memlet]) -> Body:
    """The body with each memlet of one container replaced."""

    def part(old: Any) -> Any:
        return with_memlets(old, lambda memlet: rewrite(memlet) if memlet.container == container else memlet)

    def visit(nodes: Body) -> Body:
        return tuple(node.with_parts(part).with_bodies(visit) if container in node.touches else node for node in nodes)

    return visit(body)


def renamed(body: Body, container: str, name: str) -> Body:
    """The body with a container's accesses sent to another of the same shape."""
    return redirect(body, container, lambda memlet: Memlet(name, memlet.subset, memlet.shape))


def perfect_nest(node: Node, kind: type[Counted] = Counted) -> tuple[list[Counted], Body]:
    """The loops or maps that each hold nothing but the next, and the body of the last."""
    scopes: list[Counted] = []
    body: Body = (node,)
    while len(body) == 1 and isinstance(scope := body[0], kind):
        scopes.append(scope)
        body = scope.body
    return scopes, body


def nested_in(scopes: Iterable[Counted], body: Body) -> Body:
    """The body inside copies of the scopes, outermost first, whose own bodies are dropped."""
    for scope in reversed(list(scopes)):
        body = (replace(scope, body=body),)
    return body


def as_loop(scope: Counted, regroup: bool = False) -> Loop:
    """A loop with the scope's range and body."""
    return Loop(scope.symbol, scope.start, scope.stop, scope.body, regroup, line=scope.line)


def in_order(body: Body, regroup: bool = False) -> Body:
    """The body with loops for its maps."""
    return rewrite_kind(body, Map, lambda scope: (as_loop(scope, regroup),))


def replace_node(body: Body, old: Node, *new: Node) -> Body:
    """The body with any number of nodes in the place of one, at whatever depth that stands."""
    return rewrite_kind(body, type(old), lambda node: new if node is old else (node,))


def spliced(body: Body, replacements: Mapping[int, Body]) -> Body:
    """The body with any number of nodes in the place of those at some positions."""
    if not replacements:
        return body
    return tuple([new for position, node in enumerate(body) for new in replacements.get(position, (node,))])


def replace_reads(node: Node, container: str, value: Callable[[Read], Expr]) -> Node:
    """The node with each read of a container, at any depth, replaced by an expression."""
    return replace_all_reads(node, {container: value})


def replace_all_reads(node: Node, values: Mapping[str, Callable[[Read], Expr]]) -> Node:
    """Like `replace_reads`, for several containers at once."""

    def leaf(expr: Expr) -> Expr:
        return value(expr) if isinstance(expr, Read) and (value := values.get(expr.memlet.container)) else expr

    if values.keys().isdisjoint(node.reads):
        return node
    if node.inputs:
        node = node.with_parts(lambda part: part.with_leaves(leaf) if isinstance(part, Expr) else part)
    return node.with_bodies(lambda body: [replace_all_reads(inner, values) for inner in body])


def map_nest(position: Sequence[Index], shape: Sequence[Index], node: Node) -> Node:
    """Maps around a node, in which the symbols of `position` range over `shape`."""
    for index, extent in reversed(list(zip(position, shape, strict=True))):
        node = Map(str(index), ZERO, extent, (node,), line=node.line)
    return node


def with_axes(body: Body, container: str, name: str, position: Sequence[Index]) -> Body:
    """The body with a container's accesses sent to one that has extra axes in front, at `position` on those."""
    return redirect(body, container, lambda memlet: Memlet(name, (*position, *memlet.subset), memlet.shape))


def leaves(body: Body) -> list[Counted]:
    """The loops and maps that hold no others."""
    return [scope for scope in find(Counted, body) if scope.is_innermost]


def outermost_maps(body: Iterable[Node]) -> Iterator[Map]:
    """The maps that stand inside no other, in program order."""
    for node in body:
        if isinstance(node, Map):
            yield node
        elif node.BODIES and node.contains(Map):
            yield from outermost_maps(node.children)
