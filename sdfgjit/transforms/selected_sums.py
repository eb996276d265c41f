"""Gives NumPy's order to `a[mask].sum()` where the mask keeps only a few elements.

The sum runs as any other, and counts its terms. If they turn out to be few, a second scan collects them in order.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, all_of, any_of, at_most, compare, constant, index_value
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Block, Body, Branch, Break, Counted, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, SELECTED, RunBuffer, Summand
from sdfgjit.transforms.scopes import private_copy
from sdfgjit.transforms.summands import in_numpy_order, is_summed_over, sums_in, with_replaced

# Fewer terms have the same sum in any order.
_FEWEST_TERMS = 3


def order_selected_sums(sdfg: SDFG) -> SDFG:
    if all(term.run is not SELECTED for term in sums_in(sdfg.body).values()):
        return sdfg
    return sdfg.with_body(_Selections(sdfg).body(sdfg.body))


class _Selections:
    def __init__(self, sdfg: SDFG) -> None:
        self._names, self._dependences = sdfg.names, Dependences(sdfg)
        self._scalars = [name for name, data in sdfg.data.items() if isinstance(data, Scalar)]

    def body(self, body: Body) -> Body:
        return tuple(new for node in body for new in self._rewritten(node))

    def _rewritten(self, node: Node) -> Body:
        for update, term in sums_in((node,)).items():
            if isinstance(node, Counted) and term.run is SELECTED and is_summed_over(node, update, term):
                return self.body(self._counted(node, update, term))
        return (node.with_bodies(self.body),)

    def _counted(self, scope: Counted, update: Tasklet, term: Summand) -> Body:
        dtype, line, buffer = term.value.dtype, update.line, RunBuffer(term.value.dtype, self._names, update.line)
        total, kept = (Memlet.element(self._names.fresh(hint)) for hint in ("total", "kept"))
        start = Tasklet(total, constant(0, dtype), line=line), Tasklet(kept, constant(0, INT64), line=line)
        add = Tasklet(total, term.value, "add", line=line), Tasklet(kept, constant(1, INT64), "add", line=line)
        count, correct = Read(INT64, kept), Tasklet(total, buffer.total, line=line)
        are_few = all_of(
            compare("greater_equal", count, _FEWEST_TERMS), compare("less_equal", count, MOST_ORDERED_TERMS)
        )
        deliver = replace(update, value=Read(dtype, total))
        ordered, collect = in_numpy_order(scope, term), buffer.append(term.value)
        private = private_to(scope.body, self._scalars)
        if (scan := self._without_effects(ordered, update, private)) is None:
            once = with_replaced(ordered, update, *add, *collect)
            return *start, *buffer.allocate(), once, Branch(are_few, (correct,), line=line), deliver
        scan = replace(scan, body=private_copy(with_replaced(scan, update, *collect).body, {}, private, self._names))
        again = (*buffer.allocate(), *self._until(compare("equal", buffer.length, count), scan), correct)
        return *start, with_replaced(scope, update, *add), Branch(are_few, again, line=line), deliver

    def _without_effects(self, scope: Counted, update: Tasklet, private: frozenset[str]) -> Counted | None:
        """The part of the scope that finds the terms, unless the rest overwrites what that part has read."""
        others = {n for n in walk(scope.body) if not n.bodies and n is not update and not n.writes <= private}
        read: set[str] = set()
        for node in walk(scope.body):
            if node not in others:
                read.update(memlet.container for memlet in node.inputs)
            elif not read.isdisjoint(self._dependences.changes(node)):
                return None

        def keep(node: Node) -> Iterable[Node]:
            return () if node in others or (node.bodies and not any(node.bodies)) else (node,)

        return replace(scope, body=rewrite_nodes(scope.body, keep))

    def _until(self, is_done: Expr, scope: Counted) -> Body:
        """The scope's iterations in order, up to the one that meets the condition."""
        cursor, label, line = Memlet.element(self._names.fresh("cursor")), self._names.fresh("scan"), scope.line
        trip = (
            Assign(scope.symbol, Read(INT64, cursor), line=line),
            Branch(any_of(is_done, at_most(scope.stop, symbol(scope.symbol))), (Break(label, line=line),), line=line),
            *scope.body,
            Tasklet(cursor, index_value(symbol(scope.symbol) + 1), line=line),
        )
        return Tasklet(cursor, index_value(scope.start), line=line), Block(label, (While(trip, line=line),), line=line)
