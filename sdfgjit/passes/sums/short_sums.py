"""ConstantSums, OuterSums and ShortSums: sums of a few terms get NumPy's order.

Until here they are ordinary reductions, which fuse. Where the length is known only at run time, the nest gets a second
version for short sums, and the first stays as it is. The order is owed to the user, so these passes refuse nothing.

    map i in 0:n:                        ->    if n <= 8:
      total <add>= summand(a[i], ...)            loop i in 0:n:  terms[i] = a[i]
                                                 total = total + the terms, grouped as by NumPy
                                               else:
                                                 map i in 0:n:  total <add>= a[i]
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import map_nest, outermost_maps, rewrite_outermost
from sdfgjit.ir.expr import FALSE, TRUE, Expr, Read, any_of, index_value, operation
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, SELECTED, Summand, run_total, tree_width
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit.passes.primitives.summands import (
    Sums,
    in_numpy_order,
    sums_in,
    sums_over,
    visits_in_order,
    with_replaced,
    without_marks,
)
from sdfgjit.passes.sums.selected_sums import order_selected_sums


def order_constant_sums(context: PassContext) -> SDFG:
    """The pass ConstantSums. It orders the short sums of constant length. `fastmath` frees every sum instead."""
    return _freed(context.sdfg) if context.fastmath else _ordered(context, lambda term: term.is_short is TRUE)


def order_outer_sums(context: PassContext) -> SDFG:
    """The pass OuterSums.

    It orders the sums whose terms threads would share. The others wait, so that both versions run in the same tasks.
    """
    context = context.at(order_selected_sums(context))
    scopes = outermost_maps(context.sdfg.body)
    outer = {term for scope in scopes for term in sums_over(scope).values() if term.is_short is not FALSE}
    return _ordered(context, outer.__contains__)


def order_short_sums(context: PassContext) -> SDFG:
    """The pass ShortSums. It orders every sum that may be short, and frees the others."""
    return _freed(_ordered(context, lambda term: term.is_short is not FALSE))


def _freed(sdfg: SDFG) -> SDFG:
    """The SDFG in which every sum may be regrouped."""
    sums = sums_in(sdfg.body)
    return sdfg.with_body(without_marks(sdfg.body, sums)) if sums else sdfg


def _ordered(context: PassContext, is_wanted: Callable[[Summand], bool]) -> SDFG:
    """The SDFG with NumPy's order for the wanted sums, other than those under a mask."""
    found = sums_in(context.sdfg.body).items()
    sums = {update for update, term in found if term.run is not SELECTED and is_wanted(term)}
    return context.sdfg.with_body(_Ordering(context, sums).body(context.sdfg.body)) if sums else context.sdfg


class _Ordering:
    """Gives NumPy's order to the sums of some `updates`, where they are short."""

    def __init__(self, context: PassContext, updates: set[Tasklet]) -> None:
        self._context, self._updates = context, updates

    def body(self, body: Body) -> Body:
        return rewrite_outermost(body, self._versions)

    def _versions(self, node: Node) -> Body | None:
        """The node, with a version for short sums as far out as their lengths are known, if it is a map."""
        inner = sums_in((node,)) if isinstance(node, Map) and not node.parallel else {}
        countable = {x: term for x, term in inner.items() if node.defines.isdisjoint(term.count.symbols)}
        sums = {update: term for update, term in countable.items() if update in self._updates}
        if not sums:
            return None
        condition = any_of(*dict.fromkeys(term.is_short for term in sums.values()))
        if_short = self.body(self._ordered(node, sums, condition))
        return _choice(condition, if_short, self.body(without_marks((node,), sums)))

    def _ordered(self, node: Node, sums: Sums, known: Expr) -> Body:
        """The node with each of the sums in order if it is short. The condition `known` holds."""

        def each_ordered(body: Body) -> Body:
            return tuple(new for inner in body for new in self._ordered(inner, sums, known))

        own = {update: term for update, term in sums_over(node).items() if update in sums}
        if not own or not isinstance(node, Counted):
            return (node.with_bodies(each_ordered),) if node.bodies else without_marks((node,), sums)
        condition = next(iter(own.values())).is_short
        alike = {update: term for update, term in own.items() if term.is_short is condition}
        ordered = each_ordered(self._in_order(node, alike))
        # Even a test that is known to hold stays. It keeps this version from being tiled, and so its code small.
        return _choice(condition, ordered, () if condition is known else each_ordered(without_marks((node,), alike)))

    def _in_order(self, scope: Counted, sums: Sums) -> Body:
        """The scope as loops over the terms. A sum adds them one by one, or else collects them in a buffer."""
        before: list[Node] = []
        after: list[Node] = []
        for update, term in sums.items():
            scope = in_numpy_order(scope, term)
            is_chain = term.run is ONE or is_short(term.run, tree_width(term.value.dtype) - 1)
            if is_chain and visits_in_order(scope, update, term):
                store = _added(update.output, [term.value], update)
            else:
                *setup, store, total = self._buffered(scope, update, term)
                before += setup
                after.append(total)
            scope = with_replaced(scope, update, store)
        return *before, scope, *after

    def _buffered(self, scope: Counted, update: Tasklet, term: Summand) -> Iterator[Node]:
        """The nodes that make a buffer for the run, the store of one term, and the node that totals them."""
        rewriter, out = self._context.rewriter(update.line), update.output
        # After an interchange, the scope has several totals under way.
        moving = [axis for axis, index in enumerate(out.subset) if not scope.defines.isdisjoint(index.symbols)]
        shape = [rewriter.data[out.container].shape[axis] for axis in moving]
        buffer = rewriter.array("terms", term.value.dtype, [MOST_ORDERED_TERMS, *shape])
        place = {axis: rewriter.symbol("i") for axis in moving}
        slots = [element(buffer, k, *place.values()) for k in range(MOST_ORDERED_TERMS)]
        total = Memlet.element(out.container, [place.get(axis, index) for axis, index in enumerate(out.subset)])

        def everywhere(node: Node) -> Node:
            return map_nest(list(place.values()), shape, node)

        yield buffer
        yield from (everywhere(rewriter.store(slot, 0)) for slot in slots)
        yield rewriter.store(element(buffer, term.position, *(out.subset[k] for k in moving)), term.value)
        terms = list(map(rewriter.read, slots))
        totals = terms if term.run is ONE else [run_total(terms, index_value(term.run))]
        yield everywhere(_added(total, totals, update))


def _added(total: Memlet, values: Sequence[Expr], update: Tasklet) -> Node:
    """The update as plain additions from left to right, which nothing may regroup."""
    dtype = values[0].dtype
    value = reduce(partial(operation, "add", dtype), [Read(dtype, total), *values])
    return replace(update, output=total, value=value, wcr=None)


def _choice(condition: Expr, then: Body, otherwise: Body) -> Body:
    """A branch, or only its first arm if the condition is known."""
    return then if condition is TRUE else (Branch(condition, then, otherwise, line=then[0].line),)
