"""Gives NumPy's order to `a[mask].sum()` where the mask keeps only a few elements.

The sum runs as any other, and counts its terms. If they turn out to be few, a second scan collects them in order.
"""

from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import pairwise

from sdfgjit.analysis.dependence import Dependences, private_to
from sdfgjit.ir.bodies import perfect_nest, substitute, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, all_of, any_of, at_most, cast, compare, constant, index_value
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Block, Body, Branch, Break, Counted, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, SELECTED, RunBuffer, Summand
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit.passes.sums.summands import in_numpy_order, is_summed_over, sums_in, with_replaced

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
        collect, private = buffer.append(term.value), private_to(scope.body, self._scalars)
        needed = _needed_by(update, scope, private)
        in_order = list(walk(scope.body))
        is_stored_before, is_stored_after = (self._overwrites(each, needed) for each in (in_order[::-1], in_order))
        if is_stored_before and is_stored_after:
            # No second scan would see the same terms.
            once = with_replaced(in_numpy_order(scope, term), update, *add, *collect)
            return *start, *buffer.allocate(), once, Branch(are_few, (correct,), line=line), deliver

        def alone(*instead: Node) -> Counted:
            """The part of the scope that finds the terms, with names of its own."""
            part = with_replaced(replace(scope, body=_only(scope.body, needed)), update, *instead)
            return replace(part, body=private_copy(part.body, {}, private, self._names))

        scan = self._until(compare("equal", buffer.length, count), in_numpy_order(alone(*collect), term))
        check = Branch(are_few, (*buffer.allocate(), *scan, correct), line=line)
        if is_stored_after:
            return *start, alone(*add), check, deliver, with_replaced(scope, update)
        if twin := _counter_beside(update, scope):
            shared = with_replaced(with_replaced(scope, twin, replace(twin, output=kept)), update, add[0])
            return *start, shared, replace(twin, value=count), check, deliver
        return *start, with_replaced(scope, update, *add), check, deliver

    def _overwrites(self, nodes: Iterable[Node], needed: Set[Node]) -> bool:
        """Whether one of the other nodes changes what a needed node that is listed before it reads."""
        read: set[str] = set()
        for node in nodes:
            if node in needed:
                read.update(memlet.container for memlet in node.inputs)
            elif not node.bodies and not read.isdisjoint(self._dependences.changes(node)):
                return True
        return False

    def _until(self, is_done: Expr, scope: Counted) -> Body:
        """The scope's iterations in order, up to the one that meets the condition."""
        cursor, label, line = Memlet.element(self._names.fresh("cursor")), self._names.fresh("scan"), scope.line
        index = symbol(self._names.fresh(scope.symbol))
        trip = (
            Assign(str(index), Read(INT64, cursor), line=line),
            Branch(any_of(is_done, at_most(scope.stop, index)), (Break(label, line=line),), line=line),
            *substitute(scope.body, {scope.symbol: index}),
            Tasklet(cursor, index_value(index + 1), line=line),
        )
        return Tasklet(cursor, index_value(scope.start), line=line), Block(label, (While(trip, line=line),), line=line)


def _counter_beside(update: Tasklet, scope: Counted) -> Tasklet | None:
    """The node that already counts the terms, as for a mean."""
    _, body = perfect_nest(scope)
    for earlier, branch in pairwise(body):
        if isinstance(branch, Branch) and branch.then == (update,) and isinstance(earlier, Tasklet):
            if earlier.wcr == "add" and earlier.value is cast(branch.condition, INT64) and not earlier.output.subset:
                return earlier
    return None


def _needed_by(update: Tasklet, scope: Counted, private: frozenset[str]) -> set[Node]:
    """The nodes in the scope that the update rests on, apart from stores to shared memory."""
    inner = list(walk(scope.body))
    needed: set[Node] = {update}
    while True:
        containers = private & {memlet.container for node in needed for memlet in node.inputs}
        symbols = {name for node in needed for part in node.parts for name in part.symbols}
        labels = {node.label for node in needed if isinstance(node, Block)}
        more = {
            node
            for node in inner
            if (
                any(not needed.isdisjoint(body) for body in node.bodies)
                if node.bodies
                else node.writes & containers or node.defines & symbols or node.open_labels & labels
            )
        }
        if more <= needed:
            return needed
        needed |= more


def _only(body: Body, kept: Set[Node]) -> Body:
    return tuple(node.with_bodies(lambda nested: _only(nested, kept)) for node in body if node in kept)
