"""The updates that the tracer has marked as terms of NumPy's sums, and the scopes that they are summed over."""

from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial

from sdfgjit.analysis.accesses import accesses_to
from sdfgjit.ir.bodies import as_loop, find, nested_in, perfect_nest, replace_node, rewrite_kind, walk
from sdfgjit.ir.nodes import Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.summation import Summand, summand_of, unmarked

Sums = dict[Tasklet, Summand]


def sums_in(body: Iterable[Node]) -> Sums:
    """The marked updates in a body, each with its term."""
    return {update: term for update in find(Tasklet, body) if (term := summand_of(update.value))}


def without_marks(body: Body, updates: Container[Node]) -> Body:
    """The body in which the `updates` are ordinary reductions, which may be regrouped."""

    return rewrite_kind(body, Tasklet, lambda x: (replace(x, value=unmarked(x.value)) if x in updates else x,))


def sums_over(scope: Node) -> Sums:
    """The marked updates whose terms the node steps through, with nothing else in it touching their totals."""
    if not isinstance(scope, Counted) or scope.uses_threads:
        return {}
    return {update: term for update, term in sums_in((scope,)).items() if _is_summed_over(scope, update, term)}


def _is_summed_over(scope: Counted, update: Tasklet, term: Summand) -> bool:
    if scope.symbol not in term.position.symbols - update.output.symbols:
        return False
    own = accesses_to(update.output.container, [scope])
    return all(access.wcr == "add" and access.memlet is update.output for access in own)


def in_numpy_order(scope: Counted, term: Summand) -> Counted:
    """The scope with loops for its maps over the terms, and with any interchange of those undone."""
    stepping = term.position.symbols

    maps, body = perfect_nest(scope, Map)
    if all(scope.defines.isdisjoint(each.range_symbols) for each in maps):
        over_terms = (each for each in maps if each.symbol in stepping)
        slowest_first = iter(sorted(over_terms, key=partial(_stride, term), reverse=True))
        maps = [next(slowest_first) if each.symbol in stepping else each for each in maps]
    (ordered,) = rewrite_kind(nested_in(maps, body), Map, lambda x: (as_loop(x) if x.symbol in stepping else x,))
    assert isinstance(ordered, Counted)
    return ordered


def visits_in_order(scope: Counted, update: Tasklet, term: Summand) -> bool:
    """Whether the scope comes to the terms in NumPy's order. One that it shares with another sum may not."""
    around = (each for each in find(Counted, (scope,)) if update in walk(each.body))
    strides = [_stride(term, each) for each in around if each.symbol in term.position.symbols]
    return strides == sorted(strides, reverse=True)


def _stride(term: Summand, scope: Counted) -> int:
    """The distance between the terms of two iterations, as if every axis had two elements."""
    slope = term.position.coefficient(scope.symbol)
    return slope.evaluate(dict.fromkeys(slope.symbols, 2)) if slope else 0


def with_replaced(scope: Counted, old: Node, *new: Node) -> Counted:
    """The scope with any number of nodes in the place of one inside it."""
    return scope.with_bodies(lambda body: replace_node(body, old, *new))
