"""Orders the scopes of a perfect nest so that the innermost walks memory in the smallest steps."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import expr_cost, is_short, stride_cost
from sdfgjit.analysis.dependence import Dependences, Relation
from sdfgjit.ir.bodies import nested_in, perfect_nest, replace_reads
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Bind, Body, Counted, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each

_CHEAP = 3


def order_loops(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        """The nest inside is in order already, so this only has to sink the outermost scope."""
        nest = without_scalars(node, outside, dependences)
        scopes, body = perfect_nest(nest)
        if len(scopes) < 2 or any(inner.contains(Counted, While, LibraryNode) for inner in body):
            return (node,)
        costs = {scope.symbol: stride_cost(accesses_in(body), scope.symbol, sdfg.data) for scope in scopes}
        for depth in range(len(scopes) - 1):
            outer, inner = scopes[depth : depth + 2]
            rest = nested_in(scopes[depth + 2 :], body)
            if not is_worthwhile(outer, inner, body, costs):
                break
            # A short map is best unrolled just around the innermost, where its iterations share loads.
            is_unrolled = is_short(inner.extent) and not outer.extent.is_constant
            if is_unrolled and depth == len(scopes) - 3 and costs[scopes[-1].symbol] < costs[outer.symbol]:
                break
            if not is_legal(outer, inner, rest, node.writes - outside, dependences):
                break
            scopes[depth : depth + 2] = inner, outer
        return nested_in(scopes, body) if scopes != perfect_nest(nest)[0] else (node,)

    return rewrite_each(sdfg, rewrite)


def without_scalars(node: Node, outside: Outside, dependences: Dependences) -> Node:
    """The scope with the cheap scalars that start its body, such as a weight `w[k]`, computed where they are used."""
    if not isinstance(node, Counted) or len(node.body) < 2 or not isinstance(node.body[-1], Counted):
        return node
    inner: Node = node.body[-1]
    changing = dependences.changes(inner)
    for scalar in reversed(node.body[:-1]):
        if not isinstance(scalar, Tasklet) or scalar.wcr or scalar.output.subset or expr_cost(scalar.value) > _CHEAP:
            return node
        name = scalar.output.container
        if name in outside or not changing.isdisjoint({name, *scalar.reads}) or dependences.aliases.is_shared(name):
            return node
        inner = replace_reads(inner, name, lambda _, value=scalar.value: value)  # type: ignore[misc]
    return replace(node, body=(inner,)) if inner.reads.isdisjoint(node.writes - inner.writes) else node


def is_legal(outer: Counted, inner: Counted, body: Body, private: frozenset[str], dependences: Dependences) -> bool:
    if outer.symbol in inner.range_symbols:
        return False
    if any(node.jumps or node.raises or node.contains(Bind) for node in body):
        return False
    if isinstance(outer, Map):
        # Its iterations are independent wherever it stands; a map that comes out of it stays one too.
        return True
    crossing: Relation = "!=" if isinstance(inner, Map) else ">"
    return not dependences.conflict(body, body, [(outer, "<"), (inner, crossing)], private)


def is_worthwhile(outer: Counted, inner: Counted, body: Body, costs: dict[str, int]) -> bool:
    if type(outer) is not type(inner):
        loop, independent = (outer, inner) if isinstance(inner, Map) else (inner, outer)
        if _updates_a_row(loop, independent, body):
            return inner is loop
        # Outside, a map can fuse with others and run on threads. `map_sinking` brings a tile of it back in.
        return isinstance(inner, Map) and not (inner.extent.is_constant and costs[inner.symbol] < costs[outer.symbol])
    return costs[outer.symbol] < costs[inner.symbol]


def _updates_a_row(loop: Counted, independent: Counted, body: Body) -> bool:
    """Whether the loop accumulates into one row of a matrix, which is best updated a whole row at a time."""
    written = [access.memlet for access in accesses_in(body) if access.is_write and access.memlet.subset]
    return bool(written) and all(
        loop.symbol not in memlet.symbols
        and independent.symbol in memlet.subset[-1].symbols
        and any(index.symbols for index in memlet.subset[:-1])
        and any(loop.symbol in access.memlet.symbols for access in accesses_in(body))
        for memlet in written
    )
