"""The updates that the tracer has marked as terms of NumPy's sums, and the scopes that they are summed over."""

from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial

from sdfgjit.analysis.accesses import accesses_to
from sdfgjit.ir.bodies import as_loop, nested_in, perfect_nest, replace_node, rewrite_nodes, walk
from sdfgjit.ir.nodes import Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.summation import Summand, summand_of, unmarked

Sums = dict[Tasklet, Summand]


def sums_in(body: Iterable[Node]) -> Sums:
    """The marked updates in a body, each with its term."""
    updates = (node for node in walk(body) if isinstance(node, Tasklet))
    return {update: term for update in updates if (term := summand_of(update.value))}


def without_marks(body: Body, updates: Container[Node]) -> Body:
    """The body in which the `updates` are ordinary reductions, which may be regrouped."""

    def rewrite(node: Node) -> Iterable[Node]:
        return (replace(node, value=unmarked(node.value)) if isinstance(node, Tasklet) and node in updates else node,)

    return rewrite_nodes(body, rewrite)


def is_summed_over(scope: Node, update: Tasklet, term: Summand) -> bool:
    """Whether the scope steps through the terms of the sum, and nothing else in it touches the total."""
    if not isinstance(scope, Counted) or scope.symbol not in term.position.symbols - update.output.symbols:
        return False
    own = accesses_to(update.output.container, [scope])
    return not scope.uses_threads and all(access.wcr == "add" and access.memlet is update.output for access in own)


def in_numpy_order(scope: Counted, term: Summand) -> Counted:
    """The scope with loops for its maps over the terms, and with any interchange of those undone."""
    stepping = term.position.symbols

    def in_order(node: Node) -> Iterable[Node]:
        return (as_loop(node) if isinstance(node, Map) and node.symbol in stepping else node,)

    maps, body = perfect_nest(scope, Map)
    if all(scope.defines.isdisjoint(each.range_symbols) for each in maps):
        over_terms = (each for each in maps if each.symbol in stepping)
        slowest_first = iter(sorted(over_terms, key=partial(_stride, term), reverse=True))
        maps = [next(slowest_first) if each.symbol in stepping else each for each in maps]
    (ordered,) = rewrite_nodes(nested_in(maps, body), in_order)
    assert isinstance(ordered, Counted)
    return ordered


def visits_in_order(scope: Counted, update: Tasklet, term: Summand) -> bool:
    """Whether the scope comes to the terms in NumPy's order. One that it shares with another sum may not."""
    around = (each for each in walk((scope,)) if isinstance(each, Counted) and update in walk(each.body))
    strides = [_stride(term, each) for each in around if each.symbol in term.position.symbols]
    return strides == sorted(strides, reverse=True)


def _stride(term: Summand, scope: Counted) -> int:
    """The distance between the terms of two iterations, as if every axis had two elements."""
    slope = term.position.coefficient(scope.symbol)
    return slope.evaluate(dict.fromkeys(slope.symbols, 2)) if slope else 0


def with_replaced(scope: Counted, old: Node, *new: Node) -> Counted:
    """The scope with any number of nodes in the place of one inside it."""
    return scope.with_bodies(lambda body: replace_node(body, old, *new))
