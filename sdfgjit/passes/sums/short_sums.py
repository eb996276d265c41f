"""Gives NumPy's order to sums of a few terms.

Until here they are ordinary reductions, which fuse. Where the length is known only at run time, the nest gets a second
version for short sums, and the first stays as it is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import map_nest, outermost_maps
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import FALSE, TRUE, Expr, Read, any_of, constant, index_value, operation
from sdfgjit.ir.index import ONE, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, SELECTED, Summand, run_total, tree_width
from sdfgjit.passes.sums.selected_sums import order_selected_sums
from sdfgjit.passes.sums.summands import (
    Sums,
    in_numpy_order,
    is_summed_over,
    sums_in,
    visits_in_order,
    with_replaced,
    without_marks,
)


def order_constant_sums(sdfg: SDFG, fastmath: bool = False) -> SDFG:
    """Orders the short sums of constant length. `fastmath` frees every sum instead."""
    if fastmath:
        return free_sums(sdfg)
    return sdfg.with_body(_Ordering(sdfg, lambda term: term.is_short is TRUE).body(sdfg.body))


def order_outer_sums(sdfg: SDFG) -> SDFG:
    """Orders the sums whose terms threads would share. The others wait, so that both versions run in the same tasks."""
    sdfg = order_selected_sums(sdfg)
    outer = {
        term
        for scope in outermost_maps(sdfg.body)
        for update, term in sums_in((scope,)).items()
        if term.is_short is not FALSE and is_summed_over(scope, update, term)
    }
    return sdfg.with_body(_Ordering(sdfg, outer.__contains__).body(sdfg.body))


def order_short_sums(sdfg: SDFG) -> SDFG:
    """Orders every sum that may be short, and frees the others."""
    return free_sums(sdfg.with_body(_Ordering(sdfg, lambda term: term.is_short is not FALSE).body(sdfg.body)))


def free_sums(sdfg: SDFG) -> SDFG:
    """Lets every sum be regrouped."""
    return sdfg.with_body(without_marks(sdfg.body, sums_in(sdfg.body)))


class _Ordering:
    def __init__(self, sdfg: SDFG, is_wanted: Callable[[Summand], bool]) -> None:
        self._data, self._names = sdfg.data, sdfg.names
        self._sums = {
            update: term for update, term in sums_in(sdfg.body).items() if term.run is not SELECTED and is_wanted(term)
        }

    def body(self, body: Body) -> Body:
        return tuple(new for node in body for new in self._versions(node)) if self._sums else body

    def _versions(self, node: Node) -> Body:
        """A map chooses as far out as the lengths are known, so that the nest for long sums holds no branch."""
        inner = self._sums_in(node) if isinstance(node, Map) and not node.parallel else {}
        sums = {update: term for update, term in inner.items() if node.defines.isdisjoint(term.count.symbols)}
        if not sums:
            return (node.with_bodies(self.body),)
        condition = any_of(*dict.fromkeys(term.is_short for term in sums.values()))
        return _choice(
            condition, self.body(self._ordered(node, sums, condition)), self.body(without_marks((node,), sums))
        )

    def _sums_in(self, node: Node) -> Sums:
        return {update: term for update, term in sums_in((node,)).items() if update in self._sums}

    def _ordered(self, node: Node, sums: Sums, known: Expr) -> Body:
        """The node with each of the sums in order if it is short. The condition `known` holds."""

        def each_ordered(body: Body) -> Body:
            return tuple(new for inner in body for new in self._ordered(inner, sums, known))

        own = {
            update: term
            for update, term in sums_in((node,)).items()
            if update in sums and is_summed_over(node, update, term)
        }
        if not own or not isinstance(node, Counted):
            return (node.with_bodies(each_ordered),) if node.bodies else without_marks((node,), sums)
        condition = next(iter(own.values())).is_short
        alike = {update: term for update, term in own.items() if term.is_short is condition}
        ordered = each_ordered(self._in_order(node, alike))
        # Even a test that is known to hold stays. It keeps this version from being tiled, and so its code small.
        return _choice(condition, ordered, () if condition is known else each_ordered(without_marks((node,), alike)))

    def _in_order(self, scope: Counted, sums: Sums) -> Body:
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
        dtype, name, out, line = term.value.dtype, self._names.fresh("terms"), update.output, update.line
        # After an interchange, the scope has several totals under way.
        moving = [axis for axis, index in enumerate(out.subset) if not scope.defines.isdisjoint(index.symbols)]
        shape = [self._data[out.container].shape[axis] for axis in moving]
        place = {axis: symbol(self._names.fresh("i")) for axis in moving}
        slots = [Memlet.element(name, [as_index(k), *place.values()]) for k in range(MOST_ORDERED_TERMS)]
        element = Memlet.element(out.container, [place.get(axis, index) for axis, index in enumerate(out.subset)])

        def everywhere(node: Node) -> Node:
            return map_nest(list(place.values()), shape, node)

        yield Alloc(name, Array.dense(dtype, [as_index(MOST_ORDERED_TERMS), *shape]), line=line)
        yield from (everywhere(Tasklet(slot, constant(0, dtype), line=line)) for slot in slots)
        yield Tasklet(Memlet.element(name, [term.position, *(out.subset[k] for k in moving)]), term.value, line=line)
        terms = [Read(dtype, slot) for slot in slots]
        totals = terms if term.run is ONE else [run_total(terms, index_value(term.run))]
        yield everywhere(_added(element, totals, update))


def _added(total: Memlet, values: Sequence[Expr], update: Tasklet) -> Node:
    """The update as plain additions from left to right, which nothing may regroup."""
    dtype = values[0].dtype
    value = reduce(partial(operation, "add", dtype), [Read(dtype, total), *values])
    return replace(update, output=total, value=value, wcr=None)


def _choice(condition: Expr, then: Body, otherwise: Body) -> Body:
    return then if condition is TRUE else (Branch(condition, then, otherwise, line=then[0].line),)
